import numpy as np
from typer.testing import CliRunner

from signavox.cli import app
from signavox.compose.braid.pipeline import BraidPipeline
from signavox.formats.read import read_motion


def test_compose_accepts_transition_and_seed_options(tmp_path, monkeypatch):
    # The starter's single DDIM step is almost independent of noise, so a spy records the seed.
    seeds, coarticulate_runs = [], BraidPipeline.coarticulate_runs

    def record_seed(braid, runs, seed):
        seeds.append(seed)
        return coarticulate_runs(braid, runs, seed)

    def run_compose(*options):
        path = tmp_path / "signing.json"
        command = ["compose", "--glosses", "MOTHER WANT COFFEE", "-o", str(path), *options]
        result = CliRunner().invoke(app, command)
        assert result.exit_code == 0, result.output
        return read_motion(path).frames

    monkeypatch.setattr(BraidPipeline, "coarticulate_runs", record_seed)
    braid_frames = run_compose("--transition", "braid", "--seed", "7")
    np.testing.assert_array_equal(run_compose("--seed", "7"), braid_frames)
    assert len(run_compose("--transition", "interpolate", "--seed", "8")) > len(braid_frames)
    assert len(run_compose()) == len(braid_frames)
    assert seeds == [7, 7, 0]


def test_unknown_transition_and_negative_seed_are_rejected(tmp_path):
    for option, value in (("--transition", "linear"), ("--seed", "-1")):
        command = ["compose", "hello", "-o", str(tmp_path / "signing.json"), option, value]
        result = CliRunner().invoke(app, command)
        assert result.exit_code == 2
        assert not (tmp_path / "signing.json").exists()
