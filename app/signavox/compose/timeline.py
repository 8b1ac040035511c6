"""Rule-based transition and hold lengths for the `interpolate` transition method."""

from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import NDArray

from signavox.lexicon.displacements import compute_displacements, compute_transition_lengths
from signavox.lexicon.sign import Sign
from signavox.motion.frame import Frames
from signavox.motion.interpolation import blend_frames
from signavox.motion.rest import rest_frame
from signavox.motion.timeline import Timeline, build_timeline

# The last pose is held in a pause, and after a fingerspelled word or a number.
_PAUSE_HOLD_FRAMES, _WORD_HOLD_FRAMES = 6, 2
# Below this displacement two signs would merge, so a pose blended toward rest separates them.
_MIN_DISPLACEMENT_METERS, _SEPARATOR_REST_WEIGHT = 0.005, np.array(0.12)


def find_repeated_positions(signs: Sequence[Sign]) -> NDArray[np.bool_]:
    """Return a [K - 1] mask of the signs whose successor starts at their end position."""
    return compute_displacements(signs)[1:-1] < _MIN_DISPLACEMENT_METERS


def get_hold_frames(sign: Sign, has_pause: bool) -> int:
    if has_pause:
        return _PAUSE_HOLD_FRAMES
    return 0 if sign.source == "lexicon" else _WORD_HOLD_FRAMES


def compose_with_interpolation(
    signs: Sequence[Sign],
    has_pause: Sequence[bool],
    get_min_transition_frames: Callable[[Sequence[Frames]], NDArray[np.intp]] | None = None,
) -> Timeline:
    """Join `signs`. `get_min_transition_frames` maps segments to minimum transition lengths."""
    rest = rest_frame()[None]
    displacements = compute_displacements(signs)
    strokes, hold_lengths, indices = [], [], []
    needs_separator = np.append(displacements[:-1] < _MIN_DISPLACEMENT_METERS, False)
    for sign, is_paused, is_repeat in zip(signs, has_pause, needs_separator, strict=False):
        if is_repeat:
            strokes.append(blend_frames(sign.frames[0], rest[0], _SEPARATOR_REST_WEIGHT)[None])
            hold_lengths.append(0)
        indices.append(len(strokes))
        strokes.append(sign.frames)
        hold_lengths.append(get_hold_frames(sign, is_paused))
    transition_lengths = compute_transition_lengths(displacements).repeat(1 + needs_separator)
    if get_min_transition_frames:
        min_lengths = get_min_transition_frames([rest, *strokes, rest])
        transition_lengths = np.maximum(transition_lengths, min_lengths)
    timeline = build_timeline(strokes, transition_lengths.tolist(), hold_lengths)
    starts, ends, hold_ends = timeline.starts, timeline.ends, timeline.hold_ends
    return Timeline(timeline.frames, starts[indices], ends[indices], hold_ends[indices])
