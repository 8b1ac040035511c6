"""Sends clips over one reused WebSocket session, with no state carried between them."""

from collections.abc import Iterable

from signavox.client import Client, Conversation, InputEvent
from signavox.protocol.messages import TurnUnderstood
from signavox_training.evaluate.recognition.clips import LandmarkClip


def prepare_session(conversation: Conversation, clip: LandmarkClip) -> None:
    conversation.reset()
    conversation.update(input="landmarks", fps=clip.fps, aspect=clip.aspect)


def recognize_clips(client: Client, clips: Iterable[LandmarkClip]) -> list[TurnUnderstood]:
    """Send and commit each of `clips` as one turn."""
    results = []
    with client.converse(reply="manual") as conversation:
        for clip in clips:
            prepare_session(conversation, clip)
            conversation.send(clip.landmarks)
            results.append(conversation.commit())
    return results


def collect_input_events(conversation: Conversation, clip: LandmarkClip) -> list[InputEvent]:
    """Send `clip` with no commit, and return the events that it causes."""
    prepare_session(conversation, clip)
    conversation.poll_events()
    conversation.send(clip.landmarks)
    # The acknowledgment follows every event of the earlier frames.
    conversation.update()
    return conversation.poll_events()
