"""Answers a turn from the operator's files, or asks which of two close answers is meant."""

import re
from collections.abc import Sequence
from functools import lru_cache
from itertools import pairwise
from string import ascii_lowercase
from typing import NamedTuple

from signavox.dialogue.confirmation import read_confirmation
from signavox.dialogue.replies import fill_template, join_replies, select_template
from signavox.dialogue.script import PLACEHOLDER_PATTERN, ReplyTemplate, find_placeholders
from signavox.dialogue.state import DialogueState, PendingAnswer, ReplyPlan, SlotValues
from signavox.dialogue.words import TurnSign
from signavox.gloss.english.renderer import punctuate_text
from signavox.lexicon.sentence import format_sentences
from signavox.responders.answer_files import Answer
from signavox.responders.answer_index import AnswerIndex, RankedAnswer
from signavox.responders.answer_slots import capture_slots
from signavox.translate import Translator

# Distinguishes an answer's name from the conversation model's exchanges in a `DialogueState`.
_CONTEXT_PREFIX = "answers/"
# Between these scores, an answer is only offered.
_MIN_SCORE, MIN_CERTAIN_SCORE = 0.25, 0.38
# Two answers whose scores differ by less are close.
_MIN_MARGIN = 0.05
# A word of the questions that was recognized with less confidence is confirmed.
_MIN_CONFIDENCE = 0.4
_MAX_PARTS = 6


class AnswerMatch(NamedTuple):
    score: float
    plan: ReplyPlan
    state: DialogueState  # after the reply


class _Candidate(NamedTuple):
    ranked: RankedAnswer
    values: SlotValues  # captured from the turn


class AnswerResponder:
    """Thread-safe."""

    def __init__(self, answers: Sequence[Answer], translator: Translator) -> None:
        self.index, self._translator = AnswerIndex(answers, translator.lexicon), translator
        self._answers_by_location = {answer.location: answer for answer in answers}
        self.gloss_english = lru_cache(4096)(self._gloss_uncached_english)

    def answer_turn(self, signs: Sequence[TurnSign], state: DialogueState) -> AnswerMatch | None:
        if state.pending_answers and (is_confirmed := read_confirmation(signs)) is not None:
            first, *remaining = state.pending_answers
            if is_confirmed:
                return self._plan_answer(first, state, score=1)
            return self._plan_question(remaining, state, score=1) if remaining else None
        context = [
            name.removeprefix(_CONTEXT_PREFIX)
            for name in state.context
            if name.startswith(_CONTEXT_PREFIX)
        ]
        rankings = [
            (part, self._rank_candidates(part, signs, context, state))
            for part in _list_parts(signs)
        ]
        rankings = [(part, ranking) for part, ranking in rankings if ranking]
        if not rankings:
            return None
        part, (best, *others) = max(rankings, key=lambda item: item[1][0].ranked.score)
        score = best.ranked.score
        close = [best, *(c for c in others[:1] if score - c.ranked.score < _MIN_MARGIN)]
        choices = [
            PendingAnswer(
                location=c.ranked.answer.location, question=c.ranked.question, values=c.values
            )
            for c in close
        ]
        confidences = [sign.confidence for sign in part if self.index.is_known_sign(sign)]
        is_doubtful = max(confidences or [min(s.confidence for s in part)]) < _MIN_CONFIDENCE
        if len(choices) > 1 or is_doubtful or score < MIN_CERTAIN_SCORE:
            return self._plan_question(choices, state, score)
        return self._plan_answer(choices[0], state, score)

    def _rank_candidates(
        self,
        part: Sequence[TurnSign],
        signs: Sequence[TurnSign],
        context: list[str],
        state: DialogueState,
    ) -> list[_Candidate]:
        """Return the answers that score well for `part`, and that the whole turn can fill."""
        candidates: list[_Candidate] = []
        glosses = [sign.gloss for sign in signs]
        for ranked in self.index.rank_answers(part, context):
            if ranked.score < _MIN_SCORE or len(candidates) == 2:
                break
            values = capture_slots(ranked.answer, glosses, self.index.vocabulary)
            if self._select_template(ranked.answer, values, state):
                candidates.append(_Candidate(ranked, values))
        return candidates

    def _select_template(
        self, answer: Answer, values: SlotValues, state: DialogueState
    ) -> ReplyTemplate | None:
        exchange = answer.exchange
        values = state.get_remembered_values(exchange.slots) | values
        if english := not exchange.replies[0].reply and exchange.replies[0].english:
            is_filled = find_placeholders(english) <= values.keys()
            return exchange.replies[0] if is_filled else None
        return select_template(exchange, 0, values)

    def _plan_answer(
        self, choice: PendingAnswer, state: DialogueState, score: float
    ) -> AnswerMatch | None:
        # A session can resume on a gateway with other files.
        answer = self._answers_by_location.get(choice.location)
        if (
            answer is None
            or (template := self._select_template(answer, choice.values, state)) is None
        ):
            return None
        if not template.reply and template.english:
            template = ReplyTemplate(
                reply=self.gloss_english(template.english), english=punctuate_text(template.english)
            )
        exchange, memory = answer.exchange, dict(state.memory)
        memory |= {kind: choice.values[kind] for kind in exchange.slots if kind in choice.values}
        if exchange.remember and (
            kind := next((k for k in exchange.slots if k in choice.values), None)
        ):
            memory[exchange.remember] = choice.values[kind]
        reply = fill_template(template, memory | choice.values, self._translator.lexicon)
        plan = join_replies([reply], exchange_name=exchange.name)
        updates = {"context": (_CONTEXT_PREFIX + exchange.name,), "memory": memory}
        return AnswerMatch(score, plan, state.record_reply(plan).model_copy(update=updates))

    def _plan_question(
        self, choices: Sequence[PendingAnswer], state: DialogueState, score: float
    ) -> AnswerMatch:
        question = choices[0].question
        glosses = " ".join(self._translator.gloss_text(question, {}).glosses)
        english = f'Do you mean "{question.rstrip(".?!")}"?'
        plan = ReplyPlan(glosses=f"yes_no[IX-2p MEAN {glosses}]", english=english, understood=False)
        return AnswerMatch(
            score,
            plan,
            state.record_reply(plan).model_copy(update={"pending_answers": tuple(choices)}),
        )

    def _gloss_uncached_english(self, english: str) -> str:
        """Return glosses that keep the placeholders of `english`, by glossing them as names."""
        names = sorted(find_placeholders(english))
        stand_ins = {
            name: f"Zqx{letter}" for name, letter in zip(names, ascii_lowercase, strict=False)
        }
        text = PLACEHOLDER_PATTERN.sub(lambda match: stand_ins[match[1].lower()], english)
        glosses = format_sentences(self._translator.gloss_text(text, {}).sentences)
        for name, stand_in in stand_ins.items():
            glosses = re.sub(f"(?i)(?:fs-)?{stand_in}", f"{{{name}}}", glosses)
        return glosses


def _list_parts(signs: Sequence[TurnSign]) -> list[Sequence[TurnSign]]:
    """Return the whole turn and, if it has several, its last sentences."""
    starts = [
        i for i, s in enumerate(signs) if not i or s.follows_pause or s.sentence_text is not None
    ]
    parts = [signs[start:end] for start, end in pairwise([*starts, len(signs)])]
    if len(parts) < 2:
        return parts
    text = " ".join(sign.sentence_text for sign in signs if sign.sentence_text)
    whole = [signs[0]._replace(sentence_text=text), *signs[1:]]
    # A lone sign beside other sentences is an opener or part of a name.
    return [whole, *(part for part in parts[-_MAX_PARTS:] if len(part) > 1)]
