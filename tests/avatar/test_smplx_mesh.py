"""Tests on a model file built from the built-in avatar, since SMPL-X's may not be redistributed."""

import pickle
import subprocess
import sys

import av
import numpy as np
import pytest
import smplx
import torch
from PIL import Image
from typer.testing import CliRunner

from signavox.avatar.mesh import load_avatar_mesh
from signavox.avatar.render import draw
from signavox.cli import app
from signavox.errors import SignavoxError
from signavox.formats.smplx_model import read_smplx_model
from signavox.formats.write import write_motion
from signavox.motion.clip import Clip
from signavox.motion.frame import BODY, EXPRESSION, JAW, LEFT_HAND, RIGHT_HAND
from signavox.motion.rest import rest_frame
from signavox.motion.skeleton import JOINT_COUNT, JOINT_INDEX, PARENTS, REST_JOINTS
from support import make_random_frames


def build_model_arrays(vertices, weights, triangles):
    """Return SMPL-X's arrays, with an extra vertex at each joint and a displaced origin."""
    template = np.concat([vertices, REST_JOINTS]) + np.array([0.1, 0.2, 0.3])
    return {
        "v_template": template,
        "weights": np.concat([weights, np.eye(JOINT_COUNT)]),
        "J_regressor": np.eye(JOINT_COUNT, len(template), len(vertices)),
        "f": np.array(triangles, np.uint32),
        "shapedirs": np.zeros((len(template), 3, 400), np.float32),
        "posedirs": np.zeros((len(template), 3, 486), np.float32),
        # An object array, which cannot be read without unpickling.
        "joint2num": np.array(JOINT_INDEX),
    }


def build_avatar_arrays():
    avatar = load_avatar_mesh()
    arrays = build_model_arrays(avatar.positions, avatar.weights.toarray(), avatar.triangles)
    offsets = avatar.blendshapes["jawOpen"][0]
    arrays["shapedirs"][: len(offsets), :, 349] = offsets
    return arrays


def build_triangle_arrays():
    return build_model_arrays(0.2 * np.eye(3), np.eye(3, JOINT_COUNT), [[0, 1, 2]])


@pytest.fixture(scope="module")
def mesh(tmp_path_factory):
    path = tmp_path_factory.mktemp("smplx") / "SMPLX_NEUTRAL.npz"
    np.savez_compressed(path, **build_avatar_arrays())
    return read_smplx_model(path)


@pytest.fixture
def triangle_model_path(tmp_path):
    """A model of one triangle, whose image is easily distinguished from the avatar's."""
    np.savez(path := tmp_path / "triangle.npz", **build_triangle_arrays())
    return path


def run_cli(*arguments):
    result = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == 0, result.output


def compute_skin_fraction(path):
    """Return the fraction of pixels in the first image of `path` that are more red than blue."""
    if path.suffix == ".mp4":
        with av.open(path) as container:
            pixels = next(container.decode(video=0)).to_ndarray(format="rgb24").astype(int)
    else:
        with Image.open(path) as image:
            pixels = np.asarray(image.convert("RGB"), int)
    return (pixels[..., 0] > pixels[..., 2] + 20).mean()


def test_posed_vertices_match_the_avatar_and_its_kinematics(mesh):
    for frame in (rest_frame(), *make_random_frames(0)[:3]):
        frame = frame.copy()
        frame[EXPRESSION] = 0
        positions, _ = mesh.apply_pose(frame)
        expected, _ = load_avatar_mesh().apply_pose(frame)
        np.testing.assert_allclose(positions[:-JOINT_COUNT], expected, atol=1e-4)


def test_normals_match_the_avatar(mesh):
    normals = mesh.apply_pose(rest_frame())[1][:-JOINT_COUNT]
    cosines = (normals * load_avatar_mesh().apply_pose(rest_frame())[1]).sum(axis=1)
    assert np.quantile(cosines, 0.1) > 0.95


def test_last_expression_value_moves_the_face_and_arkit_weights_do_not(mesh):
    frame = rest_frame().copy()
    neutral, _ = mesh.apply_pose(frame)
    np.testing.assert_array_equal(mesh.apply_pose(frame, {"jawOpen": 1})[0], neutral)
    expected, _ = load_avatar_mesh().apply_pose(frame, {"jawOpen": 1})
    frame[EXPRESSION][-1] = 1
    positions, _ = mesh.apply_pose(frame)
    np.testing.assert_allclose(positions[:-JOINT_COUNT], expected, atol=1e-4)
    assert np.abs(positions - neutral).max() > 0.01
    assert draw(frame, mesh=mesh) != draw(rest_frame(), mesh=mesh)


def test_vertices_match_the_smplx_class_with_random_blend_shapes(tmp_path):
    rng, arrays = np.random.default_rng(0), build_avatar_arrays()
    for name in ("shapedirs", "posedirs"):
        arrays[name] = 0.002 * rng.standard_normal(arrays[name].shape, np.float32)
    for side in "lr":
        arrays |= {f"hands_mean{side}": np.ones(45), f"hands_components{side}": np.eye(45)}
    arrays |= {"lmk_faces_idx": [0], "lmk_bary_coords": [[1, 0, 0]], "kintree_table": [PARENTS]}
    np.savez(path := tmp_path / "SMPLX_NEUTRAL.npz", **arrays)
    frames = rng.normal(0, 0.3, (70, 206)).astype(np.float32)  # more than one batch
    options = {"use_pca": False, "flat_hand_mean": True, "num_expression_coeffs": 50}
    model = smplx.SMPLX(str(path), batch_size=len(frames), **options)
    columns = {"body_pose": BODY, "jaw_pose": JAW, "expression": EXPRESSION}
    columns |= {"left_hand_pose": LEFT_HAND, "right_hand_pose": RIGHT_HAND}
    with torch.no_grad():
        output = model(**{name: torch.tensor(frames[:, part]) for name, part in columns.items()})
    expected = output.vertices.numpy() - [0.1, 0.2, 0.3]
    mesh, indices = read_smplx_model(path), np.arange(0, 14_000, 37)
    vertices = mesh.build_skinning_function(indices)(frames)
    np.testing.assert_allclose(vertices, expected[:, indices], atol=1e-4)
    np.testing.assert_allclose(mesh.apply_pose(frames[0])[0], expected[0], atol=1e-4)


def test_invalid_frame_is_rejected(mesh):
    with pytest.raises(SignavoxError, match="NaN"):
        mesh.apply_pose(np.full(206, np.nan))


@pytest.mark.parametrize(
    ("command", "suffix"),
    [("compose", ".gif"), ("convert", ".mp4"), ("converse", ".gif"), ("draw", ".png")],
)
def test_command_renders_the_model(command, suffix, triangle_model_path, tmp_path, request):
    write_motion(Clip(np.tile(rest_frame(), (10, 1))), source := tmp_path / "turn.npz")
    arguments = {
        "compose": ["HELLO", "--glosses", "--transition", "interpolate", "--size", "64x64", "-o"],
        "convert": [source],
        "converse": [source, "--size", "64x64", "-o"],
        "draw": ["HELLO", "-o"],
    }[command]
    if command == "converse":
        arguments = ["--url", request.getfixturevalue("server"), *arguments]
    avatar_path, model_path = tmp_path / f"avatar{suffix}", tmp_path / f"model{suffix}"
    run_cli(command, *arguments, avatar_path)
    run_cli(command, *arguments, model_path, "--smplx-model", triangle_model_path)
    assert 0 < compute_skin_fraction(model_path) < compute_skin_fraction(avatar_path) / 2


@pytest.mark.parametrize("arguments", ["compose hi -o", "convert in.npy", "converse in.npy -o"])
def test_non_video_output_is_rejected_before_reading_any_file(arguments, tmp_path):
    with pytest.raises(SignavoxError, match=r"--smplx-model.*only to video, not \.glb"):
        run_cli(*arguments.split(), tmp_path / "out.glb", "--smplx-model", "missing.npz")


def test_write_motion_rejects_a_mesh_for_non_video_output(mesh, tmp_path):
    with pytest.raises(SignavoxError, match=r"only to video"):
        write_motion(Clip(rest_frame()[None]), tmp_path / "out.json", mesh=mesh)
    assert not any(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("name", "value", "message"),
    [
        ("v_template", None, "no array named v_template"),
        ("v_template", 1, r"v_template has shape \(\), expected \(N, 3\)"),
        ("v_template", np.full((58, 3), np.nan), "v_template contains NaN"),
        ("shapedirs", np.zeros((58, 3, 20)), r"version 1\.1\. shapedirs .* \(58, 3, 400\)"),
        ("J_regressor", np.zeros((24, 58)), r"J_regressor has shape \(24, 58\)"),
        ("J_regressor", np.array({}), "pickled Python objects"),
        ("f", [[0, 1, 58]], "indices from 0 to 57"),
    ],
)
def test_invalid_array_is_named(name, value, message, tmp_path):
    arrays = build_triangle_arrays() | {name: value}
    np.savez(tmp_path / "a.npz", **{key: v for key, v in arrays.items() if v is not None})
    with pytest.raises(SignavoxError, match=message):
        read_smplx_model(tmp_path / "a.npz")


@pytest.mark.parametrize(
    ("filename", "contents", "message"),
    [
        ("SMPLX_NEUTRAL.pkl", pickle.dumps({}), r"pickled files .* Use SMPLX_NEUTRAL\.npz"),
        ("renamed.npz", pickle.dumps({}), "pickled Python objects"),
        ("text.npz", b"text", "not a NumPy file"),
        ("missing.npz", None, "No such file"),
    ],
)
def test_invalid_file_is_rejected(filename, contents, message, tmp_path):
    if contents:
        (tmp_path / filename).write_bytes(contents)
    with pytest.raises(SignavoxError, match=f"{filename}.*{message}"):
        read_smplx_model(tmp_path / filename)


def test_model_file_is_never_unpickled(triangle_model_path, monkeypatch):
    for name in ("load", "loads"):
        monkeypatch.setattr(pickle, name, lambda *_, **__: pytest.fail("pickle was called"))
    read_smplx_model(triangle_model_path).apply_pose(rest_frame())


@pytest.mark.parametrize("package", ["smplx", "torch"])
def test_missing_extra_is_named(package, triangle_model_path, monkeypatch):
    monkeypatch.setitem(sys.modules, package, None)
    with pytest.raises(SignavoxError, match=f"smplx extra.*pip install {package}"):
        read_smplx_model(triangle_model_path)


def test_cli_and_formats_import_without_torch():
    modules = "signavox.cli, signavox.formats.write, signavox.formats.smplx_model"
    code = f"import sys, {modules}; assert not {{'torch', 'smplx'}} & sys.modules.keys()"
    subprocess.run([sys.executable, "-c", code], check=True)
