"""A planned reply, and what a conversation carries from one reply to the next."""

from collections.abc import Container
from typing import Literal, NamedTuple, Self

from pydantic import BaseModel

from signavox.dialogue.words import TurnSign

_MAX_TRANSCRIPT_MESSAGES = 24

# The glosses of each slot or memory key.
type SlotValues = dict[str, tuple[str, ...]]


class ReplyPlan(BaseModel, frozen=True):
    glosses: str  # in the inline format
    english: str
    # False if the reply has no answer, or asks the signer to repeat or confirm the turn.
    understood: bool = True
    speed: float = 1.0
    exchange_name: str | None = None  # of the last exchange that it signs
    probability: float = 0.0  # the model's, of its least probable exchange
    is_emergency: bool = False
    may_be_emergency: bool = False  # also true if the match is too uncertain for `is_emergency`

    def scale_speed(self, factor: float) -> Self:
        return self.model_copy(update={"speed": self.speed * factor})


class PendingConfirmation(BaseModel, frozen=True):
    """The turn that the last reply asked about, with the sign in question set to confidence 1."""

    signs: tuple[TurnSign, ...]


class PendingAnswer(BaseModel, frozen=True):
    """An entry of an answers file that the signer may have meant."""

    location: str
    question: str
    values: SlotValues


class TranscriptMessage(NamedTuple):
    role: Literal["user", "assistant"]
    content: str


class DialogueState(BaseModel, frozen=True):
    history: tuple[str, ...] = ()  # the names of the latest exchanges, oldest first
    context: tuple[str, ...] = ()  # the exchanges whose follow-ups apply
    # How often each exchange has replied, which selects the next of its replies.
    reply_counts: dict[str, int] = {}
    memory: SlotValues = {}
    last_reply: ReplyPlan | None = None
    pending: PendingConfirmation | None = None
    pending_answers: tuple[PendingAnswer, ...] = ()  # the last reply asked about the first
    transcript: tuple[TranscriptMessage, ...] = ()  # kept only for an LLM responder

    def get_remembered_values(self, slots: Container[str]) -> SlotValues:
        """An earlier turn's value does not replace one of `slots`, which this turn should have."""
        return {key: value for key, value in self.memory.items() if key not in slots}

    def record_reply(self, plan: ReplyPlan | None) -> Self:
        """Return the state in which `plan` is the reply to repeat, and no question is pending."""
        return self.model_copy(update={"last_reply": plan, "pending": None, "pending_answers": ()})

    def append_message(self, message: TranscriptMessage) -> Self:
        transcript = (*self.transcript, message)[-_MAX_TRANSCRIPT_MESSAGES:]
        return self.model_copy(update={"transcript": transcript})
