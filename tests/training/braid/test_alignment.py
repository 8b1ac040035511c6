import numpy as np
import pytest
from typer.testing import CliRunner

from signavox.compose.composer import ComposeOptions
from signavox.errors import SignavoxError
from signavox.formats.write import write_motion
from signavox.motion.clip import Clip
from signavox.motion.frame import FPS
from signavox.translate import Utterance
from signavox_training import presets
from signavox_training.cli import app
from signavox_training.fit.loop import BEST_WEIGHTS_FILE
from signavox_training.tasks.braid.alignment import find_label_changes, find_sign_spans
from signavox_training.tasks.braid.dataset import sample_examples
from signavox_training.tasks.braid.recordings import load_continuous_recordings

GLOSSES = "MOTHER LIKE COFFEE YESTERDAY FRIEND BOOK"


@pytest.fixture(scope="module")
def clip(translator):
    options = ComposeOptions(transition="interpolate", posture=False)
    return translator.synthesize_clip(Utterance(glosses=GLOSSES), options)[0]


@pytest.fixture
def write_index(clip, tmp_path):
    """The motion file has no sign spans, so all times come from the alignment."""
    write_motion(Clip(clip.frames), tmp_path / "sentence.npz")

    def write_glosses(text):
        (path := tmp_path / "index.csv").write_text(f'file,gloss\nsentence.npz,"{text}"')
        return path

    return write_glosses


def test_alignment_recovers_the_times_of_composed_signs(clip, write_index):
    index_path = write_index("MOTHER LIKES COFFEE, YESTERDAY FRIEND BOOK?")
    (recording,) = load_continuous_recordings([index_path], [], "all", None)
    assert [sign.gloss for sign in recording.glosses] == GLOSSES.split()
    actual = FPS * np.array([(sign.start, sign.end) for sign in recording.glosses])
    assert np.abs(actual - [(span.start, span.end) for span in clip.signs]).mean() < 2


def test_word_that_was_not_signed_ends_a_run(write_index, translator):
    index_path = write_index(GLOSSES.replace("COFFEE", "ELEPHANT"))
    recordings = load_continuous_recordings([index_path], [], "all", None)
    for lexicon in (translator.lexicon, None):
        assert [len(example.clips) for example in sample_examples(recordings, lexicon, 1)] == [2, 3]


def test_tempo_applies_only_to_force_aligned_recordings(corpus, write_index):
    index_paths = [write_index(GLOSSES), corpus[0] / "glossed.csv"]
    aligned, *timed = load_continuous_recordings(index_paths, [], "all", None, signs_per_second=2.7)
    assert [recording.speed for recording in timed] == [1, 1, 1]
    (example,) = sample_examples([aligned], None, 1, perturbation=0)
    assert FPS * len(example.clips) / len(example.frames) == pytest.approx(2.7, abs=0.1)
    for frames, start in zip(example.clips, example.plan.starts, strict=True):
        np.testing.assert_allclose(frames[0], example.frames[start], atol=1e-5)


def test_too_many_glosses_error_names_the_line(write_index):
    with pytest.raises(SignavoxError, match="line 2: Cannot align 90 glosses"):
        load_continuous_recordings([write_index("YES " * 90)], [], "all", None)


def test_repeated_gloss_is_split_between_its_emissions():
    signing, emissions = np.r_[np.zeros(4), np.ones(20), np.zeros(4)], np.zeros(28)
    emissions[[8, 20]] = 1
    start, change, end = find_label_changes(np.ones((28, 2)), emissions, signing)
    assert (start, end) == (4, 24)
    assert 8 < change < 20


@pytest.mark.parametrize("seed", range(20))
def test_spans_are_ordered_and_nonempty(seed):
    rng = np.random.default_rng(seed)
    changes = np.cumsum(np.r_[1, rng.integers(3, 9, size=5)])
    fingertips = seed % 2 * rng.normal(size=(changes[-1] + 1, 10, 3))
    spans = np.array(find_sign_spans(fingertips, changes))
    assert len(spans) == 5
    assert (spans[:, 1] > spans[:, 0]).all()
    assert (np.diff(np.r_[0, spans.ravel(), len(fingertips)]) >= 0).all()


def test_command_trains_on_several_indexes_and_validates_on_another(
    corpus, write_index, make_small_preset, tmp_path, monkeypatch
):
    preset = make_small_preset("whole-sign", 2)
    monkeypatch.setattr(presets, "load_braid_preset", lambda _: preset)
    arguments = ["durations", write_index(GLOSSES), corpus[0] / "plain.csv", "--hold-out", "b"]
    arguments += ["--validation", corpus[0] / "glossed.csv", "--run", tmp_path / "run"]
    arguments = [*map(str, arguments), "--signs-per-second"]
    assert CliRunner().invoke(app, [*arguments, "2.7"]).exit_code == 0
    assert (tmp_path / "run" / "pair" / BEST_WEIGHTS_FILE).exists()
    result = CliRunner().invoke(app, [*arguments, "2"])
    assert "Cannot resume" in f"{result.exception} {result.output}"
