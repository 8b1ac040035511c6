"""A turn's signs, and their English words, which the pretrained text encoder reads."""

from collections.abc import Container, Iterable, Sequence
from functools import lru_cache
from typing import NamedTuple

from signavox.lexicon.glosses import extract_fingerspelled_word, get_citation_form, split_loci
from signavox.lexicon.negation import find_negated_indices
from signavox.lexicon.numerals import is_numeral
from signavox.lexicon.sentence import NonManualMarker, Sentence
from signavox.models.sequence import Hypothesis, TurnSigns

_QUESTION_MARKERS = frozenset({NonManualMarker.YES_NO, NonManualMarker.WH})
_PRONOUN_WORDS = {
    "IX-1p": "i", "IX-2p": "you", "IX-3p": "he", "IX-loc": "there",
    "IX-1p-pl": "we", "IX-2p-pl": "you", "IX-3p-pl": "they",
    "POSS-1p": "my", "POSS-2p": "your", "POSS-3p": "his",
    "POSS-1p-pl": "our", "POSS-2p-pl": "your", "POSS-3p-pl": "their",
    "SELF-1p": "myself", "SELF-2p": "yourself", "SELF-3p": "himself",
}  # fmt: skip


class TurnSign(NamedTuple):
    hypotheses: tuple[Hypothesis, ...]  # most probable first
    is_question: bool = False  # it has a question's non-manual marker
    follows_pause: bool = False
    # On the first sign of a typed sentence: its English, or "" if glosses were typed.
    sentence_text: str | None = None

    @property
    def gloss(self) -> str:
        return self.hypotheses[0].gloss

    @property
    def confidence(self) -> float:
        return self.hypotheses[0].confidence

    def replace_gloss(self, gloss: str, confidence: float = 1.0) -> TurnSign:
        return self._replace(hypotheses=(Hypothesis(gloss, confidence),))


def build_turn_signs(
    sentence: Sentence, hypotheses: TurnSigns | None = None, held_indices: Container[int] = ()
) -> list[TurnSign]:
    """A headshake alone becomes NOT. Without `hypotheses`, each gloss has confidence 1."""
    hypotheses = hypotheses or [[Hypothesis(gloss, 1.0)] for gloss in sentence.glosses]
    negated_indices, signs = find_negated_indices(sentence), []
    for index, markers in enumerate(sentence.get_markers_by_gloss()):
        sign = TurnSign(tuple(hypotheses[index]), bool(markers & _QUESTION_MARKERS))
        group = [sign.replace_gloss("NOT"), sign] if index in negated_indices else [sign]
        signs += [group[0]._replace(follows_pause=index - 1 in held_indices), *group[1:]]
    return signs


def build_typed_signs(sentences: Iterable[Sentence]) -> list[TurnSign]:
    return [
        sign if index else sign._replace(sentence_text=sentence.text)
        for sentence in sentences
        for index, sign in enumerate(build_turn_signs(sentence))
    ]


@lru_cache(16_384)
def convert_gloss_to_word(gloss: str) -> str:
    """Return lower-case English: `thank you` for THANK-YOU, and `kayak` for fs-KAYAK."""
    if is_numeral(gloss):
        return gloss.lower().replace("-", " ")
    if word := extract_fingerspelled_word(gloss):
        return word.lower()
    gloss = get_citation_form(split_loci(gloss)[0])
    return _PRONOUN_WORDS.get(gloss) or gloss.lower().replace("-", " ")


def is_pronoun(gloss: str) -> bool:
    return gloss.startswith(("IX-", "POSS-", "SELF-"))


def format_encoder_text(signs: Sequence[TurnSign]) -> str:
    """Typed English is used as it is, since glosses lose its tense and word senses."""
    if signs[0].sentence_text:
        return " ".join(signs[0].sentence_text.split())
    text = " ".join(convert_gloss_to_word(sign.gloss) for sign in signs)
    return f"{text}?" if any(sign.is_question for sign in signs) else text
