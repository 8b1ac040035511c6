"""Timeline of signs that starts and ends in the rest pose, with minimum-jerk transitions."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from signavox.motion.frame import Frames
from signavox.motion.interpolation import concatenate_with_transitions
from signavox.motion.rest import rest_frame


@dataclass(frozen=True)
class Timeline:
    frames: Frames
    starts: NDArray[np.intp]  # first frame of each stroke
    ends: NDArray[np.intp]  # exclusive end of each stroke
    hold_ends: NDArray[np.intp]  # exclusive end of the hold after each stroke

    def get_transition_edges(self) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
        """Return the frame index before and the frame index after each of the K + 1 transitions."""
        return np.append(0, self.hold_ends - 1), np.append(self.starts, len(self.frames) - 1)

    def compute_pinned_mask(self) -> NDArray[np.bool_]:
        """Return a mask of the frames outside the transitions."""
        is_pinned = np.zeros(len(self.frames), bool)
        is_pinned[0] = is_pinned[-1] = True
        for start, hold_end in zip(self.starts.tolist(), self.hold_ends.tolist(), strict=True):
            is_pinned[start:hold_end] = True
        return is_pinned


def append_hold(frames: Frames, hold_frames: int) -> Frames:
    if not hold_frames:
        return frames
    return np.concatenate([frames, frames[-1:].repeat(hold_frames, axis=0)])


def build_timeline(
    strokes: Sequence[Frames], transition_lengths: Sequence[int], hold_lengths: Sequence[int]
) -> Timeline:
    """Concatenate K `strokes`. The K + 1 `transition_lengths` include those from and to rest."""
    rest = rest_frame()[None]
    segments = [rest, *map(append_hold, strokes, hold_lengths, strict=True), rest]
    frames, starts = concatenate_with_transitions(segments, transition_lengths)
    ends = starts[1:-1] + np.fromiter(map(len, strokes), np.intp)
    return Timeline(frames, starts[1:-1], ends, ends + np.array(hold_lengths, np.intp))
