import numpy as np
import pytest

from signavox.compose.braid.keyframes import retime_recorded_sign
from signavox.errors import SignavoxError
from signavox.gloss.memory.readers import TimedGloss, read_timed_glosses
from signavox.lexicon.recorded import RecordingSource, SignTake, StoredSign, write_store
from signavox.motion.interpolation import stretch_frames
from signavox.translate import Translator
from signavox_training.tasks.braid.dataset import sample_examples
from signavox_training.tasks.braid.recordings import ContinuousRecording, load_continuous_recordings
from signavox_training.tasks.braid.trainer import align_target_to_draft
from support import make_random_frames


def test_glossed_example_uses_signstream_times_and_lexicon_clips(corpus, translator):
    directory, clips = corpus
    recordings = load_continuous_recordings([directory / "glossed.csv"], ["b"], "test", None)
    (example,) = sample_examples(recordings, translator.lexicon, 1)
    signs = clips[2].signs
    assert (example.plan.starts + signs[0].start).tolist() == [sign.start for sign in signs]
    for clip, start, end in zip(example.clips, example.plan.starts, example.plan.ends, strict=True):
        np.testing.assert_allclose(example.frames[start:end], clip, atol=1e-5)
    midpoint_plan = example.get_target_plan(own_transitions=False)
    assert midpoint_plan.lengths.sum() == len(example.frames)
    assert (midpoint_plan.ends[:-1] >= example.plan.ends[:-1]).all()


def test_signstream_3_frames_are_relative_to_the_utterance_start(tmp_path):
    (tmp_path / "a.xml").write_text(
        "<SIGNSTREAM_DAI><UTTERANCE START_FRAME=\"300\"><SIGN><LABEL>'IX-3p:i'</LABEL>"
        '<DOMINANT_HAND START_FRAME="330" END_FRAME="360"/></SIGN></UTTERANCE></SIGNSTREAM_DAI>'
    )
    assert read_timed_glosses(tmp_path / "a.xml") == [
        [("IX-3p", pytest.approx(1.001), pytest.approx(2.002))]
    ]


def test_ncslgr_median_sign_duration_matches_the_published_value(real_data):
    utterances = [u for f in (real_data / "ncslgr").glob("*.xml") for u in read_timed_glosses(f)]
    assert np.median([s.end - s.start for u in utterances for s in u]) == pytest.approx(
        0.2, abs=0.04
    )


def test_samples_use_different_takes_and_unknown_glosses_end_a_run(tmp_path):
    takes = [
        SignTake(make_random_frames(n, 5 + n, 0.1), RecordingSource("test", "test"))
        for n in range(3)
    ]
    write_store(tmp_path, [StoredSign("BOOK", (), "stated", takes)])
    glosses = ["BOOK", "YES", None, "NO", "ZYZZYVA", "YES", "fs-AB", "12"]
    timed_glosses = [TimedGloss(gloss, n / 2, n / 2 + 0.3) for n, gloss in enumerate(glosses)]
    recordings = [ContinuousRecording("a", make_random_frames(0, 100), timed_glosses)]
    examples = sample_examples(recordings, Translator([tmp_path]).lexicon, 14)
    assert [len(example.clips) for example in examples] == [2, 3] * 14
    assert {len(example.clips[0]) for example in examples[::2]} == {5, 6, 7}


def test_slow_takes_are_shortened_and_other_variants_are_not_sampled(tmp_path, translator):
    source, book = RecordingSource("test", "test"), translator.lexicon.get_sign("BOOK").frames
    other_variant = SignTake(make_random_frames(0, 9, 0.1), source, dominant=False)
    takes = [SignTake(stretch_frames(book, 60), source), other_variant]
    write_store(tmp_path, [StoredSign("BOOK", (), "stated", takes)])
    glosses = [TimedGloss("BOOK", 0, 0.3), TimedGloss("YES", 0.5, 0.8)]
    recordings = [ContinuousRecording("a", make_random_frames(0, 25), glosses)]
    lexicon = Translator([tmp_path]).lexicon
    expected = retime_recorded_sign(lexicon.get_sign("BOOK")).frames
    assert len(expected) < 30
    for example in sample_examples(recordings, lexicon, 16)[::2]:
        np.testing.assert_array_equal(example.clips[0], expected)


def test_unglossed_signing_is_segmented_into_slowed_clips(corpus, translator):
    recordings = load_continuous_recordings([corpus[0] / "plain.csv"], ["b"], "train", None)
    for example in sample_examples(recordings, translator.lexicon, 2, perturbation=0):
        plan = example.plan
        assert plan.transition_lengths.min() >= 2
        for clip, start, end in zip(example.clips, plan.starts, plan.ends, strict=True):
            assert len(clip) >= end - start >= 4
            np.testing.assert_allclose(clip[[0, -1]], example.frames[[start, end - 1]], atol=1e-5)


def test_aligned_target_equals_the_draft_at_the_mask_edges():
    target = np.zeros((2, 5, 1), np.float32)
    draft = np.arange(10, dtype=np.float32).reshape(2, 5, 1)
    mask = np.array([[0, 1, 1, 1, 0], [1, 1, 1, 1, 1]], bool)
    aligned = align_target_to_draft(target, draft, mask, np.ones((2, 5), bool))
    np.testing.assert_allclose(aligned[..., 0], [[0, 1, 2, 3, 4], [0] * 5])


@pytest.mark.parametrize(
    ("index", "cause"),
    [
        ("file,signer\n0.npz,a", "no signer 'b'"),
        ("file,signer\n0.npz,b", "no recording in its train split"),
        ("file,signer\nabsent.npz,a\n0.npz,b", "line 2.*absent.npz"),
        ("file,signer,fps\n0.npz,a,fast", "line 2.*fps"),
        ("file,signer,annotations,utterance\n0.npz,a,signs.xml,9\n0.npz,b", "has 3 utterances"),
        ("file,signer,annotations,start\n0.npz,a,signs.xml,60\n0.npz,b", "after the end"),
    ],
)
def test_invalid_index_error_names_the_cause(corpus, translator, index, cause):
    (path := corpus[0] / "invalid.csv").write_text(index)
    with pytest.raises(SignavoxError, match=cause):
        sample_examples(
            load_continuous_recordings([path], ["b"], "train", None), translator.lexicon, 1
        )
