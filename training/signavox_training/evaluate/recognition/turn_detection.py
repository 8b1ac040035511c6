"""Measures `hands_down` turn detection on real signs, and on movements that are no sign."""

from collections.abc import Iterable, Sequence

import numpy as np

from signavox.client import Client
from signavox.protocol.messages import TurnPartial, TurnUnderstood
from signavox_training.evaluate.recognition import joining, non_signs
from signavox_training.evaluate.recognition.clips import LandmarkClip, sample_items
from signavox_training.evaluate.recognition.connection import collect_input_events
from signavox_training.evaluate.recognition.strokes import find_stroke
from signavox_training.evaluate.responses.scripted import ResponseMetrics, compute_success_rate

_GAP_SECONDS = 1
_MAX_CLIPS_PER_MOVEMENT = 30


def compute_turn_metrics(client: Client, clips: Sequence[LandmarkClip]) -> ResponseMetrics:
    """Every input ends in 3 s of rest. A turn is a `turn.understood`, whatever its glosses."""
    rng = np.random.default_rng(0)
    one_handed_clips = [clip for clip in clips if find_stroke(clip).is_one_handed]
    pairs = joining.group_into_turns(clips, 2)
    scenarios: dict[str, Iterable[LandmarkClip]] = {
        "one sign": (non_signs.append_rest(clip, rng) for clip in clips)
    }
    for name, height in non_signs.IDLE_HEIGHTS.items():
        scenarios[f"idle hand at {name} height"] = [
            non_signs.add_idle_hand(clip, height, rng) for clip in one_handed_clips
        ]
    scenarios[f"two signs with a {_GAP_SECONDS} s hesitation"] = (
        non_signs.append_rest(joining.join_clips(pair, hold_seconds=_GAP_SECONDS), rng)
        for pair in pairs
    )
    scenarios[f"two signs with {_GAP_SECONDS} s of lost tracking"] = (
        non_signs.append_rest(joining.join_clips(pair, dropout_seconds=_GAP_SECONDS), rng)
        for pair in pairs
    )
    metrics: ResponseMetrics = {}
    with client.converse(reply="manual", turn_detection="hands_down") as conversation:

        def has_one_turn(clip: LandmarkClip) -> bool:
            events = collect_input_events(conversation, clip)
            return sum(isinstance(event, TurnUnderstood) for event in events) == 1

        def has_no_gloss(clip: LandmarkClip) -> bool:
            """A gloss in `turn.partial` counts, since it can cancel a response."""
            events = collect_input_events(conversation, clip)
            return not any(e.glosses for e in events if isinstance(e, TurnPartial | TurnUnderstood))

        for name, scenario_clips in scenarios.items():
            outcomes = list(map(has_one_turn, scenario_clips))
            metrics |= compute_success_rate(f"exactly one turn, {name}", outcomes)
        for movement in non_signs.Movement:
            outcomes = [
                has_no_gloss(non_signs.synthesize_movement(clip, movement, rng))
                for clip in sample_items(clips, _MAX_CLIPS_PER_MOVEMENT)
            ]
            metrics |= compute_success_rate(f"no gloss, {movement}", outcomes)
    return metrics
