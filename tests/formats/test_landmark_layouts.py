"""Other projects' landmark layouts, and the corrections that every landmark file gets."""

from copy import deepcopy
from itertools import permutations

import numpy as np
import pyarrow
import pyarrow.parquet
import pytest
from pose_format import Pose
from pose_format.numpy import NumPyPoseBody

from signavox.errors import LimitError, SignavoxError
from signavox.formats.options import ReadBounds, ReadOptions
from signavox.formats.read import read_landmarks, read_motion, read_path
from signavox.formats.write import encode
from signavox.motion.kinematics import compute_forward_kinematics
from signavox.motion.landmarks import layout
from signavox.motion.landmarks.fit import fit_landmarks
from signavox.motion.landmarks.project import Camera, project

OPTIONS = ReadOptions(fps=25, size=(640, 480))


@pytest.fixture(scope="module")
def landmarks(clip):
    values = project(clip.frames, Camera(distance=1.2))
    detection_rates = layout.hands_seen(values).mean(axis=0)
    assert ((detection_rates > 0.1) & (detection_rates < 1)).all()
    return values


def read_array(directory, array, options=OPTIONS):
    np.save(directory / "a.npy", array)
    return read_landmarks(directory / "a.npy", options)[0]


def build_parts(landmarks, face_count=468, undetected=np.nan):
    """Return the points [T, n, 3] of each part, with a face mesh around the nose."""
    pose, hands = layout.split_landmarks(landmarks)
    hands = np.where(layout.hands_seen(landmarks)[..., None, None], hands, undetected)
    face = pose[:, :1, :3] + np.random.default_rng(0).normal(0, 0.03, (face_count, 3))
    return {
        "face": face,
        "left_hand": hands[:, 0],
        "pose": pose[..., :3],
        "right_hand": hands[:, 1],
    }


def assert_same_points(actual, expected, atol=1e-6):
    for actual_part, expected_part in zip(
        *map(layout.split_landmarks, (actual, expected)), strict=True
    ):
        np.testing.assert_allclose(actual_part[..., :3], expected_part[..., :3], atol=atol)


def measure_fingertip_errors(frames, expected):
    actual, expected = (compute_forward_kinematics(f).fingertips for f in (frames, expected))
    return np.linalg.norm(actual - expected, axis=-1)


@pytest.mark.parametrize("has_face", [True, False])
def test_part_order_of_543_points_is_detected(landmarks, tmp_path, has_face):
    parts = build_parts(landmarks[::8])
    parts["face"] *= 1 if has_face else np.nan
    for order in permutations(parts):
        array = np.concatenate([parts[name] for name in order], axis=1)
        assert_same_points(read_array(tmp_path, array), landmarks[::8])


@pytest.mark.parametrize("undetected", [0, np.nan])
@pytest.mark.parametrize(("face_count", "width"), [(0, 258), (468, 1662), (478, 1692)])
def test_flat_rows_keep_visibility(landmarks, tmp_path, face_count, width, undetected):
    parts = build_parts(landmarks, face_count, undetected)
    columns = [
        parts[name].reshape(len(landmarks), -1) for name in ("face", "left_hand", "right_hand")
    ]
    rows = np.hstack([landmarks[:, :132], *columns])
    assert rows.shape[1] == width
    np.testing.assert_array_equal(read_array(tmp_path, rows), landmarks)


@pytest.mark.parametrize("shape", [(225,), (75, 3), (75, 4), (75, 5)])
def test_75_points_are_read_with_or_without_visibility(landmarks, tmp_path, shape):
    parts, pose = build_parts(landmarks), layout.split_landmarks(landmarks)[0]
    points = np.zeros((len(landmarks), 75, 5))
    points[..., :3] = np.hstack([parts["pose"], parts["left_hand"], parts["right_hand"]])
    points[:, :33, 3], points[..., 4] = pose[..., 3], 0.25
    channel_count = np.prod(shape) // 75
    array = points[..., :channel_count].reshape(-1, *shape)
    for stored in (array, array[None]):
        actual = read_array(tmp_path, stored)
        assert_same_points(actual, landmarks)
        np.testing.assert_array_equal(actual[:, 3:132:4], pose[..., 3] if channel_count > 3 else 1)


def test_hands_in_their_own_coordinates_are_rejected(landmarks, tmp_path):
    parts = build_parts(landmarks)
    hands = [parts[name] - parts[name][:, :1] for name in ("left_hand", "right_hand")]
    with pytest.raises(SignavoxError, match="same image coordinates"):
        read_array(tmp_path, np.hstack([parts["pose"], *hands]))


def test_infinity_is_not_read_as_undetected(landmarks, tmp_path):
    values = landmarks.copy()
    values[3, 200] = np.inf
    with pytest.raises(SignavoxError, match="Frame 3 has NaN or infinity"):
        read_array(tmp_path, values)


def map_points(landmarks, transform):
    pose, hands = layout.split_landmarks(landmarks.copy())
    for points in (pose[..., :3], hands):
        is_detected = points.any(axis=-1)
        points[is_detected] = np.column_stack(transform(*points[is_detected].T))
    return layout.join_landmarks(pose, hands)


@pytest.mark.parametrize(
    ("transform", "size"),
    [
        (lambda x, y, z: (1 - y, x, z * 4 / 3), (480, 640)),
        (lambda x, y, z: (y, 1 - x, z * 4 / 3), (480, 640)),
        (lambda x, y, z: (y, x, z * 4 / 3), (480, 640)),
        (lambda x, y, z: (1 - x, 1 - y, z), (640, 480)),
        (lambda x, y, z: (1 - x, y, z), (640, 480)),
        (lambda x, y, z: (x, 1 - y, z), (640, 480)),
    ],
)
def test_rotated_and_flipped_images_are_corrected(landmarks, tmp_path, transform, size):
    np.save(tmp_path / "a.npy", map_points(landmarks, transform))
    actual, _, aspect = read_landmarks(tmp_path / "a.npy", ReadOptions(fps=25, size=size))
    assert aspect == pytest.approx(4 / 3)
    np.testing.assert_allclose(actual, landmarks, atol=1e-6)


@pytest.mark.parametrize("degrees", [-30, 12])
def test_camera_roll_is_removed(landmarks, tmp_path, degrees):
    def rotate_points(x, y, z):
        points = (x - 0.5 + 0.75j * (y - 0.5)) * np.exp(1j * np.radians(degrees))
        return points.real + 0.5, points.imag / 0.75 + 0.5, z

    actual = read_array(tmp_path, map_points(landmarks, rotate_points))
    # The signer's own tilt is removed too, so hands are compared within 3 degrees.
    np.testing.assert_allclose(actual[:, 132:], landmarks[:, 132:], atol=0.03)


def test_mirrored_option_restores_landmarks_and_motion(clip, landmarks, tmp_path):
    options = ReadOptions(fps=25, size=(640, 480), mirrored=True)
    actual = read_array(tmp_path, layout.mirror_landmarks(landmarks), options)
    np.testing.assert_allclose(actual, landmarks, atol=1e-6)
    (tmp_path / "a.json").write_bytes(encode(clip.mirror_sides(), "json"))
    frames = read_path(tmp_path / "a.json", options).clip.frames
    assert np.median(measure_fingertip_errors(frames, clip.frames)) < 0.005


def test_hand_depth_is_recovered_from_planar_points(landmarks, tmp_path):
    parts = build_parts(landmarks)
    points = np.hstack([parts["pose"], parts["left_hand"], parts["right_hand"]])
    recovered = read_array(tmp_path, points[..., :2])
    np.testing.assert_array_equal(read_array(tmp_path, points * (1, 1, 0)), recovered)
    planar = map_points(recovered, lambda x, y, z: (x, y, 0 * z))
    expected = fit_landmarks(landmarks, 25, 4 / 3)
    error, planar_error = (
        measure_fingertip_errors(fit_landmarks(values, 25, 4 / 3), expected).mean()
        for values in (recovered, planar)
    )
    assert error < min(0.02, 0.7 * planar_error)


def build_kaggle_table(landmarks):
    """Return one row per landmark, as in asl-signs, where a file's first frame is not 0."""
    parts = build_parts(landmarks)
    points = np.hstack(list(parts.values())).reshape(-1, 3)
    types = [name for name, part in parts.items() for _ in range(part.shape[1])]
    indices = np.concatenate([np.arange(part.shape[1], dtype="i2") for part in parts.values()])
    columns = {
        "frame": np.arange(20, 20 + len(landmarks), dtype="i2").repeat(543),
        "type": types * len(landmarks),
        "landmark_index": np.tile(indices, len(landmarks)),
    }
    coordinates = {
        axis: pyarrow.array(points[:, i], from_pandas=True) for i, axis in enumerate("xyz")
    }
    return pyarrow.table(columns | coordinates)


def read_table(directory, table, options=OPTIONS):
    pyarrow.parquet.write_table(table, directory / "a.parquet", row_group_size=2000)
    return read_landmarks(directory / "a.parquet", options)[0]


def test_kaggle_parquet_is_read_in_any_row_order(landmarks, tmp_path):
    table = build_kaggle_table(landmarks[::8])
    shuffled = table.take(np.random.default_rng(0).permutation(len(table)))
    categorical = table.set_column(1, "type", table["type"].dictionary_encode())
    for variant in (table, shuffled, shuffled.drop_null(), categorical):
        assert_same_points(read_table(tmp_path, variant), landmarks[::8])


@pytest.mark.parametrize(
    ("mutate", "expected_message"),
    [
        (lambda t: t.drop_columns("landmark_index"), "column named 'landmark_index'"),
        (lambda t: t.set_column(3, "x", t["type"]), "'x' cannot have type string"),
        (lambda t: t.set_column(2, "landmark_index", [[33] * len(t)]), "not 0 to 32"),
        (lambda t: t.set_column(0, "frame", [np.arange(len(t)) / 2]), "integers"),
        (lambda t: t.set_column(0, "frame", [np.arange(len(t)) << 30]), "range of 'frame'"),
        (lambda t: pyarrow.concat_tables([t, t]), "one recording per file"),
        (lambda t: t[:0], "no frames"),
    ],
)
def test_invalid_parquet_error_names_the_cause(landmarks, tmp_path, mutate, expected_message):
    with pytest.raises(SignavoxError, match=expected_message):
        read_table(tmp_path, mutate(build_kaggle_table(landmarks[:2])))


def test_parquet_size_is_checked_before_decoding(landmarks, tmp_path):
    table = build_kaggle_table(landmarks[:1]).take(np.zeros(40_000, int))
    options = ReadOptions(fps=25, size=(640, 480), bounds=ReadBounds(max_bytes=1 << 20))
    with pytest.raises(LimitError, match="decompressed size"):
        read_table(tmp_path, table, options)
    (tmp_path / "a.parquet").write_bytes((tmp_path / "a.parquet").read_bytes()[:-9])
    with pytest.raises(SignavoxError, match="not a Parquet file"):
        read_motion(tmp_path / "a.parquet")


@pytest.fixture(scope="module")
def pose_bytes(clip):
    return encode(clip, "pose")


@pytest.fixture(scope="module")
def control(pose_bytes, tmp_path_factory):
    return read_pose(tmp_path_factory.mktemp("control"), Pose.read(pose_bytes))


@pytest.fixture
def pose(pose_bytes):
    # pose-format caches the last header, so a mutated one would affect later tests.
    cached = Pose.read(pose_bytes)
    return Pose(deepcopy(cached.header), cached.body.copy())


def read_pose(directory, pose, **options):
    with (directory / "a.pose").open("wb") as file:
        pose.write(file)
    return read_motion(directory / "a.pose", **options)


def replace_body(pose, data, confidence):
    pose.body = NumPyPoseBody(pose.body.fps, np.array(data), confidence)


def add_empty_people(pose):
    padding = (0, 0), (1, 1), (0, 0)
    data = np.pad(pose.body.data.data, (*padding, (0, 0)))
    replace_body(pose, data, np.pad(pose.body.confidence, padding))


def change_person_slot(pose):
    add_empty_people(pose)
    data, confidence = pose.body.data.data.copy(), pose.body.confidence.copy()
    for values in (data, confidence):
        values[50:] = np.roll(values[50:], 1, axis=1)
    replace_body(pose, data, confidence)


def store_fractions(pose):
    pose.body.data[..., :2] /= 512


def overshoot_confidence(pose):
    pose.body.confidence = pose.body.confidence * 1.05


def drop_depth(pose):
    for component in pose.header.components:
        component.format = "XYC"
    replace_body(pose, pose.body.data.data[..., :2], pose.body.confidence)


@pytest.mark.parametrize(
    ("mutate", "max_mean_error"),
    [
        (add_empty_people, 1e-5),
        (change_person_slot, 1e-5),
        (store_fractions, 1e-5),
        (overshoot_confidence, 1e-5),
        (Pose.normalize, 0.01),
        (lambda pose: pose.normalize(scale_factor=500), 0.01),
        (drop_depth, 0.03),
    ],
)
def test_pose_variants_give_the_control_motion(pose, control, tmp_path, mutate, max_mean_error):
    mutate(pose)
    frames = read_pose(tmp_path, pose).frames
    assert measure_fingertip_errors(frames, control.frames).mean() < max_mean_error


@pytest.mark.parametrize("time_base", [600, 1000, 90_000])
def test_container_time_base_needs_the_fps_option(pose, control, tmp_path, time_base):
    pose.body.fps = time_base
    with pytest.raises(SignavoxError, match=f"{time_base} fps.*time base.*--fps"):
        read_pose(tmp_path, pose)
    loaded = read_pose(tmp_path, pose, fps=25)
    assert loaded.fps == 25
    np.testing.assert_array_equal(loaded.frames, control.frames)


def duplicate_person(pose):
    replace_body(pose, pose.body.data.data.repeat(2, 1), pose.body.confidence.repeat(2, 1))


def shrink_person(pose):
    pose.body.data = pose.body.data / 100 + 256


@pytest.mark.parametrize(
    ("mutate", "expected_message"),
    [
        (duplicate_person, "2 people at once"),
        (Pose.normalize_distribution, "normalize_distribution"),
        (shrink_person, "image size or the units"),
    ],
)
def test_unusable_pose_error_names_the_cause(pose, tmp_path, mutate, expected_message):
    mutate(pose)
    with pytest.raises(SignavoxError, match=expected_message):
        read_pose(tmp_path, pose)
