"""English lemmas and inflections from LemmInflect's tables, which load on first use."""

from collections.abc import Mapping
from functools import lru_cache

import lemminflect

_CACHE_SIZE = 20_000


@lru_cache(_CACHE_SIZE)
def get_lemmas_by_pos(word: str) -> Mapping[str, tuple[str, ...]]:
    """Map each Universal Dependencies tag of the lowercase `word` to its lemmas."""
    return dict(lemminflect.getAllLemmas(word))


def list_word_forms(word: str) -> list[str]:
    """Return the lowercase `word`, then its lemmas under every part of speech."""
    lemmas = [lemma for group in get_lemmas_by_pos(word).values() for lemma in group]
    if not lemmas and len(word) > 3 and word.endswith("s") and not word.endswith("ss"):
        lemmas = [word[:-1]]
    return list(dict.fromkeys([word, *lemmas]))


@lru_cache(_CACHE_SIZE)
def inflect_lemma(lemma: str, penn_tag: str) -> str | None:
    """Return the form of `lemma` for a Penn Treebank tag such as `VBD`, or None if unknown."""
    forms = lemminflect.getInflection(lemma, penn_tag, inflect_oov=False)
    return str(forms[0]) if forms else None
