"""A motion clip: frames, frame rate, sign spans and facial blendshape weights."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from signavox.motion.frame import FPS, Frames
from signavox.motion.interpolation import compute_frame_times, resample_frames
from signavox.motion.mirror import mirror_frames

SignSource = Literal["lexicon", "number", "fingerspelled"]
# ARKit blendshape name to per-frame weights. An absent blendshape has weight zero.
type FaceTrack = Mapping[str, NDArray[np.float32]]


@dataclass(frozen=True)
class SignSpan:
    """The frame range of a sign in a clip; `end` is exclusive."""

    gloss: str
    start: int
    end: int
    source: SignSource


@dataclass(frozen=True)
class Clip:
    frames: Frames
    fps: float = FPS
    signs: tuple[SignSpan, ...] = ()
    face: FaceTrack = field(default_factory=dict)

    @property
    def duration_seconds(self) -> float:
        return len(self.frames) / self.fps

    def resample_to_fps(self, fps: float) -> Clip:
        """Resample frames, spans and face weights to `fps`. Every span keeps at least one frame."""
        if fps == self.fps:
            return self
        times = compute_frame_times(len(self.frames), self.fps, fps)
        indices = np.arange(len(self.frames))
        signs = []
        for sign in self.signs:
            start, end = (math.ceil(i * fps / self.fps - 1e-9) for i in (sign.start, sign.end))
            start = min(start, len(times) - 1)
            signs.append(replace(sign, start=start, end=max(end, start + 1)))
        face = {
            name: np.interp(times, indices, weights).astype(np.float32)
            for name, weights in self.face.items()
        }
        return Clip(resample_frames(self.frames, self.fps, fps), fps, tuple(signs), face)

    def mirror_sides(self) -> Clip:
        """Return the clip with the opposite hand dominant."""
        face = {mirror_blendshape_name(name): weights for name, weights in self.face.items()}
        return replace(self, frames=mirror_frames(self.frames), face=face)


def mirror_blendshape_name(name: str) -> str:
    """Swap the Left or Right suffix of the ARKit blendshape `name`, if it has one."""
    if name.endswith("Left"):
        return name.removesuffix("Left") + "Right"
    if name.endswith("Right"):
        return name.removesuffix("Right") + "Left"
    return name
