"""Blinks, which signers make between signs, and above all at clause boundaries."""

from collections.abc import Mapping, Sequence

import numpy as np

from signavox.motion.clip import FaceTrack

_CLOSURE = np.array([0.5, 1.0, 0.8, 0.4, 0.12], np.float32)
_MIN_INTERVAL_FRAMES = 20
# Without a clause boundary, the next blink is due after an interval in this range.
_INTERVAL_FRAMES = (50, 100)
_EYELID_SHAPES = ("eyeWideLeft", "eyeWideRight", "eyeSquintLeft", "eyeSquintRight")


def schedule_blinks(
    faces: Sequence[Mapping[str, float]],
    boundaries: Sequence[int],
    ends_sentence: Sequence[bool],
    seed: int,
) -> list[int]:
    """Return the `boundaries`, one frame index after each sign, at which a blink starts.

    A blink ends a non-manual marker, so none occurs while the brows of `faces` are held.
    """
    brows = [{name for name in face if name.startswith("brow")} for face in (*faces, {})]
    intervals = np.random.default_rng(seed).integers(*_INTERVAL_FRAMES, len(faces)).tolist()
    starts: list[int] = []
    for index, frame in enumerate(boundaries):
        elapsed_frames = frame - (starts[-1] if starts else 0)
        if ends_sentence[index] or brows[index] != brows[index + 1]:
            is_due = not starts or elapsed_frames >= _MIN_INTERVAL_FRAMES
        else:
            is_due = not brows[index] and elapsed_frames >= intervals[len(starts)]
        if is_due:
            starts.append(frame)
    return starts


def add_blinks(face: FaceTrack, starts: Sequence[int], frame_count: int) -> FaceTrack:
    """Return `face` with a blink at each of `starts` that ends before the last frame."""
    closure = np.zeros(frame_count, np.float32)
    for start in starts:
        if 0 <= start < frame_count - len(_CLOSURE):
            closure[start : start + len(_CLOSURE)] = _CLOSURE
    tracks = {name: face[name] * (1 - closure) for name in _EYELID_SHAPES if name in face}
    for name in ("eyeBlinkLeft", "eyeBlinkRight"):
        tracks[name] = np.maximum(face.get(name, closure), closure)
    return {**face, **tracks}
