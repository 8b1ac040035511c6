"""Normalization of external glosses: annotations (the paper's appendix F.1), compounds, markers."""

import re
from collections.abc import Callable, Sequence
from functools import lru_cache
from itertools import accumulate, chain

from signavox.lexicon.glosses import (
    get_citation_form,
    is_negative_gloss,
    normalize_gloss,
    normalize_unicode,
)
from signavox.lexicon.lexicon import Lexicon
from signavox.lexicon.sentence import MarkerSpan, NonManualMarker, Sentence, make_question_marker

# Handedness and handshape annotations: (1h), (2h)alt., (flat-O), and `wg` for finger wiggling.
_ARTICULATION = re.compile(r"\([^()]*\)|\balt\.|(?<=[A-Z])wg(?![A-Za-z])")
_CLASSIFIER = re.compile(r"(?:^|[:+^])(?:BP|[BDILPST])?CL(?:$|[-:+/])")
_METADATA_LABELS = frozenset({"NEXT-TOPIC", "CURRENT-TOPIC", "false start", "false-start"})
# `:left`, `:right` and `:2p>1p` are signable loci, and are not matched.
_LOCI = re.compile(r"^(?:neu|[a-z]|[123]p):|:[a-z](?:/[a-z])*(?=$|[+^])")
_REPETITION = re.compile(r"\++(?=$|[+:])")
_AGREEMENT = re.compile(r"(?<=[A-Z])(?:-(?:[123]p|pl|arc|distributive|recip|indef))+$")
_POINTING_SIGN = re.compile(r"(?:THUMB-)?((?:IX|POSS|SELF)-(?:[123]p(?:-pl)?|loc))(?:-[a-z0-9-]+)?")

_NOTE = re.compile(r"(?<!\w)\[[^\[\]]*\]")
_TOKEN = re.compile(
    r"""(?:[^\s\[\]".,;!?]|"[^"]*"|\.(?=\w)|(?<=[0-9]),(?=[0-9]))+(?P<marker>\[)?"""
)
_EMPTY_MARKER = re.compile(r"\b\w+\[\s*\]")

QUESTION_MARKERS = frozenset({NonManualMarker.WH, NonManualMarker.YES_NO})
_COMPOUND_PARTS = {"AGENT": "PERSON", "NEG": "NOT"}
_COMPOUND_SEPARATOR = re.compile(r"(?<=.)[+^](?=.)")
_ALIAS_SEPARATOR = re.compile(r"(?<=[A-Z])/(?=[A-Z#])")


@lru_cache(8192)
def normalize_annotation(annotation: str) -> str | None:
    """Return the bare gloss, or None for a non-lexical item: a classifier, gesture or note."""
    gloss = _ARTICULATION.sub("", annotation).strip()
    if gloss in _METADATA_LABELS or gloss.startswith(("[", "part:")) or '"' in gloss:
        return None
    if _CLASSIFIER.search(gloss):
        return None
    gloss = _REPETITION.sub("", _LOCI.sub("", gloss))
    if pointing := _POINTING_SIGN.fullmatch(gloss):
        return pointing[1]
    if not gloss.startswith(("IX-", "POSS-", "SELF-")):
        gloss = _AGREEMENT.sub("", gloss)
    return normalize_gloss("-".join(gloss.replace("ns-#", "#").split())) or None


def strip_annotations(text: str) -> str:
    """Normalize each gloss in `text`, preserving inline markers and punctuation."""
    text = _TOKEN.sub(_normalize_token, _NOTE.sub(" ", normalize_unicode(text)))
    while (stripped := _EMPTY_MARKER.sub("", text)) != text:
        text = stripped
    return text


def _normalize_token(token: re.Match[str]) -> str:
    return token[0] if token["marker"] else normalize_annotation(token[0]) or ""


def map_to_lexicon(gloss: str, lexicon: Lexicon) -> list[str]:
    """Split a compound (TEACH+AGENT), or select the alias in `lexicon` (GOOD/THANK-YOU)."""
    if gloss in lexicon:
        return [gloss]
    if len(parts := _COMPOUND_SEPARATOR.split(gloss)) > 1:
        parts = [_COMPOUND_PARTS.get(part, part) for part in parts]
        return [sign for part in parts for sign in map_to_lexicon(part, lexicon)]
    aliases = _ALIAS_SEPARATOR.split(gloss)
    return [next((alias for alias in aliases if get_citation_form(alias) in lexicon), aliases[0])]


def rewrite_glosses(
    sentences: Sequence[Sentence], map_gloss: Callable[[str], Sequence[str]]
) -> list[Sentence]:
    """Replace each gloss with `map_gloss(gloss)`, and adjust the marker spans to match."""
    rewritten = []
    for sentence in sentences:
        replacements = list(map(map_gloss, sentence.glosses))
        offsets = [0, *accumulate(map(len, replacements))]
        spans = (
            MarkerSpan(kind=s.kind, start=offsets[s.start], end=offsets[s.end])
            for s in sentence.marks
        )
        rewritten.append(Sentence(glosses=tuple(chain(*replacements)), marks=tuple(spans)))
    return rewritten


def add_missing_markers(
    sentences: Sequence[Sentence], rule_sentences: Sequence[Sentence]
) -> list[Sentence]:
    """Add negation, condition and question markers if `sentences` has none of that kind.

    A span extends from its trigger gloss over the glosses that `rule_sentences` also marks.
    """
    markers = {span.kind for sentence in sentences for span in sentence.marks}
    rule_markers = {span.kind for sentence in rule_sentences for span in sentence.marks}
    needs_question = rule_markers & QUESTION_MARKERS and not markers & QUESTION_MARKERS
    marked_sentences = []
    for number, sentence in enumerate(sentences, 1):
        glosses, spans = list(sentence.glosses), list(sentence.marks)
        for marker in (NonManualMarker.NEGATION, NonManualMarker.CONDITION):
            if marker not in markers:
                spans += _infer_spans(marker, glosses, get_marked_glosses(rule_sentences, marker))
        if needs_question and number == len(sentences):
            start = max((s.end for s in spans if s.kind == NonManualMarker.CONDITION), default=0)
            spans.append(make_question_marker(glosses, start if start < len(glosses) else 0))
        marked_sentences.append(sentence.model_copy(update={"marks": tuple(spans)}))
    return marked_sentences


def get_marked_glosses(sentences: Sequence[Sentence], marker: NonManualMarker) -> set[str]:
    return {
        gloss
        for sentence in sentences
        for span in sentence.marks
        if span.kind == marker
        for gloss in sentence.glosses[span.start : span.end]
    }


def _infer_spans(marker: NonManualMarker, glosses: list[str], scope: set[str]) -> list[MarkerSpan]:
    spans, end = [], 0
    for start, gloss in enumerate(glosses):
        is_negation = marker == NonManualMarker.NEGATION
        is_trigger = is_negative_gloss(gloss) if is_negation else gloss in ("IF", "#IF", "SUPPOSE")
        if is_trigger and start >= end:
            end = start + 1
            # A repeated gloss belongs to the next clause.
            while end < len(glosses) and glosses[end] in scope - set(glosses[start:end]):
                end += 1
            spans.append(MarkerSpan(kind=marker, start=start, end=end))
    return spans
