"""`evaluate lexicon`, with a judge trained on landmark clips of the avatar."""

import json

import pytest

from signavox.errors import SignavoxError
from signavox_training.evaluate.lexicon import command

SIGNS = {
    "wave": "right 5 up/out at spelling\n  then right right 12 x2",
    "part": "both S up-out/down-out at centre right 8\n  then both right 16",
}


def test_judge_tells_correct_entries_from_swapped_ones(
    write_index, write_lexicon, monkeypatch, capsys
):
    monkeypatch.setattr(command, "LEXICON_DIR", write_lexicon("base"))
    judge = write_index("judge", *((label, text, [0]) for label, text in SIGNS.items()))
    real = write_index("real", *((label, text, [1]) for label, text in SIGNS.items()))
    swapped = write_lexicon("old", f"WAVE: wave\n  {SIGNS['part']}\nPART: part\n  {SIGNS['wave']}")
    command.evaluate_lexicon([judge], [real], baseline=swapped, steps=15)
    report = json.loads(capsys.readouterr().out)
    assert (report["lexicon"]["written_top_1"], report["lexicon"]["ratio"]) == (1, 1)
    assert (report["baseline"]["written_top_1"], report["baseline"]["real_top_1"]) == (0, 1)


def test_judge_may_not_share_a_signer_with_the_real_clips(write_index, write_lexicon, monkeypatch):
    monkeypatch.setattr(command, "LEXICON_DIR", write_lexicon("base"))
    index = write_index("clips", ("wave", SIGNS["wave"], [7]))
    with pytest.raises(SignavoxError, match="share the signers 7"):
        command.evaluate_lexicon([index], [index])
