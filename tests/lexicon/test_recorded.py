import numpy as np
import pytest

from signavox.errors import SignavoxError
from signavox.lexicon.lexicon import Lexicon
from signavox.lexicon.recorded import (
    RecordedSignStore,
    RecordingSource,
    SignTake,
    StoredSign,
    compute_initial_wrist_position,
    relocate_sign,
    write_store,
)
from signavox.lexicon.search import search_entries
from signavox.motion.frame import RIGHT_HAND
from signavox.translate import Translator
from signavox_starter import LEXICON_DIR

SOURCE = RecordingSource("First", "CC BY 4.0")
POSE = "  right B up/out at spelling\n"


@pytest.fixture
def make_store(tmp_path, starter):
    """A function that stores (gloss, English, provenance) rows, each with the same `motion`."""

    def write_rows(*rows, motion="THANK-YOU", name="recorded"):
        frames = starter.get_sign(motion).frames if isinstance(motion, str) else motion
        write_store(tmp_path / name, (StoredSign(*row, [SignTake(frames, SOURCE)]) for row in rows))
        return tmp_path / name

    return write_rows


def load_lexicon(*directories):
    return Lexicon.from_directories([LEXICON_DIR, *directories])


def has_same_frames(sign, expected):
    has_same_shape = sign.frames.shape == expected.frames.shape
    return has_same_shape and np.allclose(sign.frames, expected.frames, atol=2e-3)


def test_takes_round_trip_with_sources(tmp_path, starter):
    second_source = RecordingSource("Second", "CC0")
    takes = [
        SignTake(starter.get_sign("HELLO").frames, SOURCE),
        SignTake(starter.get_sign("YES").frames, second_source, False),
    ]
    signs = [StoredSign("A-B", (), "guessed", takes[::-1]), StoredSign("C", (), "guessed", takes)]
    write_store(tmp_path, signs)
    store = RecordedSignStore(tmp_path)
    assert (store.get_source(0), store.get_source(1)) == (second_source, SOURCE)
    assert not store.read_take(1, 1).dominant
    assert has_same_frames(store.read_take(1, 1), takes[1])


def test_open_store_is_unaffected_by_rewrite(make_store, starter):
    store = RecordedSignStore(make_store(("X-Y", (), "guessed")))
    make_store(("X-Y", (), "guessed"), motion="YES")
    assert has_same_frames(store.read_take(0), starter.get_sign("THANK-YOU"))


@pytest.mark.parametrize("name", ["recorded.json", "takes.bin", "frames.bin"])
@pytest.mark.parametrize("truncated_bytes", [1, 17, 412, 10**6])
def test_truncated_store_is_rejected(make_store, name, truncated_bytes):
    path = make_store(("X-Y", (), "guessed"), ("Y-Z", (), "guessed")) / name
    path.write_bytes(path.read_bytes()[:-truncated_bytes])
    with pytest.raises(SignavoxError, match="Import the recordings again"):
        Lexicon.from_directories([path.parent])


def test_unsupported_store_format_is_rejected(make_store):
    path = make_store(("X-Y", (), "guessed")) / "recorded.json"
    path.write_text(path.read_text().replace('"format":1', '"format":2'))
    with pytest.raises(SignavoxError, match="not of format 1"):
        Lexicon.from_directories([path.parent])


def test_recording_overrides_motion_and_preserves_english(make_store, starter):
    lexicon = load_lexicon(make_store(("HELLO", ("hello",), "guessed")))
    entry = lexicon.entries["HELLO"]
    assert (entry.status, entry.source) == ("recorded", SOURCE)
    assert entry.english == starter.entries["HELLO"].english
    assert has_same_frames(lexicon.get_sign("HELLO"), starter.get_sign("THANK-YOU"))


def test_later_directory_takes_precedence_for_both_kinds(make_store, tmp_path, starter):
    first = make_store(("HELLO", ("hello",), "stated"))
    second = make_store(("HELLO", (), "guessed"), motion="YES", name="second")
    written = tmp_path / "written"
    written.mkdir()
    (written / "custom.signs").write_text(f"format 1\nHELLO: hello\n{POSE}")

    def get_hello(*directories):
        return load_lexicon(*directories).get_sign("HELLO")

    assert has_same_frames(get_hello(written, first, second), starter.get_sign("YES"))
    assert has_same_frames(get_hello(second, written, first), starter.get_sign("THANK-YOU"))
    assert has_same_frames(get_hello(first, second, written), get_hello(written))


def test_only_stated_english_overrides_words(make_store):
    rows = [("THANKS", ("thanks",), "guessed"), ("ZORB", ("zorb",), "guessed")]
    guessed = Translator([make_store(*rows)])
    assert guessed.gloss_text("thanks zorb").glosses == ["THANK-YOU", "ZORB"]
    stated = Translator([make_store(("CHEERS", ("thanks (informal)",), "stated"))])
    assert stated.lexicon.entries["CHEERS"].senses == {"thanks": "informal"}
    assert stated.gloss_text("thanks").glosses == ["CHEERS"]


def test_ambiguous_gloss_preserves_written_sign(make_store, starter):
    lexicon = load_lexicon(make_store(("CAN", (), "ambiguous")))
    assert has_same_frames(lexicon.get_sign("CAN"), starter.get_sign("CAN"))
    assert has_same_frames(lexicon.get_sign("CAN_1"), starter.get_sign("THANK-YOU"))
    assert lexicon.entries["CAN_1"].english == ()


def test_recorded_negative_gets_negation_marker(make_store):
    translator = Translator([make_store(("DONTMIND", ("do not mind",), "guessed"))])
    (sentence,) = translator.gloss_text("I don't mind.").sentences
    assert sentence.format_inline() == "IX-1p negation[DONTMIND]"


def test_recorded_letters_move_to_written_location(make_store, starter):
    relocated = relocate_sign(starter.get_sign("fs-Y"), np.array([-0.05, -0.1, 0.3])).frames[:1]
    lexicon = load_lexicon(make_store(("fs-A", (), "guessed"), motion=relocated))
    word = lexicon.fingerspell_word("AAB")
    assert np.allclose(word.frames[0, RIGHT_HAND], relocated[0, RIGHT_HAND], atol=2e-3)
    expected = compute_initial_wrist_position(starter.fingerspell_word("A"))
    assert np.allclose(compute_initial_wrist_position(word), expected, atol=0.01)
    first, second, _ = word.frames[list(word.key_frames)]
    assert not np.allclose(first, second, atol=0.02)


@pytest.mark.parametrize("gloss", ["7", "SEVEN"])
def test_recorded_numbers_are_used_as_components(make_store, starter, gloss):
    shape = starter.get_sign("fs-Y").frames[:1]
    lexicon = load_lexicon(make_store((gloss, (), "guessed"), motion=shape))
    for sign in (*map(lexicon.build_number_sign, ("7", "7000")), lexicon.fingerspell_word("7B")):
        assert np.allclose(sign.frames[0, RIGHT_HAND], shape[0, RIGHT_HAND], atol=2e-3)
    assert has_same_frames(lexicon.build_number_sign("8"), starter.build_number_sign("8"))


def test_search_ranks_exact_then_prefix_then_substring(make_store):
    words = ["ANT", "ANTLER", "PLANT", "EMMET"]
    signs = [(word, ("ant",) if word == "EMMET" else (), "stated") for word in words]
    matches = search_entries(Lexicon.from_directories([make_store(*signs)]), " Ant")
    assert [entry.gloss for entry in matches] == ["ANT", "EMMET", "ANTLER", "PLANT"]
