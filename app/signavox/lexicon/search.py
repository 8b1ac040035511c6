"""Dictionary search by gloss, English word, lemma or number."""

import re
from collections.abc import Iterator
from functools import lru_cache
from itertools import chain
from typing import NamedTuple

from signavox.lexicon.glosses import make_fingerspelled_gloss, normalize_gloss, normalize_unicode
from signavox.lexicon.inflection import list_word_forms
from signavox.lexicon.lexicon import Lexicon
from signavox.lexicon.notation import group_entries_by_word
from signavox.lexicon.number_words import parse_cardinal
from signavox.lexicon.numerals import is_numeral
from signavox.lexicon.sign import LexiconEntry, WrittenSign


class _SearchIndex(NamedTuple):
    entries_by_word: dict[str, list[LexiconEntry]]
    # Each entry, in gloss order, with its newline-delimited gloss and English words.
    entry_texts: list[tuple[str, LexiconEntry]]


@lru_cache(4)
def _build_search_index(lexicon: Lexicon) -> _SearchIndex:
    entries = [lexicon.entries[gloss] for gloss in sorted(lexicon.entries)]
    texts = [("\n".join(("", entry.gloss.lower(), *entry.english)), entry) for entry in entries]
    return _SearchIndex(group_entries_by_word(entries), texts)


def search_entries(lexicon: Lexicon, query: str) -> list[LexiconEntry]:
    """Return exact matches of `query`, then its number, lemma, prefix and substring matches.

    A number is composed from components, so its result is not in `lexicon.entries`.
    """
    query = " ".join(normalize_unicode(query).lower().split())
    substring_matches = [
        item for item in _build_search_index(lexicon).entry_texts if query in item[0]
    ]
    prefix = f"\n{query}"
    substring_matches.sort(key=lambda item: prefix not in item[0])
    matches = chain(
        _find_exact_matches(lexicon, query),
        _find_number_matches(lexicon, query),
        *(_find_exact_matches(lexicon, phrase) for phrase in _list_lemmatized_phrases(query)),
        (entry for _, entry in substring_matches),
    )
    return list({entry.gloss: entry for entry in matches}.values())


def _find_exact_matches(lexicon: Lexicon, phrase: str) -> Iterator[LexiconEntry]:
    """Yield the letter `phrase`, the entry with that gloss, then the entries that list it."""
    letters = [make_fingerspelled_gloss(phrase)] if len(phrase) == 1 else []
    for gloss in (*letters, normalize_gloss(phrase.replace(" ", "-"))):
        if gloss in lexicon:
            yield lexicon.entries[gloss]
    yield from _build_search_index(lexicon).entries_by_word.get(phrase, ())


def _find_number_matches(lexicon: Lexicon, query: str) -> Iterator[LexiconEntry]:
    words = re.split("[ -]", query)
    value, end = parse_cardinal(words)
    gloss = str(value) if end == len(words) else normalize_gloss(query)
    if is_numeral(gloss):
        yield lexicon.entries.get(gloss) or LexiconEntry(gloss, (query,), WrittenSign(()))


def _list_lemmatized_phrases(query: str) -> list[str]:
    """Lemmatize one word at a time, as in "gave up" and "credit cards"."""
    words = query.removesuffix("'s").split()
    return [
        " ".join([*words[:index], form, *words[index + 1 :]])
        for index, word in enumerate(words)
        for form in list_word_forms(word)
    ]
