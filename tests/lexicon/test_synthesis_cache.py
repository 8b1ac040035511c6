from zipfile import ZipFile

import numpy as np
import pytest

from signavox.errors import SignavoxError
from signavox.lexicon.lexicon import Lexicon
from signavox.lexicon.notation import load_notation
from signavox.lexicon.synthesis import SYNTHESIS_CACHE_FILE_NAME, SignSynthesizer, synthesize_sign
from signavox_starter import LEXICON_DIR
from signavox_training.data_commands import synthesize_signs

STALE_MESSAGE = "run `signavox-train synthesise` on the starter lexicon"


def test_starter_cache_matches_current_synthesis():
    notation = load_notation([LEXICON_DIR])
    cached = SignSynthesizer(notation.handshapes, [LEXICON_DIR])
    signs = [*(entry.written for entry in notation.entries.values()), *notation.numbers.values()]
    assert all(map(cached.is_cached, signs)), STALE_MESSAGE
    for gloss, entry in list(notation.entries.items())[::10]:
        stored = cached(gloss, entry.written, "lexicon")
        expected = synthesize_sign(gloss, entry.written, notation.handshapes, "lexicon")
        np.testing.assert_allclose(stored.frames, expected.frames, atol=1e-3, err_msg=STALE_MESSAGE)
        assert stored.key_frames == expected.key_frames


def test_edited_handshape_is_a_cache_miss(starter, load_overlay):
    edited = load_overlay("handshape S\n  fingers straight\n  thumb out")
    assert np.abs(edited.get_sign("YES").frames[0] - starter.get_sign("YES").frames[0]).max() > 1


def test_cache_excludes_starter_signs_and_reports_corruption(load_overlay, tmp_path):
    before = load_overlay("X\n  right 1 up/out at front\n  then right up 9").get_sign("X")
    synthesize_signs(tmp_path)
    assert len(ZipFile(tmp_path / SYNTHESIS_CACHE_FILE_NAME).namelist()) == 1
    after = Lexicon.from_directories([LEXICON_DIR, tmp_path]).get_sign("X")
    np.testing.assert_array_equal(after.frames, before.frames)
    (tmp_path / SYNTHESIS_CACHE_FILE_NAME).write_bytes(b"invalid")
    with pytest.raises(SignavoxError, match="corrupt"):
        Lexicon.from_directories([LEXICON_DIR, tmp_path])
