"""Validation of an LLM's glosses against the English text and the rule engine's translation.

The LLM may reorder glosses, add markers and pointing signs, and choose among synonymous signs.
It may differ from the rule engine wherever the words of the English support it.
"""

import re
from collections.abc import Iterable, Sequence
from contextlib import suppress

import simplemma

from signavox.errors import SignavoxError
from signavox.gloss.llm.alignment import AlignedText, get_stem, list_gloss_numbers
from signavox.gloss.llm.bindings import check_bindings
from signavox.gloss.llm.client import ChatCompletion
from signavox.gloss.llm.prompt import (
    InvalidCompletionError,
    check_completion_is_complete,
    parse_completion,
)
from signavox.gloss.memory.normalization import (
    QUESTION_MARKERS,
    add_missing_markers,
    get_marked_glosses,
    map_to_lexicon,
    rewrite_glosses,
)
from signavox.gloss.memory.pair import TranslationPair
from signavox.gloss.rules import GlossResult, RuleEngine
from signavox.lexicon.glosses import (
    QUESTION_WORDS,
    extract_fingerspelled_word,
    is_negative_gloss,
    make_fingerspelled_gloss,
    normalize_unicode,
    split_loci,
)
from signavox.lexicon.lexicon import Lexicon
from signavox.lexicon.number_words import MONTH_NUMBERS
from signavox.lexicon.numerals import is_numeral
from signavox.lexicon.sentence import NonManualMarker, Sentence

_POINTING_SIGN = re.compile(r"(?:IX|POSS|SELF)-([123]p(?:-pl)?|loc)")
_SPEECH_PARTICIPANTS = {"1p", "1p-pl", "2p"}
# Function signs, whose presence need not match the English.
_FUNCTION_GLOSS = re.compile(
    "FINISH|FUTURE|PAST|IF|AND|THAT|THIS|HAVE|PERSON|TO|FOR|AT|IN|ON|OF|DO|THEN|SO|TIME|AGE|OLD|QM"
)
# Glosses that the LLM may omit but not add.
_OMISSIBLE_GLOSS = re.compile(
    "GO|GET|MAKE|TAKE|WITH|ABOUT|AS|BY|UP|OUT|ANY|SOME|WOULD|REALLY|WELL|THAN"
)
# Patterns that the English must match for the LLM to add a tense or condition sign.
_PAST_CUES = r"ed\b|\b(was|were|did|had|been|ever|ago|already|after|before|then|when)\b"
_REQUIRED_CUES = {
    "FUTURE": r"'ll\b|\b(will|won't|shall|going|gonna|someday)\b",
    "IF": r"\b(if|unless|when|whenever|suppose|case|as long as)\b",
    "PAST": _PAST_CUES,
    "FINISH": _PAST_CUES,
}
_WORD = re.compile(r"[A-Za-z]+")


class _GlossFeatures:
    """The properties of a translation that validation compares."""

    def __init__(self, sentences: Sequence[Sentence]) -> None:
        self.glosses = glosses = [gloss for sentence in sentences for gloss in sentence.glosses]
        self.markers = {span.kind for sentence in sentences for span in sentence.marks}
        self.stems = set(map(get_stem, glosses))
        self.content = _extract_content(glosses)
        self.numbers = {value for gloss in glosses for value in list_gloss_numbers(gloss)}
        self.persons = {
            m[1].replace("2p-pl", "2p") for m in map(_POINTING_SIGN.match, glosses) if m
        }
        self.persons |= {
            locus for g in glosses for locus in split_loci(g)[1]
        } & _SPEECH_PARTICIPANTS
        negation_indices = [i for i, gloss in enumerate(glosses) if is_negative_gloss(gloss)]
        self.negation_count = len(negation_indices)
        # The content under a negation marker or, if there is none, adjacent to a negative sign.
        marked = get_marked_glosses(sentences, NonManualMarker.NEGATION)
        adjacent = (gloss for i in negation_indices for gloss in glosses[max(i - 1, 0) : i + 2])
        self.negated_content = _extract_content(marked) or _extract_content(adjacent)


class GlossValidator:
    def __init__(self, lexicon: Lexicon, rule_engine: RuleEngine) -> None:
        self._lexicon = lexicon
        self._rule_engine = rule_engine

    def validate_completion(
        self, completion: ChatCompletion, english: str, examples: Sequence[TranslationPair]
    ) -> GlossResult:
        """Map `completion` to the lexicon. Raises `InvalidCompletionError` at the first error."""
        check_completion_is_complete(completion)
        source = AlignedText(english, self._lexicon)
        rule_result = self._rule_engine.translate_text(english)
        name_glosses = _find_name_glosses(english, rule_result.glosses)

        def map_gloss(gloss: str) -> list[str]:
            # Names keep the rule engine's gloss: ROSE in "Rose is here" becomes fs-ROSE.
            parts = (name_glosses.get(get_stem(p), p) for p in map_to_lexicon(gloss, self._lexicon))
            return [sign for part in parts for sign in self._resolve_gloss(part)]

        sentences = rewrite_glosses(parse_completion(completion.text), map_gloss)
        sentences = add_missing_markers(sentences, rule_result.sentences)
        actual, expected = _GlossFeatures(sentences), _GlossFeatures(rule_result.sentences)
        if len(actual.glosses) > (max_glosses := 2 * len(expected.glosses) + 3):
            raise InvalidCompletionError(
                f"it exceeds the sentence's limit of {max_glosses} glosses"
            )
        _check_negation(actual, expected, source)
        _check_numbers(actual, expected, source)
        if not name_glosses.keys() <= actual.stems:
            raise InvalidCompletionError("it omits a name")
        _check_sentence_type(actual, expected)
        _check_persons(actual, expected)
        _check_tense(actual, expected, english)
        self._check_content(actual, expected, source, examples)
        check_bindings(source, sentences)
        return GlossResult(sentences, "llm", rule_result.warnings)

    def _resolve_gloss(self, gloss: str) -> list[str]:
        """Translate a gloss that is not in the lexicon: PURCHASE becomes BUY, and ME IX-1p."""
        is_in_lexicon, stem = split_loci(gloss)[0] in self._lexicon, get_stem(gloss)
        if is_in_lexicon or extract_fingerspelled_word(gloss) or is_numeral(gloss):
            return [gloss]
        if stem in self._lexicon:
            return [stem]
        if re.search("[0-9]", gloss):
            raise InvalidCompletionError("it violates the gloss conventions")
        with suppress(SignavoxError):
            return self._rule_engine.translate_text(stem.lower().replace("-", " ")).glosses
        return [make_fingerspelled_gloss(gloss)]

    def _check_content(
        self,
        actual: _GlossFeatures,
        expected: _GlossFeatures,
        source: AlignedText,
        examples: Sequence[TranslationPair],
    ) -> None:
        """Compare the words of `source` that the two translations cover, not their signs."""
        missing = expected.content - actual.content
        rule_indices = source.align_signs(expected.stems)
        # The rule engine paraphrased these words, with signs that align with no word.
        paraphrased_indices = set(source.content_indices) - rule_indices
        covered_indices, added_indices = source.align_signs(actual.stems), set[int]()
        for sign in actual.content - expected.content:
            if MONTH_NUMBERS.get(sign.lower()) in source.number_values:
                continue
            indices = source.align_sign(sign) or self._align_by_example(sign, source, examples)
            if not indices or not (source.align_sign(sign) or indices - covered_indices):
                raise InvalidCompletionError("it adds content that is not in the source")
            added_indices |= indices
        for sign in missing:
            indices = source.align_sign(sign) or paraphrased_indices
            if not _OMISSIBLE_GLOSS.fullmatch(sign) and indices.isdisjoint(added_indices):
                raise InvalidCompletionError("it omits a content word")

    def _align_by_example(
        self, sign: str, source: AlignedText, examples: Sequence[TranslationPair]
    ) -> set[int]:
        """Return the words of `source` that an example translates as `sign` (famished: HUNGRY)."""
        for pair in examples:
            example = AlignedText(pair.english, self._lexicon)
            signs = _extract_content(pair.glosses)
            if sign in signs and not example.align_sign(sign):
                unaligned = set(example.content_indices) - example.align_signs(signs)
                if indices := source.align_signs(example.words[index] for index in unaligned):
                    return indices
        return set()


def _extract_content(glosses: Iterable[str]) -> set[str]:
    """Return the stems of `glosses` without pointing and function signs, negators or numbers."""
    content = set()
    for gloss in glosses:
        stem = get_stem(gloss)
        if is_negative_gloss(gloss):
            # DON'T-LIKE is equivalent to NOT LIKE.
            content |= {part for part in stem.split("-") if not is_negative_gloss(part)} - {"YET"}
            content |= {"CAN"} if stem in ("CAN'T", "CANNOT") else set()
        elif stem.startswith("$") or stem == "ONE-DOLLAR":
            content.add("DOLLAR")
        elif not (_POINTING_SIGN.match(stem) or list_gloss_numbers(stem)):
            content.add(stem)
    return {stem for stem in content if not _FUNCTION_GLOSS.fullmatch(stem)}


def _find_name_glosses(english: str, rule_glosses: Sequence[str]) -> dict[str, str]:
    """Map the stem of each possible proper name in `english` to its gloss in `rule_glosses`."""
    first, *rest = _WORD.findall(normalize_unicode(english)) or [""]
    capitalized = {word.upper() for word in rest if word.istitle()}
    name_glosses = {}
    for gloss in rule_glosses:
        stem = get_stem(gloss)
        is_unknown = stem.isalpha() and not simplemma.is_known(stem.lower(), "en")
        is_initial = first.istitle() and stem == first.upper()
        if stem in capitalized or (
            extract_fingerspelled_word(gloss) and (is_initial or is_unknown)
        ):
            name_glosses[stem] = gloss
    return name_glosses


def _check_negation(actual: _GlossFeatures, expected: _GlossFeatures, source: AlignedText) -> None:
    has_marker = NonManualMarker.NEGATION in actual.markers
    if actual.negation_count < expected.negation_count:
        raise InvalidCompletionError("it omits a negation")
    if not (expected.negation_count or NonManualMarker.NEGATION in expected.markers):
        if actual.negation_count or has_marker:
            raise InvalidCompletionError("it adds a negation")
        return
    # In "I like tea but not coffee", the negation must not move to "tea".
    scope, expected_scope = actual.negated_content, expected.negated_content
    differs = scope and expected_scope & actual.content and expected_scope.isdisjoint(scope)
    if differs and source.align_signs(scope).isdisjoint(source.find_negated_words()):
        raise InvalidCompletionError("it changes the scope of a negation")
    if not has_marker:
        raise InvalidCompletionError("it omits a negation")


def _check_numbers(actual: _GlossFeatures, expected: _GlossFeatures, source: AlignedText) -> None:
    # A time or fraction with its fields transposed has the same set of numbers.
    transposed = {sep.join(reversed(g.split(sep))) for g in expected.glosses for sep in ":/"}
    added = set(actual.glosses) - set(expected.glosses)
    # DECEMBER 25 is a valid translation of "12/25".
    months = {MONTH_NUMBERS.get(stem.lower(), 0) for stem in actual.stems} & source.number_values
    is_equal = actual.numbers == expected.numbers or actual.numbers | months == source.number_values
    if not is_equal or transposed & added:
        raise InvalidCompletionError("it changes a number")


def _check_sentence_type(actual: _GlossFeatures, expected: _GlossFeatures) -> None:
    if bool(actual.markers & QUESTION_MARKERS) != bool(expected.markers & QUESTION_MARKERS):
        raise InvalidCompletionError("it adds or omits a question marker")
    is_wh_question = NonManualMarker.WH in expected.markers and expected.content & QUESTION_WORDS
    if is_wh_question and actual.content.isdisjoint(QUESTION_WORDS):
        raise InvalidCompletionError("it omits the question word")
    if NonManualMarker.CONDITION in expected.markers - actual.markers:
        raise InvalidCompletionError("it omits a condition")


def _check_persons(actual: _GlossFeatures, expected: _GlossFeatures) -> None:
    added, omitted = actual.persons - expected.persons, expected.persons - actual.persons
    if omitted & _SPEECH_PARTICIPANTS or (omitted and added & _SPEECH_PARTICIPANTS):
        raise InvalidCompletionError("it changes a grammatical person")


def _check_tense(actual: _GlossFeatures, expected: _GlossFeatures, english: str) -> None:
    text = normalize_unicode(english).lower()
    # Irregular past forms, such as "ate" and "gone", have no -ed suffix.
    has_irregular_past = any(
        simplemma.lemmatize(word, "en").lower() != word and not word.endswith(("s", "ing"))
        for word in _WORD.findall(text)
        if len(word) > 2 and word != "are"
    )
    for sign in _REQUIRED_CUES.keys() & set(actual.glosses) - set(expected.glosses):
        cues = _REQUIRED_CUES[sign]
        if not (re.search(cues, text) or (cues == _PAST_CUES and has_irregular_past)):
            raise InvalidCompletionError("it adds a tense or a condition")
    omits_future = "FUTURE" in expected.glosses and "FUTURE" not in actual.glosses
    omits_future = omits_future and "fs-WILL" not in actual.glosses
    if omits_future and NonManualMarker.CONDITION not in actual.markers:
        raise InvalidCompletionError("it omits the future tense")
