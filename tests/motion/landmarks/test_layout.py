import numpy as np
import pytest

from signavox.errors import SignavoxError
from signavox.motion.landmarks import layout
from signavox.motion.landmarks.project import Camera, project
from signavox.motion.skeleton import Side

CLOSE_CAMERA = Camera(distance=0.9, center=(0.0, 0.15))


def test_hand_below_image_is_undetected(make_static_frames):
    assert layout.hands_seen(project(make_static_frames("MOTHER", 1), CLOSE_CAMERA)).tolist() == [
        [False, True]
    ]


def test_mirror_swaps_sides_and_keeps_undetected_parts_zero(make_static_frames):
    values = project(make_static_frames("MOTHER", 1), CLOSE_CAMERA)
    mirrored = layout.mirror_landmarks(values)
    pose, hands = layout.split_landmarks(mirrored)
    assert not hands[0, Side.RIGHT].any()
    assert hands[0, Side.LEFT, 0, :2] == pytest.approx(pose[0, layout.WRISTS[0], :2], abs=0.02)
    for left, right in (layout.SHOULDERS, layout.EYES, layout.EARS, layout.MOUTH):
        assert pose[0, left, 0] > pose[0, right, 0]
    assert layout.mirror_landmarks(mirrored) == pytest.approx(values, abs=1e-6)
    assert not layout.mirror_landmarks(np.zeros((1, 258))).any()


@pytest.mark.parametrize(
    ("corrupt_values", "message"),
    [
        (lambda values: values[:, :206], "shape"),
        (lambda values: values[0], "shape"),
        (lambda values: values.astype(str), "real numbers"),
        (lambda values: values * np.nan, "NaN"),
        (lambda values: values * 640, "pixels"),
        (lambda values: np.roll(values, 126, axis=1), "order"),
    ],
)
def test_invalid_landmarks_are_rejected(make_static_frames, corrupt_values, message):
    with pytest.raises(SignavoxError, match=message) as exc_info:
        layout.check_landmarks(corrupt_values(project(make_static_frames("BOOK", 2))))
    assert exc_info.value.code == "invalid_frames"
