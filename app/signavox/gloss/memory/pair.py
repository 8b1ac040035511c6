"""The translation pair, and the normalized key under which English text is matched."""

import re
from dataclasses import dataclass

from signavox.lexicon.glosses import normalize_unicode
from signavox.lexicon.sentence import Sentence, parse_glosses

EMOJI_PATTERN = re.compile("[\u2600-\u27bf\u2b00-\u2bff\U0001f000-\U0001faff]+")
PLACEHOLDER_PATTERN = re.compile(r"\{(\w+)\}")
_SPLIT_CONTRACTION = re.compile(r" ?' ?(?=(?:t|s|m|d|re|ve|ll)\b)")
_TOKEN = re.compile(r"""(?<!\w)\.?[0-9]+(?:[.,:/][0-9]+)*|\w+(?:'\w+)*|[.!?][.!?\s]*|[^\s"']""")


@dataclass(frozen=True, slots=True)
class TranslationPair:
    english: str
    # With inline markers. Stored as a string, which is a tenth the size of parsed sentences.
    gloss: str

    @property
    def sentences(self) -> list[Sentence]:
        return parse_glosses(self.gloss)

    @property
    def glosses(self) -> list[str]:
        return [gloss for sentence in self.sentences for gloss in sentence.glosses]


def make_match_key(english: str) -> str:
    """Normalize case, accents, quotes, emoji and spacing, and end each sentence with . or ?

    Commas are preserved: "No, coffee please" differs from "No coffee please".
    """
    text = " ".join(EMOJI_PATTERN.sub(" ", normalize_unicode(english)).casefold().split())
    tokens = [
        ("?" if "?" in token else ".") if token[0] in ".!?" and not token[-1].isdigit() else token
        for token in _TOKEN.findall(_SPLIT_CONTRACTION.sub("'", text))
    ]
    return " ".join(tokens if not tokens or tokens[-1] in (".", "?") else [*tokens, "."])
