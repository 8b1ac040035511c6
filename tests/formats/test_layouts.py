import numpy as np
import pytest
from scipy.spatial.transform import Rotation
from typer.testing import CliRunner

from signavox.cli import app
from signavox.errors import SignavoxError
from signavox.formats.read import read_motion, read_recording
from signavox.motion.frame import add_mean_hand_pose

FRAME_COUNT = 4
WIDTHS = {"body": 63, "expression": 50, "jaw": 3, "right": 45, "left": 45}
RNG = np.random.default_rng(0)
PARTS = {name: RNG.uniform(-0.5, 0.5, (FRAME_COUNT, width)) for name, width in WIDTHS.items()}
PARTS["root"] = np.tile([0, 1.0, 0], (FRAME_COUNT, 1))


def build_rows(*fields):
    """Concatenate `fields`: a name selects a part; an integer adds that many ignored columns."""
    return np.hstack([PARTS[f] if f in PARTS else np.ones((FRAME_COUNT, f)) for f in fields])


def build_expected_frames(fields, hands):
    frames = np.hstack([PARTS[name] * (name in fields) for name in WIDTHS]).astype(np.float32)
    return add_mean_hand_pose(frames) if hands == "relaxed" else frames


SIGNAVATARS = ("root", "body", "left", "right", "jaw", 10, 10, 3)
MOTION_X = ("root", "body", "left", "right", "jaw", "expression", 100, 3, 10)
AMASS = ("root", "body", "jaw", 6, "left", "right")


@pytest.mark.parametrize(
    ("layout", "fields", "options", "fps", "hands"),
    [
        ("frame", tuple(WIDTHS), {}, 25, "flat"),
        ("frame", tuple(WIDTHS), {"fps": 30, "hands": "relaxed"}, 30, "relaxed"),
        ("paper", ("root", "body", 3, "jaw", "expression", "right", "left"), {}, 25, "flat"),
        ("signavatars", SIGNAVATARS, {}, 24, "relaxed"),
        ("soke", SIGNAVATARS[:-1], {"fps": 25}, 25, "relaxed"),
        ("motion-x", MOTION_X, {"hands": "relaxed"}, 30, "relaxed"),
        ("amass", AMASS, {"fps": 120}, 120, "flat"),
        ("amass", ("root", "body", "left", "right"), {"fps": 60}, 60, "flat"),
    ],
)
def test_each_layout_maps_columns_and_defaults(tmp_path, layout, fields, options, fps, hands):
    rows = build_rows(*fields)
    np.save(tmp_path / "a.npy", rows)
    np.save(tmp_path / "batch.npy", rows[None].astype(">f4"))
    np.savez_compressed(tmp_path / "a.npz", valid=np.ones(FRAME_COUNT, bool), other=rows)
    for name in ("a.npy", "batch.npy", "a.npz"):
        for layout_option in (None, layout):
            clip = read_motion(tmp_path / name, layout=layout_option, **options)
            assert clip.fps == fps
            np.testing.assert_array_equal(clip.frames, build_expected_frames(fields, hands))


def test_amass_frame_rate_is_read_and_unused_pickles_are_ignored(tmp_path):
    poses = build_rows(*AMASS).reshape(FRAME_COUNT, 55, 3)
    np.savez(tmp_path / "a.npz", poses=poses, mocap_framerate=59.94, markers=np.array({}))
    clip = read_motion(tmp_path / "a.npz")
    assert clip.fps == 59.94
    np.testing.assert_array_equal(clip.frames, build_expected_frames(AMASS, "flat"))


@pytest.mark.parametrize(
    ("shape", "row_count"),
    [((FRAME_COUNT, -1), FRAME_COUNT), ((FRAME_COUNT, -1, 3), FRAME_COUNT), ((-1, 3), 1)],
)
@pytest.mark.parametrize(("extra", "hands"), [({}, "relaxed"), ({"flat_hand_mean": True}, "flat")])
def test_reads_smpler_x_named_arrays(tmp_path, shape, row_count, extra, hands):
    names = {"body": "body", "left": "left_hand", "right": "right_hand", "jaw": "jaw"}
    parts = {f"{name}_pose": PARTS[part][:row_count].reshape(shape) for part, name in names.items()}
    np.savez(tmp_path / "a.npz", **parts, **extra, expression=np.ones((row_count, 10)))
    clip = read_motion(tmp_path / "a.npz", fps=30)
    np.testing.assert_array_equal(clip.frames, build_expected_frames(names, hands)[:row_count])


BODY = {"body_pose": PARTS["body"], "left_hand_pose": PARTS["left"]}


@pytest.mark.parametrize(
    ("arrays", "options", "expected_message"),
    [
        ({"a": build_rows(*SIGNAVATARS[:-1])}, {}, "give --fps"),
        ({"a": build_rows(*MOTION_X)}, {}, "give --hands"),
        ({"a": build_rows(*MOTION_X), "b": build_rows(*AMASS)}, {}, "give --layout"),
        ({"a": build_rows(*AMASS)}, {"layout": "soke"}, "--layout soke requires .* 179"),
        ({"a": build_rows(*AMASS)}, {"layout": "smpler-x"}, "no array named body_pose"),
        ({"a": build_rows(*AMASS)}, {"layout": "smpl"}, "--layout must be one of"),
        ({"a": build_rows(*AMASS)}, {"fps": 30, "hands": "open"}, "flat or relaxed"),
        ({"a": build_rows(*AMASS)}, {"fps": float("nan")}, "1 to 1000 fps"),
        ({"a": build_rows(*AMASS), "fps": 0}, {}, "1 to 1000 fps"),
        ({"a": build_rows(*AMASS), "fps": [1, 2]}, {}, "must be a scalar"),
        ({"a": build_rows(*AMASS), "fps": 60}, {"fps": 30}, "at 60 fps"),
        ({"a": build_rows(*AMASS), "flat_hand_mean": True}, {"hands": "relaxed"}, "has flat hands"),
        ({"poses": np.zeros((FRAME_COUNT, 72))}, {}, r"poses \[4, 72\]"),
        ({"landmarks": np.zeros((FRAME_COUNT, 258))}, {}, "give --fps.*give --size WxH"),
        ({"a": np.degrees(build_rows(*SIGNAVATARS))}, {}, "radians"),
        ({"a": build_rows(*SIGNAVATARS) * np.nan}, {}, "Frame 0 has NaN"),
        ({"a": build_rows(*SIGNAVATARS) * 1e300}, {}, "NaN or infinity"),
        ({"a": build_rows(*SIGNAVATARS).astype(str)}, {}, "non-numeric"),
        ({"a": build_rows(*SIGNAVATARS)[:0]}, {}, "no frames"),
        ({}, {}, "no array"),
        ({"a": build_rows(*AMASS), "use_pca": True}, {}, "use_pca is true"),
        (BODY | {"right_hand_pose": np.zeros((FRAME_COUNT, 12))}, {}, "PCA hands"),
        (BODY | {"right_hand_pose": PARTS["right"][:2]}, {}, "has 2 frames, but the body has 4"),
    ],
)
def test_invalid_array_error_names_the_cause(tmp_path, arrays, options, expected_message):
    np.savez(tmp_path / "a.npz", **arrays)
    with pytest.raises(SignavoxError, match=expected_message):
        read_motion(tmp_path / "a.npz", **options)


def test_signavatars_reads_with_no_option(real_data):
    paths = sorted((real_data / "signavatars").glob("*/*.npz"))[::10]
    assert paths
    for path in paths:
        clip, stored = read_motion(path), np.load(path)["smplx"]
        assert clip.fps == 24
        columns = np.r_[0:6, 9:63]  # excludes the waist
        np.testing.assert_array_equal(clip.frames[:, columns], stored[:, 3 + columns])
        mean_hand = add_mean_hand_pose(np.zeros(206, np.float32))[116:161]
        np.testing.assert_allclose(clip.frames[:, 116:161], stored[:, 111:156] + mean_hand)
        assert not clip.frames[:, 63:113].any()


def read_with_camera_root(path, pitch, waist, yaw=0.0):
    """Write and read a SignAvatars file, whose root rotation is in camera axes."""
    rows = np.zeros((len(pitch), 182))
    angles = np.column_stack(np.broadcast_arrays(np.pi, yaw, pitch))
    rows[:, :3] = Rotation.from_euler("XYX", angles).as_rotvec()
    rows[:, 9], rows[:, 159:169] = waist, 0.5
    np.savez(path, smplx=rows, left_valid=np.arange(len(rows)) > 0, right_valid=np.ones(len(rows)))
    return read_recording(path)


def test_root_tilt_cancels_an_opposite_waist_rotation(tmp_path):
    recording = read_with_camera_root(tmp_path / "a.npz", [-0.3] * 3, waist=0.3, yaw=0.8)
    np.testing.assert_allclose(recording.clip.frames[:, :63], 0, atol=1e-6)
    np.testing.assert_allclose(recording.root_yaw, 0.8, atol=1e-6)
    assert recording.hands_seen.tolist() == [[False, True], [True, True], [True, True]]
    assert recording.betas.tolist() == [[0.5] * 10] * 3


def test_constant_camera_tilt_is_removed_and_relative_tilt_is_retained(tmp_path):
    recording = read_with_camera_root(tmp_path / "a.npz", [0.2, 0.2, 0.5], waist=0)
    np.testing.assert_allclose(recording.clip.frames[:, 6], [0, 0, 0.3], atol=1e-6)


@pytest.mark.parametrize("hands", ["flat", "relaxed"])
def test_separate_fits_are_merged(tmp_path, hands):
    body_hand_pose = np.full((FRAME_COUNT, 45), 0.1)
    body = {
        "body_pose": PARTS["body"],
        "left_hand_pose": body_hand_pose,
        "right_hand_pose": body_hand_pose,
    }
    tracks = np.stack([PARTS["right"], PARTS["left"] * np.tile([1, -1, -1], 15)])
    tracks[0, 1] = np.nan
    hand_fit = {
        "pose_body": tracks.reshape(2, -1, 15, 3),
        "is_right": [[1] * FRAME_COUNT, [0] * FRAME_COUNT],
    }
    face = {"exp": PARTS["expression"], "pose": build_rows(3, "jaw")}
    for name, arrays in (("body", body), ("hands", hand_fit), ("face", face)):
        np.savez(tmp_path / f"{name}.npz", **arrays)
    np.savez(tmp_path / "all.npz", **body, **hand_fit, **face)
    expected = build_expected_frames(WIDTHS, hands)
    expected[1, 116:161] = add_mean_hand_pose(np.full(206, 0.1))[116:161]
    for path in (tmp_path, tmp_path / "all.npz"):
        recording = read_recording(path, fps=30, hands=hands)
        np.testing.assert_allclose(recording.clip.frames, expected, atol=1e-6)
        assert np.argwhere(~recording.hands_seen).tolist() == [[1, 1]]
        with pytest.raises(SignavoxError, match=r"give --fps.*give --hands"):
            read_motion(path)
    np.savez(tmp_path / "face.npz", exp=face["exp"][:2], pose=face["pose"][:2])
    with pytest.raises(SignavoxError, match="exp has 2 frames, but the body has 4"):
        read_motion(tmp_path, fps=30, hands=hands)


def test_soke_features_are_read_unless_standardized(tmp_path):
    rows = build_rows(*SIGNAVATARS[:-1])[:, 36:]
    features = np.hstack([rows[:, :-20], rows[:, -10:]])
    np.save(tmp_path / "a.npy", features)
    expected = build_expected_frames(SIGNAVATARS, "relaxed")
    expected[:, :33] = 0
    np.testing.assert_array_equal(read_motion(tmp_path / "a.npy", fps=25).frames, expected)
    np.save(tmp_path / "a.npy", features / PARTS["left"].std())
    with pytest.raises(SignavoxError, match=r"features \* std \+ mean"):
        read_motion(tmp_path / "a.npy", fps=25)


@pytest.mark.parametrize(
    ("component_count", "flags", "hands"),
    [
        (45, {"use_pca": True}, "relaxed"),
        (45, {"num_pca_comps": 45}, "relaxed"),
        (12, {}, "relaxed"),
        (6, {"use_pca": True, "flat_hand_mean": True}, "flat"),
    ],
)
def test_pca_hands_need_the_basis_of_the_users_model(tmp_path, component_count, flags, hands):
    source, model, output = (str(tmp_path / name) for name in ("a.npz", "model.npz", "a.json"))
    left_basis, right_basis = np.random.default_rng(1).normal(0, 0.2, (2, 45, 45))
    np.savez(model, hands_componentsl=left_basis, hands_componentsr=right_basis)
    left, right = (PARTS[side][:, :component_count] for side in ("left", "right"))
    np.savez(
        source, body_pose=PARTS["body"], left_hand_pose=left, right_hand_pose=right, fps=30, **flags
    )
    with pytest.raises(SignavoxError, match=r"PCA hands.*--smplx-model"):
        read_motion(source)
    CliRunner().invoke(
        app, ["convert", source, output, "--smplx-model", model], catch_exceptions=False
    )
    expected = build_expected_frames(["body"], hands)
    expected[:, 116:] += np.hstack(
        [right @ right_basis[:component_count], left @ left_basis[:component_count]]
    )
    np.testing.assert_allclose(read_motion(output).frames, expected, atol=1e-6)


def test_use_pca_false_overrides_a_component_count(tmp_path):
    arrays = BODY | {"right_hand_pose": PARTS["right"], "use_pca": False, "num_pca_comps": 45}
    np.savez(tmp_path / "a.npz", **arrays)
    expected = build_expected_frames(["body", "left", "right"], "relaxed")
    np.testing.assert_array_equal(read_motion(tmp_path / "a.npz", fps=30).frames, expected)
