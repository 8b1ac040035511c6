import json
import shutil
from types import SimpleNamespace

import numpy as np
import pytest
from safetensors.torch import load_file, save_file

from signavox.errors import SignavoxError
from signavox.motion.frame import FPS
from signavox.motion.rest import rest_frame
from signavox_starter import BUNDLE_DIR
from signavox_training.data.corpus.dataset import StoredCorpus
from signavox_training.evaluate.responses import ablations, commands
from signavox_training.evaluate.responses.encoders import EvaluationEncoders
from signavox_training.evaluate.responses.generation import generate_bundle_responses
from signavox_training.evaluate.responses.samples import sample_exchanges
from signavox_training.presets import load_preset
from signavox_training.tasks.signavox.runs import AutoregressiveRun


def _parse_tables(markdown):
    """Return each table as {row label: {column header: cell}}."""
    tables = []
    for section in markdown.split("\n\n"):
        if section.startswith("|"):
            header, _, *rows = (line[2:-2].split(" | ") for line in section.splitlines())
            tables.append({row[0]: dict(zip(header[1:], row[1:], strict=True)) for row in rows})
    return tables


def _parse_column(table, column, *row_labels):
    return [float(table[label][column].split()[0]) for label in row_labels]


def test_training_reduces_both_validation_losses(encoder_directory):
    for name in ("fgd", "retrieval"):
        log_lines = (encoder_directory / name / "losses.jsonl").read_text().splitlines()
        initial_loss, *_, final_loss = (json.loads(line)["validation_loss"] for line in log_lines)
        assert final_loss < 0.7 * initial_loss


def test_report_orders_baselines_and_names_encoders(corpus, encoders, encoder_directory, capsys):
    commands.evaluate_corpus(corpus.directory, encoders=encoder_directory, replies=4)
    metrics, differences, calibration = _parse_tables(capsys.readouterr().out)
    labels = ["the true reply", "the true reply, disturbed", "stillness", "starter"]
    for column in (f"FGD ({encoders.fgd_name})", "DTW-MPJPE (mm)", "DTW-MPVPE (mm)"):
        reference, perturbed, rest_pose, starter = _parse_column(metrics, column, *labels)
        assert 0 == reference < perturbed < rest_pose
        assert starter > 0
    f1, recall = (f"{name} ({encoders.retrieval_name})" for name in ("F1", "R@1"))
    labels = ["the true reply", "another test reply", "starter"]
    reference, unrelated, starter = _parse_column(metrics, f1, *labels)
    assert reference > max(0.9, unrelated, starter)
    (difference,) = _parse_column(differences, f1, "another test reply")
    assert difference == pytest.approx(unrelated - starter, abs=0.002)
    included, excluded = _parse_column(calibration, recall, "ground truth", "its sentence hidden")
    assert included > 0.8
    assert excluded == 0


def test_seed_determines_responses(corpus):
    exchanges = sample_exchanges(corpus, 2)[0]

    def generate_frames(seed):
        responses = generate_bundle_responses(BUNDLE_DIR, exchanges, seed)
        return np.concatenate([frames for response in responses for frames in response.sentences])

    expected = generate_frames(0)
    assert np.allclose(generate_frames(0), expected, atol=1e-3)
    assert not np.array_equal(generate_frames(1), expected)


def test_prompt_over_turn_limit_is_truncated_and_flagged():
    prompts = [np.tile(rest_frame(), (seconds * FPS, 1)) for seconds in (1, 121)]
    exchanges = [SimpleNamespace(prompt=SimpleNamespace(decode_frames=p.copy)) for p in prompts]
    responses = generate_bundle_responses(BUNDLE_DIR, exchanges, 0)
    assert [response.has_full_prompt for response in responses] == [True, False]


@pytest.mark.parametrize("sample_size", [2, 5, None])
def test_unrelated_exchange_differs_from_sampled_exchange(corpus, sample_size):
    exchanges, unrelated_exchanges = sample_exchanges(corpus, sample_size)
    assert len(exchanges) == (sample_size or corpus.manifest.compute_totals("test").turns // 2)
    assert all(a != b for a, b in zip(exchanges, unrelated_exchanges, strict=True))
    assert all(exchange.prompt.annotation.text.startswith("Wh") for exchange in exchanges)


def test_fingerprint_depends_only_on_its_encoder(corpus, encoders, encoder_directory, tmp_path):
    weights = load_file(encoder_directory / "encoders.safetensors")
    weights["1.prototypes"][0, 0] += 0.01
    shutil.copy(encoder_directory / "encoders.json", tmp_path)
    save_file(weights, tmp_path / "encoders.safetensors")
    modified = EvaluationEncoders.from_directory(tmp_path, corpus)
    assert modified.fgd_name == encoders.fgd_name
    assert modified.retrieval_name != encoders.retrieval_name


@pytest.mark.parametrize(
    ("overrides", "message"),
    [({"version": 0}, "version 0"), ({"data_sha256": ""}, "not trained on"), ({}, "corrupt")],
)
def test_invalid_encoders_are_rejected(corpus, encoder_directory, tmp_path, overrides, message):
    record = json.loads((encoder_directory / "encoders.json").read_text())
    (tmp_path / "encoders.json").write_text(json.dumps(record | overrides))
    (tmp_path / "encoders.safetensors").write_bytes(b"truncated")
    with pytest.raises(SignavoxError, match=message):
        commands.evaluate_corpus(corpus.directory, encoders=tmp_path)


def test_corpus_without_test_split_is_rejected(corpus):
    corpus = StoredCorpus(corpus.directory)
    corpus.manifest.shards = [shard for shard in corpus.manifest.shards if shard.split != "test"]
    with pytest.raises(SignavoxError, match="fewer than two responses"):
        sample_exchanges(corpus, None)


def test_ablations_zero_table_6_weights_and_protocol_losses():
    def get_weights(ablation_name):
        preset = ablations.apply_ablation(load_preset("paper").signavox, ablation_name)
        losses, plan_weight = preset.losses, preset.model.plan_weight
        assert losses.frame_gloss == losses.frame_marks == losses.reading == 0
        return plan_weight, losses.plan.weight, losses.post.weight, losses.landmark.weight

    assert list(map(get_weights, ablations.ABLATIONS)) == [
        (0.4, 0.35, 0.05, 0.02),
        (0, 0.35, 0.05, 0.02),
        (0.4, 0, 0.05, 0.02),
        (0.4, 0.35, 0, 0),
        (0, 0, 0, 0),
    ]
    with pytest.raises(SignavoxError, match="frame_plan"):
        ablations.apply_ablation(load_preset("blocks").signavox, "full")


def test_ablations_are_trained_once_and_compared(
    corpus, encoder_directory, tmp_path, monkeypatch, capsys
):
    def link_starter_bundle(model, record, directory, name):
        directory.symlink_to(BUNDLE_DIR)

    # Export is slow and tested separately, so it is stubbed.
    monkeypatch.setattr(ablations, "write_autoregressive_bundle", link_starter_bundle)
    subset = {name: ablations.ABLATIONS[name] for name in ("full", "no-grounding")}
    monkeypatch.setattr(ablations, "ABLATIONS", subset)
    options = {"run": tmp_path, "encoders": encoder_directory, "replies": 2}
    commands.evaluate_ablations(corpus.directory, steps=1, **options)
    differences = _parse_tables(capsys.readouterr().out)[1]
    assert differences["no-grounding"]["DTW-MPJPE (mm)"] == "+0.0 ± 0.0"
    runs = [AutoregressiveRun.load_record(tmp_path / name) for name in subset]
    assert [run.preset.model.plan_weight for run in runs] == [0.4, 0]

    monkeypatch.delattr(ablations, "train_autoregressive_model")
    preset, provenance = runs[0].preset, runs[0].provenance
    bundle = ablations.train_ablation_bundle(corpus, preset, "full", provenance, tmp_path)
    assert bundle == tmp_path / "full" / "bundle"
    with pytest.raises(SignavoxError, match="another preset"):
        commands.evaluate_ablations(corpus.directory, steps=2, **options)
