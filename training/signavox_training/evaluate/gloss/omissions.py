"""Detection of omitted negations, numbers and names. Independent of the engines' code."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence, Set

from signavox.lexicon.glosses import (
    extract_fingerspelled_word,
    get_citation_form,
    normalize_unicode,
)
from signavox.lexicon.sentence import NonManualMarker, Sentence

type EnglishByGloss = Mapping[str, Sequence[str]]

_NEGATIVE_WORD = re.compile(
    r"n't\b|\b(?:not|no(?! ?\. ?\d)|nope|never|none|nothing|nobody|nowhere|neither|nor|cannot)\b"
)
# "..., isn't it?" is a question tag, not a negation.
_QUESTION_TAG = re.compile(r", ?\w+n't (?:i|you|he|she|it|we|they|there) ?\?")
_UNITS = (
    "zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen "
    "fifteen sixteen seventeen eighteen nineteen"
)
_TENS = "twenty thirty forty fifty sixty seventy eighty ninety"
_ORDINALS = "first second third fourth fifth sixth seventh eighth ninth tenth eleventh twelfth"
_VALUES = (
    {word: value for value, word in enumerate(_UNITS.split())}
    | {word: 10 * value for value, word in enumerate(_TENS.split(), 2)}
    | {word: value for value, word in enumerate(_ORDINALS.split(), 1) if word != "second"}
    | {"hundred": 100, "thousand": 1000, "million": 10**6, "billion": 10**9}
)
_NUMBER_WORD = rf"(?:{'|'.join(_VALUES)})\b"
_SEPARATOR = r"(?:(?<=hundred|housand) and |[ -]+)"
_NUMBER_WORDS = re.compile(rf"(?<!no )\b{_NUMBER_WORD}(?:{_SEPARATOR}{_NUMBER_WORD})*")
_QUARTER_TO = re.compile(rf"quarter to ({_NUMBER_WORD})")
_GROUPED_DIGITS = re.compile(r"\d+(?:(?: ?- ?|,)\d{3,})+")
_PRONOUN_ONE = re.compile(r"\b(?:this|that|which|the|another) one\b|\bone (?:of|another)\b")
_MID_SENTENCE_CAPITAL = re.compile(r"(?:(?<=[a-z,] )|(?<=Mr \. )|(?<=Mrs \. ))[A-Z][a-z]+\b")


def normalize_contractions(text: str) -> str:
    return re.sub(r" ?' ?(?=(?:t|s|m|d|re|ve|ll)\b)", "'", normalize_unicode(text), flags=re.I)


def find_proper_names(texts: Iterable[str]) -> set[str]:
    """Return the words that occur capitalized in mid-sentence more often than in lowercase."""
    text = normalize_contractions("\n".join(texts))
    capitalized_counts = Counter(map(str.lower, _MID_SENTENCE_CAPITAL.findall(text)))
    lowercase_counts = Counter(re.findall(r"\b[a-z]+\b", text))
    return {word for word, count in capitalized_counts.items() if count > lowercase_counts[word]}


def flatten_glosses(sentences: Sequence[Sentence]) -> list[str]:
    return [gloss for sentence in sentences for gloss in sentence.glosses]


def find_omitted_negations(
    english: EnglishByGloss, text: str, sentences: Sequence[Sentence]
) -> list[str]:
    """Require one negative sign under a negation marker for each negative word in `text`."""
    negative_words = _NEGATIVE_WORD.findall(
        _QUESTION_TAG.sub("", normalize_contractions(text).lower())
    )
    sign_count = sum(
        any(map(_NEGATIVE_WORD.search, _lookup_english(gloss, english)))
        for sentence in sentences
        for gloss, markers in zip(sentence.glosses, sentence.get_markers_by_gloss(), strict=True)
        if NonManualMarker.NEGATION in markers
    )
    return negative_words[sign_count:]


def find_omitted_numbers(
    english: EnglishByGloss, text: str, sentences: Sequence[Sentence]
) -> list[str]:
    """Require each number's digits in a gloss, or its word in a sign such as TWO-WEEKS."""
    text = normalize_contractions(text).lower()
    text = _QUARTER_TO.sub(lambda match: str(_VALUES[match[1]] - 1 or 12), text)
    signed_words = _collect_signed_words(sentences, english)
    numerals = [
        re.sub(r"\D", "", get_citation_form(gloss))
        for gloss in flatten_glosses(sentences)
        if not re.match("IX-|POSS-|SELF-", gloss) and gloss not in english
    ]

    def has_digits(digits: str) -> bool:
        return any((digits.lstrip("0") or "0") in numeral for numeral in numerals)

    omitted = [digits for digits in re.findall(r"\d+", text) if not has_digits(digits)]
    for match in _NUMBER_WORDS.finditer(text):
        words = [word for word in re.findall("[a-z]+", match[0]) if word != "and"]
        values = [_VALUES[word] for word in words]
        is_multiplier = re.search(r"\d $", text[: match.start()]) and values[0] >= 100
        has_each_word = max(values) < 100 and all(
            word in signed_words or has_digits(str(_VALUES[word]).rstrip("0")) for word in words
        )
        if not (has_digits(str(_combine_values(values))) or is_multiplier or has_each_word):
            omitted.append(match[0])
    return omitted


def find_omitted_names(
    english: EnglishByGloss, names: Set[str], text: str, sentences: Sequence[Sentence]
) -> list[str]:
    """Require each name to be fingerspelled in full or to have a sign, as "China" does."""
    signed_words = _collect_signed_words(sentences, english)
    signed_words |= {f"{word}s" for word in signed_words if word.endswith("day")}
    words = map(str.lower, re.findall(r"\b[A-Z][a-z]+\b(?!'t)", normalize_contractions(text)))
    return [word for word in words if word in names and word not in signed_words]


def list_critical_items(
    text: str, names: Set[str], is_output: bool = False
) -> dict[str, Counter[str]]:
    """Count the negations, numbers, names and question of `text`, to compare two English texts.

    With `is_output`, a name matches in any letter case.
    """
    text = normalize_contractions(text)
    negative_words = _NEGATIVE_WORD.findall(_QUESTION_TAG.sub("", text.lower()))
    words = re.findall(r"\b[A-Za-z]+\b" if is_output else r"\b[A-Z][a-z]+\b(?!'t)", text)
    return {
        "negation": Counter({"negation": len(negative_words)}) + Counter(),
        "number": Counter(_collect_numbers(text.lower(), is_output)),
        "name": Counter({word.lower() for word in words} & names),
        "question": Counter(["?"] if "?" in text else []),
    }


def _collect_numbers(text: str, is_output: bool) -> set[str]:
    """Return digit strings. The groups of a phone number or of "1,000" are one number."""
    text = _QUARTER_TO.sub(lambda match: str(_VALUES[match[1]] - 1 or 12), text)
    text = text if is_output else _PRONOUN_ONE.sub("", text)
    text = _GROUPED_DIGITS.sub(lambda match: re.sub(r"\D", "", match[0]), text)
    numbers = set(re.findall(r"\d+", text))
    for match in _NUMBER_WORDS.finditer(text):
        values = [_VALUES[word] for word in re.findall("[a-z]+", match[0]) if word != "and"]
        if max(values) >= 100:
            numbers.add(str(_combine_values(values)))
            continue
        # "eight thirty-five" is 8 and 35.
        while values:
            is_compound = len(values) > 1 and values[0] >= 20 and values[1] < 10
            numbers.add(str(values.pop(0) + (values.pop(0) if is_compound else 0)))
    return {number.lstrip("0") for number in numbers} - {""}


def _lookup_english(gloss: str, english: EnglishByGloss) -> Sequence[str]:
    word = extract_fingerspelled_word(gloss)
    return [word.lower()] if word else english.get(get_citation_form(gloss), ())


def _collect_signed_words(sentences: Sequence[Sentence], english: EnglishByGloss) -> set[str]:
    phrases = (p for gloss in flatten_glosses(sentences) for p in _lookup_english(gloss, english))
    return set(" ".join(phrases).split())


def _combine_values(values: Sequence[int]) -> int:
    """Evaluate a sequence of number-word values: [2, 100, 5] is 205."""
    total = group = 0
    for value in values:
        if value >= 1000:
            total, group = total + (group or 1) * value, 0
        else:
            group = (group or 1) * 100 if value == 100 else group + value
    return total + group
