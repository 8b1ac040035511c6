"""Matching of a word's lexicon entries to its sense groups."""

from collections.abc import Sequence
from functools import lru_cache

from signavox.gloss.grammar.word_classes import Pos
from signavox.gloss.senses.context import encode_first_word
from signavox.gloss.senses.model import SenseGroup, load_sense_model
from signavox.lexicon.sign import LexiconEntry

_POS_LABELS = frozenset(pos.value for pos in Pos)
# An entry covers each group that has this probability in the context of the entry's heading.
_MIN_HEADING_PROBABILITY = 0.12
_MAX_HEADING_WORDS = 6


def split_annotation(sign: LexiconEntry, word: str) -> tuple[set[str], list[str]]:
    """Return the parts of speech and the other words that `sign` gives as the sense of `word`."""
    annotation = sign.senses.get(word, "").replace(",", " ").split()
    return set(annotation) & _POS_LABELS, [w for w in annotation if w not in _POS_LABELS]


def match_groups(sign: LexiconEntry, word: str, groups: Sequence[SenseGroup]) -> set[int]:
    """Return the indices of the `groups` of `word` that `sign` expresses."""
    pos_tags, labels = split_annotation(sign, word)
    synonyms = [other for other in sign.english if other != word]
    is_labelled = bool(groups[0].labels)
    eligible = [i for i, group in enumerate(groups) if not pos_tags or pos_tags & group.pos_tags]
    for keywords in (labels, synonyms):
        if matches := {i for i in eligible if not groups[i].labels.isdisjoint(keywords)}:
            return matches
    if is_labelled and not labels:
        paraphrased = {i for i in eligible if " ".join(groups[i].paraphrase) in synonyms}
        return paraphrased or set(eligible[:1])
    heading = ", ".join(["", *labels, *synonyms][:_MAX_HEADING_WORDS])
    probabilities = _score_heading(word, heading, frozenset(pos_tags or _POS_LABELS))
    if is_labelled:
        return {max(eligible or [0], key=probabilities.__getitem__)}
    matches = {i for i in eligible if probabilities[i] >= _MIN_HEADING_PROBABILITY}
    return matches.union(eligible[:1] if word == sign.english[0] and not labels else [])


@lru_cache(20_000)
def _score_heading(word: str, heading: str, pos_tags: frozenset[str]) -> list[float]:
    features = encode_first_word(word, heading)
    return load_sense_model().score_groups(word, features, list(map(Pos, pos_tags)))
