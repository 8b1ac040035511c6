import csv

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from signavox.errors import SignavoxError
from signavox.motion.frame import BODY, get_joint_columns, validate_frames
from signavox.motion.kinematics import compute_forward_kinematics
from signavox.motion.landmarks import layout
from signavox.motion.landmarks.fit import LandmarkStream, fit_landmarks
from signavox.motion.landmarks.project import Camera, get_hand_joints, project
from signavox.motion.rest import rest_frame
from signavox.motion.rotations import from_matrix
from signavox.motion.skeleton import JOINT_INDEX, Side

ASPECT = 4 / 3
FAR_CAMERA = Camera(distance=4.0, focal_length=2.4)
CLOSE_CAMERA = Camera(distance=0.9, center=(0.0, 0.15))
LEFT_ELBOW = get_joint_columns(Side.LEFT.get_joint_index("elbow"))


def fit_offline(values, fps=25):
    return fit_landmarks(values, fps, ASPECT)


def fit_streaming(values, fps=25, splits=()):
    stream = LandmarkStream(fps, ASPECT)
    return np.concatenate([*map(stream.push, np.split(values, sorted(splits))), stream.finish()])


for_each_fit_mode = pytest.mark.parametrize("fit", [fit_offline, fit_streaming])


def compute_joints(frames):
    return get_hand_joints(compute_forward_kinematics(frames))


def measure_distance(a, b):
    return np.linalg.norm(a - b, axis=-1)


def edit_landmarks(values, edit_in_place):
    pose, hands = layout.split_landmarks(values.copy())
    edit_in_place(pose, hands)
    return layout.join_landmarks(pose, hands)


@for_each_fit_mode
def test_projected_sentence_round_trips(fit, sentence_frames):
    expected, actual = (
        compute_joints(sentence_frames),
        compute_joints(fit(project(sentence_frames, FAR_CAMERA))),
    )
    assert np.median(measure_distance(expected[..., :2], actual[..., :2])) < 0.02
    assert np.median(measure_distance(expected, actual)) < 0.06


@pytest.mark.parametrize("letter", "ABCDEFGHIKLOPRSUVWXY")
def test_letter_preserves_handshape_and_orientation(make_static_frames, letter):
    frames = make_static_frames(f"fs-{letter}", 1)
    poses = list(map(compute_forward_kinematics, (frames, fit_offline(project(frames)))))
    palms = [pose.orientations[0, Side.RIGHT.get_joint_index("wrist")] for pose in poses]
    hands = [get_hand_joints(pose)[0, Side.RIGHT] for pose in poses]
    shapes = [(hand - hand[0]) @ palm for hand, palm in zip(hands, palms, strict=True)]
    assert np.linalg.norm(from_matrix(palms[0].T @ palms[1])) < np.radians(20)
    assert measure_distance(*shapes).max() < 0.015


@pytest.mark.parametrize(("gloss", "tip_index"), [("MOTHER", 4), ("FATHER", 4), ("THINK", 8)])
@pytest.mark.parametrize(("y_offset", "scale"), [(0.0, 1.0), (0.04, 1.2), (-0.04, 0.85)])
def test_face_contact_is_invariant_to_body_proportions(
    make_static_frames, gloss, tip_index, y_offset, scale
):
    def rescale_head_and_hand(pose, hands):
        nose = pose[0, layout.NOSE].copy()[:2]
        for points in (pose[:, :11, :2], hands[:, Side.RIGHT, :, :2]):
            points[:] = nose + scale * (points - nose) - (0, y_offset)
        hands[:, Side.RIGHT, :, 2] *= scale

    frames = make_static_frames(gloss, 1)
    actual = compute_joints(
        fit_offline(edit_landmarks(project(frames, FAR_CAMERA), rescale_head_and_hand))
    )
    assert measure_distance(actual, compute_joints(frames))[0, Side.RIGHT, tip_index] < 0.025


@pytest.mark.parametrize("gloss", ["MORE", "HELP", "NAME"])
def test_hand_contact_is_preserved_at_close_range(make_static_frames, gloss):
    def measure_gap(frames):
        left, right = compute_joints(frames)[0]
        return measure_distance(left[:, None], right).min()

    frames = make_static_frames(gloss, 1)
    fitted = fit_offline(project(frames, Camera(distance=1.0)))
    assert measure_gap(frames) < 0.035
    assert measure_gap(fitted) < measure_gap(frames) + 0.012


@pytest.mark.parametrize("rotation", [(0.3, 0, 0), (-0.3, 0, 0), (0, 0.5, 0), (0, 0, -0.25)])
def test_head_rotation_is_recovered(rotation):
    frames = rest_frame()[None].copy()
    frames[:, get_joint_columns(JOINT_INDEX["head"])] = rotation
    camera = Camera(distance=4.0, center=(0.0, 0.28))
    pose = compute_forward_kinematics(fit_offline(project(frames, camera)))
    head = pose.orientations[0, JOINT_INDEX["head"]]
    assert from_matrix(head) == pytest.approx(rotation, abs=0.07)


def test_mirrored_landmarks_give_mirrored_pose(make_static_frames):
    values = project(make_static_frames("HELP", 1))
    actual = compute_joints(fit_offline(layout.mirror_landmarks(values)))[:, ::-1] * (-1, 1, 1)
    assert measure_distance(actual, compute_joints(fit_offline(values))).max() < 0.02


@for_each_fit_mode
def test_undetected_person_and_lowered_hands_give_rest_pose(fit, make_static_frames):
    assert fit(np.zeros((0, 258))).shape == (0, 206)
    assert np.abs(fit(np.zeros((9, 258))) - rest_frame()).max() < 1e-6
    values = project(make_static_frames("MOTHER"), CLOSE_CAMERA)
    frames = fit(np.concatenate([values, np.zeros((25, 258))]))
    assert np.abs(frames[:, LEFT_ELBOW] - rest_frame()[LEFT_ELBOW]).max() < 1e-6
    assert np.abs(frames[0] - rest_frame()).max() > 0.5
    assert np.abs(frames[-1] - rest_frame()).max() < 1e-6


def drop_hands(pose, hands):
    hands[4:19] = 0


def drop_all_landmarks(pose, hands):
    pose[8:11], hands[8:11] = 0, 0


def swap_hands(pose, hands):
    hands[6:12] = hands[6:12, ::-1].copy()


def duplicate_hand(pose, hands):
    hands[6:12, Side.LEFT] = hands[6:12, Side.RIGHT]


def flip_depth(pose, hands):
    hands[9, ..., 2] *= -1


@for_each_fit_mode
@pytest.mark.parametrize(
    "inject_error", [drop_hands, drop_all_landmarks, swap_hands, duplicate_hand, flip_depth]
)
def test_transient_tracking_error_is_suppressed(fit, make_static_frames, inject_error):
    values = project(make_static_frames("MOTHER", 24), CLOSE_CAMERA)
    actual = compute_joints(fit(edit_landmarks(values, inject_error)))
    assert measure_distance(actual, compute_joints(fit(values))).max() < 0.025


def test_landmark_noise_is_attenuated(make_static_frames):
    values = project(make_static_frames("fs-L", 50))
    noise = np.random.default_rng(0).normal(0, 0.001, (50, 2, 21, 3))
    noisy = edit_landmarks(values, lambda pose, hands: np.add(hands, noise, out=hands))
    steps = np.diff(compute_joints(fit_offline(noisy))[:, Side.RIGHT], axis=0)
    # The noisy landmarks move 3 mm per frame.
    assert np.linalg.norm(steps, axis=-1).mean() < 0.0012


@settings(max_examples=10)
@given(splits=st.lists(st.integers(0, 80), max_size=30), fps=st.sampled_from([5, 24, 29.97, 60]))
def test_stream_is_independent_of_chunking(sentence_frames, splits, fps):
    values = project(sentence_frames, CLOSE_CAMERA)
    frames = fit_streaming(values, fps, splits)
    assert len(frames) == len(values)
    assert np.array_equal(frames, fit_streaming(values, fps))


@pytest.mark.parametrize("fps", [24, 25, 30, 60])
def test_stream_bounds_latency_ignores_invalid_input_and_resets(sentence_frames, fps):
    values, stream, outputs = project(sentence_frames[:40]), LandmarkStream(fps, ASPECT), []
    stream.push(values[::-1])
    stream.finish()
    for input_count, frame in enumerate(values, 1):
        with pytest.raises(SignavoxError):
            stream.push(frame[None] * 640)
        outputs.append(stream.push(frame[None]))
        assert input_count - sum(map(len, outputs)) <= 0.35 * fps
    outputs.append(stream.finish())
    assert np.array_equal(np.concatenate(outputs), fit_streaming(values, fps))


@for_each_fit_mode
@settings(max_examples=25)
@given(seed=st.integers(0, 2**32 - 1), dropout=st.floats(0, 1), levels=st.sampled_from([1, 2, 999]))
def test_accepted_landmarks_give_valid_frames(fit, seed, dropout, levels):
    rng = np.random.default_rng(seed)
    values = (rng.random((10, 258)) * levels).round() / levels
    values[rng.random(values.shape) < dropout] = 0
    with np.errstate(divide="raise", invalid="raise", over="raise"):
        frames = fit(values)
    validate_frames(frames)
    steps = np.diff(frames[:, BODY], axis=0).reshape(-1, 3)
    assert np.linalg.norm(steps, axis=-1).max() < 0.53


@pytest.mark.parametrize(("fps", "aspect"), [(0, 1), (np.nan, 1), (30, 0), (30, 640)])
def test_invalid_camera_is_rejected(fps, aspect):
    with pytest.raises(SignavoxError, match=r"fps|aspect"):
        LandmarkStream(fps, aspect)


def test_offline_and_streaming_fits_agree_on_real_recordings(real_data):
    directory, distances = real_data / "asl-citizen", []
    for row in list(csv.DictReader((directory / "index.csv").read_text().splitlines()))[::300]:
        values = np.load(directory / row["file"])
        offline, streaming = (
            compute_joints(fit_offline(values, 30)),
            compute_joints(fit_streaming(values, 30)),
        )
        distances.append(measure_distance(offline, streaming)[layout.hands_seen(values)])
    assert np.median(np.concatenate(distances)) < 0.01
