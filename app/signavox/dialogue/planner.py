"""Plans the reply to a turn: which of its parts to answer, what to copy, and when to ask."""

from collections.abc import Sequence
from itertools import chain

from signavox.dialogue.confirmation import read_confirmation
from signavox.dialogue.decoder import PlanDecoder
from signavox.dialogue.matching import PartMatch, PartMatcher
from signavox.dialogue.prompt_index import PromptIndex
from signavox.dialogue.replies import FilledReply, fill_template, join_replies, select_template
from signavox.dialogue.script import (
    FALLBACK_EXCHANGE_NAME,
    FALLBACK_ID,
    SLOT_KINDS,
    SLOW_REPEAT_PLACEHOLDER,
    DialogueScript,
    ReplyTemplate,
)
from signavox.dialogue.state import DialogueState, PendingConfirmation, ReplyPlan
from signavox.dialogue.turn_cache import TurnCache
from signavox.dialogue.words import TurnSign
from signavox.lexicon.glosses import QUESTION_WORDS, get_citation_form
from signavox.lexicon.lexicon import Lexicon
from signavox.models.bundle import PROMPT_INDEX_FILE, SCRIPT_FILE, Bundle, DialogueMetadata
from signavox.models.signavox.plan_tokens import HISTORY_LENGTH

type PlannedTurn = tuple[ReplyPlan, DialogueState]

_CONFIRMATION = ReplyTemplate(reply="yes_no[IX-2p MEAN {thing}]", english="Do you mean {thing}?")
# Each "slower" multiplies the speed by this, down to the minimum.
_SLOWER_FACTOR, _MIN_SPEED = 0.7, 0.49
# A second reply is one more chance to be wrong, so it needs more evidence than the first.
_MIN_SECOND_PROBABILITY = 0.75


class ReplyPlanner:
    """Thread-safe. A plan depends only on the turn and the state."""

    def __init__(self, bundle: Bundle, metadata: DialogueMetadata, lexicon: Lexicon) -> None:
        self._script = DialogueScript.model_validate_json(
            bundle.verify_file(SCRIPT_FILE).read_bytes()
        )
        self._decoder, self._lexicon = PlanDecoder(bundle, metadata), lexicon
        prompts = PromptIndex.from_file(bundle.verify_file(PROMPT_INDEX_FILE))
        self._matcher = PartMatcher(self._script, self._decoder, prompts, metadata.min_probability)

    def plan_reply(
        self, signs: Sequence[TurnSign], state: DialogueState, cache: TurnCache | None = None
    ) -> PlannedTurn:
        """Return the reply to `signs`, and the state after it. `cache` affects only the time."""
        cache = cache or TurnCache()
        if state.pending and (is_confirmed := read_confirmation(signs)) is not None:
            signs = state.pending.signs if is_confirmed else []
        parts = self._decoder.split_turn(signs, cache)
        matches = self._match_parts(parts, state, cache)
        if urgent := [match for match in matches if match.exchange.emergency]:
            selected = [
                max(
                    urgent,
                    key=lambda m: (not m.is_uncertain, m.doubtful_index is None, m.probability),
                )
            ]
        else:
            selected = _select_matches(matches)
        if not selected:
            return self._plan_fallback(state)
        for match in selected:
            if match.doubtful_index is not None:
                return self._plan_confirmation(parts, match, match.doubtful_index, state)
        if _is_repeat(selected[0]):
            return self._plan_repeat(selected[0].exchange.replies[0], state)
        return self._plan_exchanges(selected, _remember_values(matches, state))

    def _match_parts(
        self, parts: list[list[TurnSign]], state: DialogueState, cache: TurnCache
    ) -> list[PartMatch]:
        """A part can follow up the last reply, or the part before it."""
        matches, reply_context = [], state.context
        for part in parts:
            if match := self._matcher.match_part(part, state, cache):
                matches.append(match)
            if match and not match.is_uncertain:
                name = match.exchange.name
                # The reply's question is answered only once.
                reply_context = () if match.exchange.after else reply_context
                updates = {"history": (*state.history, name), "context": (*reply_context, name)}
                state = state.model_copy(update=updates)
        return matches

    def _plan_exchanges(self, matches: list[PartMatch], state: DialogueState) -> PlannedTurn:
        replies: list[FilledReply] = []
        reply_counts, names, context = dict(state.reply_counts), [], state.context
        for match in matches:
            exchange = match.exchange
            values = state.get_remembered_values(exchange.slots) | match.values
            reply_count = reply_counts.get(exchange.name, 0)
            if match.is_uncertain:
                template = self._select_uncertain_template(match)
            else:
                template = select_template(exchange, reply_count, values)
            if template:
                replies[:] = map(FilledReply.drop_last_question, replies)
                replies.append(fill_template(template, values, self._lexicon))
            if template and not match.is_uncertain:
                reply_counts[exchange.name] = reply_count + 1
                names.append(exchange.name)
                context = () if template in exchange.replies[1:] else (exchange.name,)
        if not replies:
            return self._plan_fallback(state)
        evidence = {
            "probability": min(match.probability for match in matches),
            "is_emergency": matches[0].exchange.emergency and not matches[0].is_uncertain,
            "may_be_emergency": matches[0].exchange.emergency,
        }
        plan = join_replies(replies, bool(names), names[-1] if names else None)
        plan = plan.model_copy(update=evidence)
        history = (*state.history, *names)[-HISTORY_LENGTH:]
        updates = {"history": history, "context": context, "reply_counts": reply_counts}
        return plan, state.record_reply(plan).model_copy(update=updates)

    def _select_uncertain_template(self, match: PartMatch) -> ReplyTemplate | None:
        if (replies := self._script.uncertain) is None:
            return None
        if match.exchange.emergency:
            return replies.emergency
        return replies.question if _is_question(match.signs) else replies.statement

    def _plan_fallback(self, state: DialogueState) -> PlannedTurn:
        """The context remains, since the signer will repeat the same answer."""
        template = self._script.exchanges[FALLBACK_ID].replies[0]
        plan = join_replies([fill_template(template, {}, self._lexicon)], understood=False)
        context = tuple(dict.fromkeys((FALLBACK_EXCHANGE_NAME, *state.context)))
        return plan, state.record_reply(plan).model_copy(update={"context": context})

    def _plan_repeat(self, template: ReplyTemplate, state: DialogueState) -> PlannedTurn:
        if (plan := state.last_reply) is None:
            return self._plan_fallback(state)
        if template.reply == SLOW_REPEAT_PLACEHOLDER:
            plan = plan.model_copy(update={"speed": max(plan.speed * _SLOWER_FACTOR, _MIN_SPEED)})
        # A pending question is still open after it is repeated.
        state = state.model_copy(update={"last_reply": plan})
        return plan.model_copy(update={"probability": 1.0}), state

    def _plan_confirmation(
        self, parts: list[list[TurnSign]], match: PartMatch, index: int, state: DialogueState
    ) -> PlannedTurn:
        doubtful = match.signs[index]
        signs = tuple(
            sign.replace_gloss(sign.gloss) if sign is doubtful else sign for sign in chain(*parts)
        )
        reply = fill_template(_CONFIRMATION, {"thing": (doubtful.gloss,)}, self._lexicon)
        plan = join_replies([reply], understood=False)
        return plan, state.record_reply(plan).model_copy(
            update={"pending": PendingConfirmation(signs=signs)}
        )


def _select_matches(matches: list[PartMatch]) -> list[PartMatch]:
    """Return up to two matches in the turn's order: its main part, and the best other one."""
    if repeats := [match for match in matches if _is_repeat(match)]:
        return [max(repeats, key=lambda m: m.exchange.replies[0].reply == SLOW_REPEAT_PLACEHOLDER)]
    if not matches:
        return []
    questions = [match for match in matches if _is_question(match.signs)]
    main = questions[-1] if questions else max(matches, key=_weigh_match)
    others = [
        match
        for match in matches
        if match.exchange is not main.exchange
        and match.probability >= _MIN_SECOND_PROBABILITY
        and match.doubtful_index is None
        and not match.is_uncertain
    ]
    if main.is_uncertain and others and not questions:
        return [max(others, key=_weigh_match)]
    second = max(others, key=_weigh_match, default=None)
    return [match for match in matches if match is main or match is second]


def _is_repeat(match: PartMatch) -> bool:
    return match.exchange.replies[0].is_repeat and not match.is_uncertain


def _weigh_match(match: PartMatch) -> float:
    """A part of one or two signs is usually only an opener."""
    return match.probability * min(len(match.signs), 4)


def _is_question(signs: Sequence[TurnSign]) -> bool:
    has_question_word = get_citation_form(signs[-1].gloss) in QUESTION_WORDS
    return has_question_word or signs[0].gloss == "IX-2p" or any(s.is_question for s in signs)


def _remember_values(matches: list[PartMatch], state: DialogueState) -> DialogueState:
    memory = dict(state.memory)
    for match in matches:
        key, value = match.exchange.remember, next(iter(match.values.values()), None)
        if value and match.doubtful_index is None and not match.is_uncertain:
            memory |= {kind: match.values[kind] for kind in match.values.keys() & SLOT_KINDS}
            memory |= {key: value} if key else {}
    return state.model_copy(update={"memory": memory})
