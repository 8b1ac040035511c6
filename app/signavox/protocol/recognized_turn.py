"""Conversion of a recognizer's result to the `RecognizedTurn` that clients receive."""

from statistics import fmean

from signavox.gloss.english.renderer import render_english
from signavox.lexicon.lexicon import Lexicon
from signavox.lexicon.sentence import Sentence
from signavox.protocol.messages import GlossAlternative, RecognizedTurn
from signavox.recognition.decoding import RecognizedSign
from signavox.recognition.turn_recognizer import Recognition

_MIN_ALTERNATIVE_CONFIDENCE = 0.01
_CONFIDENCE_DECIMALS = 3


def build_recognized_turn(recognition: Recognition, lexicon: Lexicon) -> RecognizedTurn:
    signs, marks = recognition.signs, recognition.marks
    glosses, confidences = [sign.gloss for sign in signs], [sign.confidence for sign in signs]
    sentence = Sentence(glosses=tuple(glosses), marks=tuple(marks))
    return RecognizedTurn(
        glosses=glosses,
        confidence=round(fmean(confidences or [0]), _CONFIDENCE_DECIMALS),
        confidences=[round(confidence, _CONFIDENCE_DECIMALS) for confidence in confidences],
        english=render_english([sentence], lexicon),
        alternatives=[_list_alternatives(sign) for sign in signs],
        marks=marks,
    )


def _list_alternatives(sign: RecognizedSign) -> list[GlossAlternative]:
    return [
        GlossAlternative(gloss=gloss, confidence=round(confidence, _CONFIDENCE_DECIMALS))
        for gloss, confidence in sign.hypotheses[1:]
        if confidence >= _MIN_ALTERNATIVE_CONFIDENCE
    ]
