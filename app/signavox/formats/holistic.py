"""MediaPipe Holistic's landmark names and links, and face landmarks bound to the avatar's mesh.

The face has the 128 contour points that sign-language tools use: outline, lips, eyes and brows.
"""

from functools import cache
from itertools import pairwise

import numpy as np
from scipy.spatial.distance import cdist

from signavox.avatar.mesh import load_avatar_mesh
from signavox.motion.kinematics import GlobalPose
from signavox.motion.rotations import FloatArray
from signavox.motion.skeleton import JOINT_INDEX, REST_JOINTS, Side

type Links = tuple[tuple[int, int], ...]


def _build_links(*paths: tuple[int, ...]) -> Links:
    return tuple(link for path in paths for link in pairwise(path))


_FINGER_NAMES = ("INDEX_FINGER", "MIDDLE_FINGER", "RING_FINGER", "PINKY")
HAND_LANDMARK_NAMES = (
    "WRIST",
    *(f"THUMB_{joint}" for joint in ("CMC", "MCP", "IP", "TIP")),
    *(f"{finger}_{joint}" for finger in _FINGER_NAMES for joint in ("MCP", "PIP", "DIP", "TIP")),
)
HAND_LINKS = _build_links(
    (0, 1, 2, 3, 4),
    (0, 5, 9, 13, 17, 0),
    *(tuple(range(knuckle, knuckle + 4)) for knuckle in (5, 9, 13, 17)),
)

LEG_LANDMARK_NAMES = ("KNEE", "ANKLE", "HEEL", "FOOT_INDEX")
_ARM_NAMES = ("SHOULDER", "ELBOW", "WRIST", "PINKY", "INDEX", "THUMB")
BODY_LANDMARK_NAMES = (
    "NOSE",
    *(f"{side.name}_EYE{part}" for side in Side for part in ("_INNER", "", "_OUTER")),
    *("LEFT_EAR", "RIGHT_EAR", "MOUTH_LEFT", "MOUTH_RIGHT"),
    *(f"{side.name}_{name}" for name in (*_ARM_NAMES, "HIP", *LEG_LANDMARK_NAMES) for side in Side),
)
BODY_LINKS = _build_links(
    (7, 3, 2, 1, 0, 4, 5, 6, 8),
    (9, 10),
    (21, 15, 19, 17, 15, 13, 11, 12, 14, 16, 18, 20, 16, 22),
    (11, 23, 25, 27, 29, 31, 27),
    (12, 24, 26, 28, 30, 32, 28),
    (23, 24),
)

# fmt: off
# Face mesh IDs. In the image, loops run clockwise from the left, and brows run left to right.
_OUTLINE = (
    234, 127, 162, 21, 54, 103, 67, 109, 10, 338, 297, 332, 284, 251, 389, 356, 454, 323,
    361, 288, 397, 365, 379, 378, 400, 377, 152, 148, 176, 149, 150, 136, 172, 58, 132, 93,
)
_OUTER_LIPS = (
    61, 185, 40, 39, 37, 0, 267, 269, 270, 409, 291, 375, 321, 405, 314, 17, 84, 181, 91, 146,
)
_INNER_LIPS = (
    78, 191, 80, 81, 82, 13, 312, 311, 310, 415, 308, 324, 318, 402, 317, 14, 87, 178, 88, 95,
)
_RIGHT_EYE = (33, 246, 161, 160, 159, 158, 157, 173, 133, 155, 154, 153, 145, 144, 163, 7)
_LEFT_EYE = (362, 398, 384, 385, 386, 387, 388, 466, 263, 249, 390, 373, 374, 380, 381, 382)
_RIGHT_BROW = ((70, 63, 105, 66, 107), (46, 53, 52, 65, 55))
_LEFT_BROW = ((336, 296, 334, 293, 300), (285, 295, 282, 283, 276))
# fmt: on
_LOOPS = (_OUTLINE, _OUTER_LIPS, _INNER_LIPS, _RIGHT_EYE, _LEFT_EYE)
_CONTOURS = (*((*loop, loop[0]) for loop in _LOOPS), *_RIGHT_BROW, *_LEFT_BROW)
_FACE_IDS = sorted(set().union(*_CONTOURS))

FACE_LANDMARK_NAMES = tuple(map(str, _FACE_IDS))
FACE_LINKS = _build_links(*(tuple(map(_FACE_IDS.index, contour)) for contour in _CONTOURS))

_HEAD, _JAW = JOINT_INDEX["head"], JOINT_INDEX["jaw"]
# A landmark is bound to the nearest forward-facing vertex in front of the ears.
_MIN_NORMAL_Z, _MIN_POSITION_Z = 0.15, 0.01


def compute_face_landmarks(global_pose: GlobalPose, face_weights: FloatArray) -> FloatArray:
    """Return positions [T, 128, 3] in meters, for the blendshape weights `face_weights` [T, 52]."""
    rest_positions, jaw_weights, blendshapes = _bind_face_landmarks()
    morphed = rest_positions + (face_weights @ blendshapes).reshape(len(face_weights), -1, 3)
    head_positions, jaw_positions = (
        global_pose.positions[:, None, joint]
        + (morphed - REST_JOINTS[joint]) @ global_pose.orientations[:, joint].mT
        for joint in (_HEAD, _JAW)
    )
    return np.asarray(head_positions + jaw_weights * (jaw_positions - head_positions))


def _build_face_template() -> FloatArray:
    """Return the x and y [128, 2] of the landmarks on the neutral face."""
    points: dict[int, FloatArray] = {}
    for loop, center, radii in (
        (_OUTLINE, (0, 0.286), (0.070, 0.086)),
        (_OUTER_LIPS, (0, 0.241), (0.026, 0.011)),
        (_INNER_LIPS, (0, 0.2425), (0.021, 0.002)),
        (_RIGHT_EYE, (-0.032, 0.311), (0.014, 0.006)),
        (_LEFT_EYE, (0.032, 0.311), (0.014, 0.006)),
    ):
        # The outline has 16 segments above the cheekbones and 20 below.
        knots = [0, 16 if loop is _OUTLINE else len(loop) / 2, len(loop)]
        angles = np.interp(np.arange(len(loop)), knots, [0, np.pi, 2 * np.pi])
        ellipse = np.column_stack([-np.cos(angles), np.sin(angles)]) * radii + center
        points.update(zip(loop, ellipse, strict=True))
    brow_x, brow_y = np.linspace(0.012, 0.056, 5), np.array([0.331, 0.334, 0.335, 0.334, 0.330])
    for right, left, y_offset in zip(_RIGHT_BROW, _LEFT_BROW, (0.003, -0.003), strict=True):
        points.update(zip(left, np.column_stack([brow_x, brow_y + y_offset]), strict=True))
        points.update(zip(right[::-1], np.column_stack([-brow_x, brow_y + y_offset]), strict=True))
    return np.array([points[face_id] for face_id in _FACE_IDS])


@cache
def _bind_face_landmarks() -> tuple[FloatArray, FloatArray, FloatArray]:
    """Return rest positions [128, 3], jaw skin weights [128, 1] and blendshapes [52, 128 * 3]."""
    mesh, template = load_avatar_mesh(), _build_face_template()
    targets = [offsets for offsets, _ in mesh.blendshapes.values()]
    positions, normals = mesh.positions[: len(targets[0])], mesh.normals[: len(targets[0])]
    frontal = np.flatnonzero((normals[:, 2] > _MIN_NORMAL_Z) & (positions[:, 2] > _MIN_POSITION_Z))
    # The depth term selects lips over the teeth behind them, and eyelids over eyeballs.
    costs = cdist(template, positions[frontal, :2]) - 0.3 * positions[frontal, 2]
    vertices = frontal[costs.argmin(axis=1)]
    blendshapes = np.stack([offsets[vertices] for offsets in targets])
    # The upper outline is adjacent to the brows, and must not move with them.
    blendshapes[:, np.isin(_FACE_IDS, _OUTLINE[:17])] = 0
    rest_positions = np.column_stack([template, positions[vertices, 2]])
    jaw_weights = mesh.weights[vertices].toarray()[:, [_JAW]]
    return rest_positions, jaw_weights, blendshapes.reshape(len(blendshapes), -1)
