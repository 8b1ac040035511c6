"""Non-manual markers, which are grammatical in ASL, as face weights and head rotations."""

from collections.abc import Mapping, Sequence, Set

import numpy as np
from numpy.typing import NDArray

from signavox.lexicon.gaze import GAZE_SHAPE_PREFIX
from signavox.lexicon.sentence import NonManualMarker
from signavox.lexicon.sign import make_symmetric_weights
from signavox.models.signavox.gloss_sequence import compute_headshake
from signavox.motion.clip import FaceTrack
from signavox.motion.frame import Frames
from signavox.motion.head import rotate_head
from signavox.motion.interpolation import smooth_track

_RAISED_BROWS = {"browInnerUp": 0.9} | make_symmetric_weights(browOuterUp=0.9)
# In priority order: a topic keeps its raised brows inside a wh-question.
_BROW_WEIGHTS = {
    NonManualMarker.TOPIC: _RAISED_BROWS,
    NonManualMarker.CONDITION: _RAISED_BROWS,
    NonManualMarker.WH: make_symmetric_weights(browDown=0.9, eyeSquint=0.3),
    NonManualMarker.YES_NO: _RAISED_BROWS | make_symmetric_weights(eyeWide=0.4),
    NonManualMarker.NEGATION: make_symmetric_weights(browDown=0.4),
}
_FROWN_WEIGHTS = make_symmetric_weights(mouthFrown=0.5)

# Head pitch for each `NonManualMarker`. Positive values lower the chin.
_PITCH_RADIANS = np.array([0.12, 0.07, 0.0, -0.07, -0.07])
_HEADSHAKE_RADIANS = 0.2


def compute_face_weights(
    marks: Set[NonManualMarker], lexical_face: Mapping[str, float]
) -> dict[str, float]:
    """Return a sign's ARKit weights. `marks` override the brows and smile of `lexical_face`."""
    face = dict(lexical_face)
    if not marks:
        return face
    if brows := next((weights for mark, weights in _BROW_WEIGHTS.items() if mark in marks), None):
        face = {name: face[name] for name in face if not name.startswith("brow")} | brows
    if NonManualMarker.NEGATION in marks:
        face = {name: face[name] for name in face if "Smile" not in name} | _FROWN_WEIGHTS
    if NonManualMarker.YES_NO in marks or NonManualMarker.WH in marks:
        # Eye contact is part of a question's marker.
        face = {name: face[name] for name in face if not name.startswith(GAZE_SHAPE_PREFIX)}
    return face


def build_face_track(
    faces: Sequence[Mapping[str, float]], sign_indices: NDArray[np.intp]
) -> FaceTrack:
    """Return smoothed per-frame weights. `sign_indices` [T] indexes `faces`; -1 is neutral."""
    names = sorted({name for face in faces for name in face})
    table = np.array([[face.get(name, 0) for name in names] for face in (*faces, {})], np.float32)
    tracks = smooth_track(table[sign_indices]).T.astype(np.float32, order="C")
    return dict(zip(names, tracks, strict=True))


def apply_head_movement(frames: Frames, marks: NDArray[np.bool_]) -> None:
    """Add the head pitch and headshake of `marks` [T, 5] to `frames`, in place."""
    if not marks.any():
        return
    marker_weights = smooth_track(marks.astype(np.float32))
    negation = marker_weights[:, list(NonManualMarker).index(NonManualMarker.NEGATION)]
    yaw = negation * (_HEADSHAKE_RADIANS * compute_headshake(len(frames)))
    rotation = np.stack([marker_weights @ _PITCH_RADIANS, yaw, np.zeros(len(frames))], axis=1)
    rotate_head(frames, rotation)
