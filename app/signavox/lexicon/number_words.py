"""Conversion of English number words to digits."""

from collections.abc import Sequence

_UNIT_TEXT = (
    "zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen "
    "fifteen sixteen seventeen eighteen nineteen"
)
_TENS_TEXT = "twenty thirty forty fifty sixty seventy eighty ninety"
_ORDINAL_TEXT = "first second third fourth fifth sixth seventh eighth ninth tenth eleventh twelfth"
_SCALES = {"hundred": 100, "thousand": 10**3, "million": 10**6, "billion": 10**9}
CARDINAL_VALUES = (
    {word: value for value, word in enumerate(_UNIT_TEXT.split())}
    | {word: 10 * value for value, word in enumerate(_TENS_TEXT.split(), 2)}
    | _SCALES
)
ORDINAL_VALUES = {word: value for value, word in enumerate(_ORDINAL_TEXT.split(), 1)}
MONTH_TEXT = "january february march april may june july august september october november december"
# By full name and by three-letter abbreviation.
MONTH_NUMBERS = {
    name: number
    for number, month in enumerate(MONTH_TEXT.split(), 1)
    for name in (month, month[:3])
}


def parse_cardinal(words: Sequence[str], start: int = 0) -> tuple[int, int]:
    """Return the value and end index of the longest cardinal at `start`, or `(0, start)`."""
    total = group = 0
    end, min_scale = start, 10**12
    for index in range(start, len(words)):
        word = words[index]
        if word == "and" and index > start and words[index - 1] in _SCALES:
            continue
        if (value := CARDINAL_VALUES.get(word)) is None:
            break
        if value == 100 and group < 100:
            group = (group or 1) * 100
        elif 100 < value < min_scale:
            total, group, min_scale = total + (group or 1) * value, 0, value
        elif index == start or (total + group and 0 < value < _get_addend_limit(group)):
            group += value
        else:
            break
        end = index + 1
    return total + group, end


def _get_addend_limit(group: int) -> int:
    """Return the bound on a word that continues `group`: "twenty five", but not "ten five"."""
    if group % 100 == 0:
        return 100
    return 10 if group % 10 == 0 and group % 100 >= 20 else 0
