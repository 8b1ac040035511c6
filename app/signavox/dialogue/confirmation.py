"""Reads a signer's answer to "Do you mean ...?"."""

from collections.abc import Sequence

from signavox.dialogue.words import TurnSign, convert_gloss_to_word

_YES_WORDS = frozenset({"yes", "right", "true", "ok", "exact"})
_NO_WORDS = frozenset({"no", "not", "wrong"})
_MAX_ANSWER_SIGNS = 3


def read_confirmation(signs: Sequence[TurnSign]) -> bool | None:
    """Return None if `signs` are not a bare yes or no, and so are a turn of their own."""
    words = [convert_gloss_to_word(sign.gloss) for sign in signs]
    if not 0 < len(words) <= _MAX_ANSWER_SIGNS:
        return None
    if _NO_WORDS.issuperset(words):
        return False
    return True if words[0] in _YES_WORDS and _NO_WORDS.isdisjoint(words) else None
