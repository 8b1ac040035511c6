"""The frames of the open user turn, as blocks at 25 fps."""

from copy import copy

import numpy as np

from signavox.limits import Limits
from signavox.models.sequence import Role, Turn, TurnSigns, split_into_blocks
from signavox.motion.frame import BLOCK_FRAMES, FPS, FRAME_SIZE, Frames, unwrap_frames
from signavox.motion.interpolation import StreamResampler
from signavox.motion.rest import rest_frame


class TurnBuffer:
    """Resamples the open user turn to `FPS`, appending each complete block to `blocks`."""

    def __init__(self, limits: Limits) -> None:
        self._limits = limits
        self._resampler = StreamResampler(FPS)
        self._partial_block: Frames = np.empty((0, FRAME_SIZE), np.float32)
        self.duration_seconds = 0.0
        self.blocks: list[Frames] = []

    def check_duration(self, additional_seconds: float) -> None:
        seconds = round(self.duration_seconds + additional_seconds, 6)
        self._limits.check_limit("max_turn_seconds", seconds, f"The turn lasts {seconds:.1f} s")

    def append_frames(self, frames: Frames, fps: float) -> None:
        """Raises, leaving the buffer unchanged, if `frames` would exceed `max_turn_seconds`.

        Frames of shape [T, 0] have only a duration. A turn of those is one block of the rest pose.
        """
        self.check_duration(len(frames) / fps)
        self.duration_seconds += len(frames) / fps
        if not frames.size:
            if len(frames) and not self.blocks:
                self._append_resampled(np.tile(rest_frame(), (BLOCK_FRAMES, 1)))
            return
        if fps != self._resampler.fps:
            self._append_resampled(self._resampler.flush_frames())
            self._resampler = StreamResampler(fps)
        self._append_resampled(self._resampler.push_frames(frames))

    def build_turn(self, signs: TurnSigns | None) -> Turn:
        """Return the turn so far. The buffer is unchanged, in case the commit is rejected."""
        snapshot = copy(self)
        snapshot.blocks = list(self.blocks)
        snapshot._append_resampled(copy(self._resampler).flush_frames())
        padded_block = split_into_blocks(snapshot._partial_block).reshape(-1, FRAME_SIZE)
        snapshot._append_resampled(padded_block[len(snapshot._partial_block) :])
        return Turn(Role.USER, np.stack(snapshot.blocks), signs=signs)

    def _append_resampled(self, frames: Frames) -> None:
        frames = np.concatenate([self._partial_block, frames])
        end = len(frames) // BLOCK_FRAMES * BLOCK_FRAMES
        self._partial_block = frames[end:]
        if end:
            previous_frame = self.blocks[-1][-1] if self.blocks else None
            self.blocks += list(split_into_blocks(unwrap_frames(frames[:end], previous_frame)))
