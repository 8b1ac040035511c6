"""Word error rate on continuous signing, against references of English-like words.

Both sides are split at spaces, hyphens and punctuation, ignoring case and articles. Personal and
possessive pronouns become their glosses, and other words their lemmas. A recognized gloss matches
its own words, or the word that it fingerspells. Except in the strict rate, it also matches each
English word or phrase of its lexicon entry.
"""

import re
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence

from signavox.client import Client
from signavox.lexicon.glosses import extract_fingerspelled_word, get_citation_form
from signavox.lexicon.lexicon import Lexicon
from signavox_training.evaluate.gloss.report import compute_baseline_glosses
from signavox_training.evaluate.recognition.clips import LandmarkClip
from signavox_training.evaluate.recognition.connection import recognize_clips
from signavox_training.evaluate.responses.scripted import ResponseMetrics

type _Words = tuple[str, ...]

# A plural is ignored, as `compute_baseline_glosses` does.
_PRONOUN_GLOSS_PATTERN = re.compile(r"((?:IX|POSS)-[123]p)(?:-pl)?")


def compute_sentence_metrics(
    client: Client, clips: Sequence[LandmarkClip], lexicon: Lexicon
) -> ResponseMetrics:
    english_by_gloss: defaultdict[str, list[str]] = defaultdict(list)
    for gloss, entry in lexicon.entries.items():
        english_by_gloss[get_citation_form(gloss)] += entry.english
    error_count = strict_error_count = word_count = 0
    for clip, result in zip(clips, recognize_clips(client, clips), strict=True):
        error_count += count_word_errors(clip.label, result.glosses, english_by_gloss)
        strict_error_count += count_word_errors(clip.label, result.glosses, {})
        word_count += len(_normalize_words(clip.label))
    counts = f"{len(clips)} sentences, {word_count} words"
    return {
        f"word error rate ({counts})": error_count / max(word_count, 1),
        f"strict word error rate ({counts})": strict_error_count / max(word_count, 1),
    }


def count_word_errors(
    reference: str, glosses: Sequence[str], english_by_gloss: Mapping[str, Collection[str]]
) -> int:
    """Return the edit distance, where one gloss can match several consecutive reference words."""
    words = _normalize_words(reference)
    distances = list(range(len(words) + 1))
    for gloss in map(get_citation_form, glosses):
        accepted_phrases = _list_accepted_phrases(gloss, english_by_gloss.get(gloss, ()))
        previous, distances = distances, [distances[0] + 1]
        for end in range(1, len(words) + 1):
            matches = (
                previous[start] for start in range(end) if words[start:end] in accepted_phrases
            )
            distances.append(
                min([1 + min(previous[end], previous[end - 1], distances[-1]), *matches])
            )
    return distances[-1]


def _list_accepted_phrases(gloss: str, english_phrases: Collection[str]) -> set[_Words]:
    if word := extract_fingerspelled_word(gloss):
        # A lone letter I is not the pronoun.
        return {_normalize_words(word) if len(word) > 1 else (word,)}
    return {_normalize_words(text) for text in (gloss, *english_phrases)}


def _normalize_words(text: str) -> _Words:
    if match := _PRONOUN_GLOSS_PATTERN.fullmatch(text):
        return (match[1],)
    return tuple(compute_baseline_glosses(text))
