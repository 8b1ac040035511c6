"""A committed turn's signs, whether they were recognized or typed."""

from collections.abc import Sequence
from typing import NamedTuple

from signavox.dialogue.words import TurnSign, build_turn_signs, build_typed_signs
from signavox.gloss.english.renderer import punctuate_text, render_english
from signavox.lexicon.lexicon import Lexicon
from signavox.lexicon.sentence import Sentence
from signavox.protocol.messages import TurnUnderstood
from signavox.protocol.recognized_turn import build_recognized_turn
from signavox.recognition.turn_recognizer import Recognition
from signavox.responders.router import ResponseRouter


class UserTurn(NamedTuple):
    signs: list[TurnSign]
    message: TurnUnderstood


def convert_recognition(recognition: Recognition, lexicon: Lexicon) -> UserTurn:
    message = TurnUnderstood(**dict(build_recognized_turn(recognition, lexicon)))
    hypotheses = [sign.hypotheses for sign in recognition.signs]
    return UserTurn(
        build_turn_signs(message.to_sentence(), hypotheses, recognition.held_indices), message
    )


class RecognitionConverter:
    """Keeps its last result, since a commit often repeats what was planned during the turn."""

    def __init__(self, lexicon: Lexicon, router: ResponseRouter) -> None:
        self._lexicon, self._answers = lexicon, router.answers
        self._last_result: tuple[Recognition, UserTurn] | None = None

    def convert_recognition(self, recognition: Recognition) -> UserTurn:
        """The caller may set the message's fields."""
        if self._last_result is None or self._last_result[0] != recognition:
            answers = self._answers
            biased = answers.index.bias_recognition(recognition) if answers else recognition
            self._last_result = recognition, convert_recognition(biased, self._lexicon)
        signs, message = self._last_result[1]
        return UserTurn(signs, message.model_copy())


def convert_typed_turn(
    sentences: Sequence[Sentence], text: str | None, lexicon: Lexicon
) -> UserTurn:
    """`text` is the English that `sentences` were translated from, if any."""
    joined = Sentence.from_marked_glosses([
        pair for s in sentences for pair in zip(s.glosses, s.get_markers_by_gloss(), strict=True)
    ])  # fmt: skip
    message = TurnUnderstood(
        glosses=list(joined.glosses),
        confidence=1,
        confidences=[1] * len(joined.glosses),
        english=punctuate_text(text or render_english(sentences, lexicon)),
        alternatives=[[] for _ in joined.glosses],
        marks=list(joined.marks),
    )
    return UserTurn(build_typed_signs(sentences), message)
