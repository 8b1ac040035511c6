"""Decides who answers a turn: an answers file first, then the conversation model or the LLM."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

from signavox.dialogue.planner import ReplyPlanner
from signavox.dialogue.state import DialogueState, ReplyPlan
from signavox.dialogue.turn_cache import TurnCache
from signavox.dialogue.words import TurnSign
from signavox.responders.answers import MIN_CERTAIN_SCORE, AnswerResponder
from signavox.responders.llm import LLMResponder

# An uncertain answer yields to a possible emergency, and to a turn that the model is this sure of.
_MIN_SURE_PROBABILITY = 0.9
# Only an answer with this score, which the operator wrote for such a turn, overrides an emergency.
_MIN_EMERGENCY_SCORE = 0.85


class Route(NamedTuple):
    source: Literal["model", "answers", "llm"]
    plan: ReplyPlan | None  # None for the LLM, and for a model without planning
    state: DialogueState  # after the reply


@dataclass(frozen=True)
class ResponseRouter:
    """Thread-safe."""

    planner: ReplyPlanner | None = None
    answers: AnswerResponder | None = None
    llm: LLMResponder | None = None

    def route_turn(
        self, signs: Sequence[TurnSign], state: DialogueState, cache: TurnCache | None = None
    ) -> Route:
        match = self.answers.answer_turn(signs, state) if self.answers else None
        if match and match.score >= _MIN_EMERGENCY_SCORE:
            return Route("answers", match.plan, match.state)
        plan, model_state = (
            self.planner.plan_reply(signs, state, cache) if self.planner else (None, state)
        )
        is_emergency = plan is not None and plan.is_emergency
        has_priority = plan and (plan.probability >= _MIN_SURE_PROBABILITY or plan.may_be_emergency)
        if match and not is_emergency and (match.score >= MIN_CERTAIN_SCORE or not has_priority):
            return Route("answers", match.plan, match.state)
        if self.llm and not is_emergency and (signs or plan is None):
            return Route("llm", None, state.record_reply(None).model_copy(update={"context": ()}))
        return Route("model", plan, model_state if plan else state.record_reply(None))
