"""Classification and joining of the free-text licenses in bundles, corpora and lexicons."""

import re
from collections.abc import Iterable

# For data whose license the trainer did not state.
UNSTATED_LICENSE = "That of the trainer's data"

_SEPARATOR = "; "
# C-UDA, the license of WLASL, restricts data to computational use; its authors add "academic".
_NON_COMMERCIAL_PATTERN = re.compile(
    r"\bnc\b|\bbync|\bnon ?commercial|\b(no|not|not for|without) commercial|\bc uda\b"
    r"|\bcommercial (\w+ ){1,2}(not|prohibited|forbidden)|\b(research|academic|educational)\b"
    r"|\b(personal|evaluation) (use|purposes|only)\b|\bnon ?profit\b"
)
_COMMERCIAL_PATTERN = re.compile(
    r"(braid )?(apache|mit|isc|bsd( [23] clause)?|cc0|cc by( sa)?|odc by|odbl|cdla permissive"
    r"|unlicense|public domain|commercial use allowed)( licen[cs]e)?( v?\d( \d)?)?"
    r"( international| universal)?"
)


def allows_commercial_use(license_text: str) -> bool | None:
    """Return whether `license_text` allows commercial use, or None if that is undetermined.

    The text lists licenses that all apply, separated by semicolons. Any non-commercial term gives
    False. True requires that each is exactly the name of a known license.
    """
    parts = license_text.lower().split(_SEPARATOR.strip())
    names = [" ".join(re.findall(r"[^\W_]+", part)) for part in parts]
    if any(map(_NON_COMMERCIAL_PATTERN.search, names)):
        return False
    return True if all(map(_COMMERCIAL_PATTERN.fullmatch, names)) else None


def join_licenses(license_texts: Iterable[str]) -> str:
    """Return the text that lists each distinct license of `license_texts`, in order."""
    return _SEPARATOR.join(
        dict.fromkeys(name for text in license_texts for name in text.split(_SEPARATOR))
    )
