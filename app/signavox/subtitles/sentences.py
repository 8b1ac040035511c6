"""Joins cues into sentences, since a cue boundary can separate a negation from its verb."""

import re
from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate, pairwise

from signavox.gloss.grammar.sentences import find_sentence_spans
from signavox.subtitles.cues import PARAGRAPH_BREAK, Cue

# A sentence rarely ends with one of these words.
_INCOMPLETE_ENDING = re.compile(
    r"(?:n['\u2019]t|\b(?:not|cannot|never|an?|the|my|your|our|their|and|or|but|if|because|to|of"
    r"|in|on|at|for|with|from|am|is|are|was|were|be|do|does|did|has|have|had|can|could|will|would"
    r"|should|must|may|i|we|he|she|they))$",
    re.IGNORECASE,
)
# With a capital letter, these words are not names, so they start a sentence.
_SENTENCE_OPENING = re.compile(
    r"(?:The|This|That|These|There|It|We|You|He|She|They|My|Our|Your|What|Where|When|Why|How|Who"
    r"|Please|Hello|Hi|Thank|Welcome|Today|Now|So|Let|If|Do|Don)\b"
)
_TERMINATOR = re.compile(r"[.!?][\"'\u201d\u2019)]*$")
_TRAILING_ELLIPSIS = re.compile(r" ?(?:\.\.\.|\u2026|--)$")
_LEADING_ELLIPSIS = re.compile(r"^(?:\.\.\.|\u2026|--) ?")
# Without punctuation, a sentence ends at a pause, and always at a long pause.
_PAUSE_SECONDS, _LONG_PAUSE_SECONDS = 1.0, 5.0
# A file is unpunctuated, as automatic captions are, if a smaller fraction of its cues have any.
_MIN_PUNCTUATED_FRACTION = 0.1
# Past this many words, a sentence ends at the next cue boundary that does not split a phrase.
_MAX_UNPUNCTUATED_WORDS, _MAX_WORDS = 12, 50


@dataclass(frozen=True)
class TimedSentence:
    """Inside a cue, times are interpolated by character offset."""

    start_seconds: float
    end_seconds: float
    text: str


def join_cues(cues: Sequence[Cue]) -> list[TimedSentence]:
    parts = _build_text_parts(cues)
    text, offsets = "".join(parts), [0, *accumulate(map(len, parts))]
    # A cue that overlaps the next is spoken before the next starts.
    end_times = [
        min(cue.end_seconds, max(next_cue.start_seconds, cue.start_seconds))
        for cue, next_cue in pairwise(cues)
    ] + [cues[-1].end_seconds]

    def compute_time(offset: int, index: int) -> float:
        fraction = (offset - offsets[index]) / len(parts[index].rstrip())
        return (1 - fraction) * cues[index].start_seconds + fraction * end_times[index]

    return [
        TimedSentence(
            compute_time(start, bisect_right(offsets, start) - 1),
            compute_time(end, bisect_right(offsets, end - 1) - 1),
            " ".join(text[start:end].split()),
        )
        for start, end in find_sentence_spans(text)
        if any(map(str.isalnum, text[start:end]))
    ]


def _build_text_parts(cues: Sequence[Cue]) -> list[str]:
    """Return the text of each cue, followed by a space or by `PARAGRAPH_BREAK`."""
    punctuated_count = sum(bool(re.search(r"[.!?](?!\w)", cue.text)) for cue in cues)
    is_punctuated = punctuated_count >= _MIN_PUNCTUATED_FRACTION * len(cues)
    parts, word_count = [], 0
    for cue, next_cue in zip(cues, [*cues[1:], None], strict=True):
        text = _LEADING_ELLIPSIS.sub("", cue.text.strip()) or cue.text.strip()
        word_count = len(re.split(r"[.!?] |\n", "word " * word_count + text)[-1].split())
        open_text = _TRAILING_ELLIPSIS.sub("", text) or text
        gap_seconds = next_cue.start_seconds - cue.end_seconds if next_cue else 0
        is_continued = (
            next_cue is not None
            and not next_cue.text.startswith(PARAGRAPH_BREAK)
            and (open_text == text or _has_continuation(open_text, next_cue.text))
            and _is_continued(open_text, next_cue.text, gap_seconds, word_count, is_punctuated)
        )
        parts.append(f"{open_text} " if is_continued else text + PARAGRAPH_BREAK)
        if not is_continued or _TERMINATOR.search(open_text):
            word_count = 0
    return parts


def _has_continuation(text: str, next_text: str) -> bool:
    """Test whether `next_text` resumes `text`, which ended with an ellipsis."""
    resumes = next_text[0].islower() or _LEADING_ELLIPSIS.match(next_text)
    return bool(resumes or (_INCOMPLETE_ENDING.search(text) and next_text.isupper()))


def _is_continued(
    text: str, next_text: str, gap_seconds: float, word_count: int, is_punctuated: bool
) -> bool:
    """Test whether to join two cues. Punctuation in the result still separates sentences."""
    if gap_seconds >= _LONG_PAUSE_SECONDS or word_count >= 2 * _MAX_WORDS:
        return False
    if _INCOMPLETE_ENDING.search(text) or re.match(r"not\b", next_text):
        return True
    if _SENTENCE_OPENING.match(next_text) and not text.endswith(","):
        return False
    if is_punctuated:
        is_mid_sentence = _LEADING_ELLIPSIS.sub("", next_text)[:1].islower() or text.endswith(",")
        return word_count < _MAX_WORDS and (is_mid_sentence or gap_seconds < _PAUSE_SECONDS)
    return word_count < _MAX_UNPUNCTUATED_WORDS and gap_seconds < _PAUSE_SECONDS
