"""Runs written conversations through the WebSocket, and returns transcripts for labelling."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from enum import StrEnum
from random import Random
from typing import Any

from signavox.client import Client, Conversation, Reply
from signavox.lexicon.glosses import get_citation_form, split_loci
from signavox.lexicon.sentence import parse_glosses
from signavox.motion.skeleton import Side
from signavox_training.evaluate.recognition import geometry
from signavox_training.evaluate.recognition.clips import LandmarkClip
from signavox_training.evaluate.recognition.joining import join_clips
from signavox_training.evaluate.recognition.strokes import find_stroke

TURN_SEPARATOR = "|"


class TurnInput(StrEnum):
    MOTION = "motion"  # English, composed and sent as frames
    TEXT = "text"  # English, typed
    CLIPS = "clips"  # glosses, sent as joined recordings


class ConversationRunner:
    def __init__(
        self, client: Client, turn_input: TurnInput, clips: Sequence[LandmarkClip]
    ) -> None:
        self._client, self._turn_input = client, turn_input
        self._clips_by_gloss = defaultdict(list)
        for clip in clips:
            self._clips_by_gloss[clip.label].append(clip)

    def run_conversation(self, line: str) -> Iterator[dict[str, Any]]:
        """Yield a record for each turn of `line`, until a turn has a sign without a recording."""
        with self._client.converse(lead_seconds=3600, seed=0) as conversation:
            for turn in filter(None, map(str.strip, line.split(TURN_SEPARATOR))):
                if (reply := self._send_turn(conversation, turn)) is None:
                    return
                yield _describe_reply(turn, reply)

    def run_recording(self, clip: LandmarkClip) -> dict[str, Any]:
        """Return the record of a conversation whose only turn is `clip`."""
        with self._client.converse(lead_seconds=3600, seed=0) as conversation:
            return _describe_reply(clip.label, _send_clip(conversation, clip))

    def _send_turn(self, conversation: Conversation, turn: str) -> Reply | None:
        if self._turn_input is TurnInput.TEXT:
            return conversation.ask(text=turn)
        if self._turn_input is TurnInput.MOTION:
            return conversation.ask(self._client.compose(turn).frames)
        glosses = [
            get_citation_form(split_loci(g)[0]) for s in parse_glosses(turn) for g in s.glosses
        ]
        if not all(self._clips_by_gloss[gloss] for gloss in glosses):
            return None
        rng = Random(turn)
        clip = join_clips(
            [_make_right_handed(rng.choice(self._clips_by_gloss[g])) for g in glosses]
        )
        return _send_clip(conversation, clip)


def _send_clip(conversation: Conversation, clip: LandmarkClip) -> Reply:
    conversation.update(input="landmarks", fps=clip.fps, aspect=clip.aspect)
    return conversation.ask(clip.landmarks)


def _describe_reply(turn: str, reply: Reply) -> dict[str, Any]:
    reply.clip()
    assert reply.understood is not None
    assert reply.done is not None
    record = {"turn": turn, "recognized": " ".join(reply.understood.glosses)}
    record |= {"answer": reply.answer} if reply.answer else {}
    return record | reply.done.model_dump(include={"english", "understood", "status"})


def _make_right_handed(clip: LandmarkClip) -> LandmarkClip:
    return geometry.mirror_clip(clip) if find_stroke(clip).dominant_side == Side.LEFT else clip
