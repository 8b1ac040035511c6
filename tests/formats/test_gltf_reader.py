import contextlib
import copy

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.interpolate import CubicHermiteSpline

from signavox.avatar.glb import Glb, GlbWriter, load_avatar_glb
from signavox.errors import SignavoxError
from signavox.formats import bvh, gltf
from signavox.formats.gltf_tracks import KeyframeTrack
from signavox.formats.read import read_motion, read_recording
from signavox.formats.rig import MIXAMO_BONES
from signavox.formats.write import encode, write_motion
from signavox.motion.clip import Clip
from signavox.motion.frame import to_pose
from signavox.motion.rotations import to_matrix


def assert_same_rotations(frames, expected):
    np.testing.assert_allclose(to_matrix(to_pose(frames)), to_matrix(to_pose(expected)), atol=1e-4)


@pytest.mark.parametrize("format", ["glb", "vrma", "bvh"])
@pytest.mark.parametrize("fps", [10, 29.97, 120])
def test_exported_files_round_trip(clip, tmp_path, format, fps):
    clip = clip.resample_to_fps(fps)
    write_motion(clip, tmp_path / f"a.{format}")
    loaded = read_motion(tmp_path / f"a.{format}")
    assert loaded.fps == fps
    assert_same_rotations(loaded.frames, clip.frames)
    if format != "bvh":
        assert loaded.signs == clip.signs
        for name, weights in clip.face.items():
            np.testing.assert_allclose(loaded.face.get(name, 0), weights, atol=1e-4)


@pytest.fixture
def writer(clip):
    return GlbWriter(Glb.from_bytes(encode(clip, "glb")))


def read_glb(writer, directory):
    (directory / "a.glb").write_bytes(writer.to_bytes())
    return read_motion(directory / "a.glb")


def test_reads_a_mixamo_export_with_z_up_centimeters_and_posed_nodes(clip, writer, tmp_path):
    nodes, (animation,) = writer.document["nodes"], writer.document["animations"]
    del animation["extras"]
    for node, name in zip(nodes, MIXAMO_BONES, strict=False):
        node |= {"name": f"mixamorig:{name}", "translation": [100 * x for x in node["translation"]]}
    nodes[15]["rotation"] = [0, 0.6, 0, 0.8]
    nodes.append({"children": [0], "scale": [0.01] * 3, "rotation": [0.5**0.5, 0, 0, 0.5**0.5]})
    writer.document["animations"].insert(0, {"name": "Take 001", "channels": [], "samplers": []})
    loaded = read_glb(writer, tmp_path)
    assert loaded.fps == 25
    assert_same_rotations(loaded.frames, clip.frames)


def inflate_accessor_counts(writer):
    for sampler in writer.document["animations"][0]["samplers"]:
        writer.document["accessors"][sampler["output"]]["count"] = 10**12


def extend_duration(writer):
    samplers = writer.document["animations"][0]["samplers"]
    samplers[0]["input"] = writer.add_accessor(np.float32([[0], [1e8]]))
    samplers[0]["output"] = writer.add_accessor(np.float32([[0, 0, 0, 1]] * 2))


@pytest.mark.parametrize(
    ("mutate", "expected_message"),
    [
        (lambda w: w.document.pop("animations"), "no animation"),
        (
            lambda w: w.document["animations"].extend(w.document["animations"]),
            "Multiple animations",
        ),
        (lambda w: w.document["nodes"][54].update(children=[0]), "cycle"),
        (lambda w: w.document["nodes"][0].update(scale=[-1, 1, 1]), "mirrored"),
        (lambda w: w.document["nodes"].extend([{}] * 2000), "more bones or nodes"),
        (inflate_accessor_counts, "corrupt"),
        (extend_duration, "the limit is 3600 s"),
    ],
)
def test_invalid_document_error_names_the_cause(writer, tmp_path, mutate, expected_message):
    mutate(writer)
    with pytest.raises(SignavoxError, match=expected_message):
        read_glb(writer, tmp_path)


def test_buffer_uri_is_not_followed(writer, tmp_path):
    data = writer.to_bytes()
    (tmp_path / "b").write_bytes(Glb.from_bytes(data).binary)
    start = data.index(b'"buffers":[{') + len('"buffers":[{')
    end = data.index(b"}", start)
    (tmp_path / "a.glb").write_bytes(data[:start] + b'"uri":"b"'.ljust(end - start) + data[end:])
    with pytest.raises(SignavoxError, match="never followed"):
        read_motion(tmp_path / "a.glb")


def test_step_and_cubic_spline_interpolation():
    key_times, times = np.array([0, 0.5, 2]), np.linspace(0, 2, 9)
    values, tangents = np.random.default_rng(0).normal(size=(2, 3, 2))
    spline = KeyframeTrack(key_times, np.stack([tangents, values, tangents], axis=1), "CUBICSPLINE")
    expected = CubicHermiteSpline(key_times, values, tangents)(times)
    np.testing.assert_allclose(spline.sample_values(times), expected)
    step_track = KeyframeTrack(key_times, values, "STEP")
    np.testing.assert_array_equal(step_track.sample_values(times), values.repeat([2, 6, 1], 0))


SMALL_VRMA = Glb.from_bytes(encode(Clip(np.full((2, 206), 0.1, np.float32)), "vrma"))


@settings(max_examples=300, deadline=None)
@given(
    st.lists(st.integers(0, 999), min_size=1, max_size=6),
    st.sampled_from([None, -1, 0, 1e300, 10**15, "a", [], {}, [0, 0, 0], True]),
)
def test_fuzzed_document_is_rejected_or_gives_finite_frames(tmp_path_factory, key_indices, value):
    writer = GlbWriter(SMALL_VRMA)
    child = writer.document
    for index in key_indices:
        if not (child and isinstance(child, dict | list)):
            break
        parent = child
        key = list(parent)[index % len(parent)] if isinstance(parent, dict) else index % len(parent)
        child = parent[key]
    parent[key] = copy.copy(value)
    with contextlib.suppress(SignavoxError):
        assert np.isfinite(read_glb(writer, tmp_path_factory.getbasetemp()).frames).all()


def test_animation_is_selected_by_name_or_index(clip, writer, tmp_path):
    (first,) = writer.document["animations"]
    second = copy.deepcopy(first) | {"name": "reversed"}
    for sampler in second["samplers"]:
        values = Glb.from_bytes(writer.to_bytes()).read_accessor(sampler["output"])
        sampler["output"] = writer.add_accessor(values[::-1].copy())
    # The face is a separate animation, as some exporters write it, and belongs to the first take.
    second["channels"].pop()
    face = {"name": "signing", "channels": [first["channels"].pop()], "samplers": first["samplers"]}
    writer.document["animations"] += [second, face]
    with pytest.raises(SignavoxError, match=r"0 'signing', 1 'reversed'\): give --animation"):
        read_glb(writer, tmp_path)
    for selector, step in (("signing", 1), ("reversed", -1), ("1", -1)):
        loaded = read_recording(tmp_path / "a.glb", animation=selector).clip
        assert_same_rotations(loaded.frames, clip.frames[::step])
        assert bool(loaded.face) == (step == 1)
    with pytest.raises(SignavoxError, match=r"'2' is not .* 1 'reversed'"):
        read_recording(tmp_path / "a.glb", animation="2")


def test_one_of_several_static_poses_is_not_chosen_silently(tmp_path):
    writer = GlbWriter(SMALL_VRMA)
    writer.document["animations"] *= 2
    with pytest.raises(SignavoxError, match="Multiple animations"):
        read_glb(writer, tmp_path)


def test_exports_with_the_origin_in_the_chest_are_read(clip, tmp_path, monkeypatch):
    """Release 0.2.0 wrote this origin."""
    monkeypatch.setattr(gltf, "_load_standing_avatar", load_avatar_glb)
    monkeypatch.setattr(bvh, "ORIGIN_HEIGHT", 0)
    for name in ("a.glb", "a.bvh"):
        write_motion(clip, tmp_path / name)
        assert_same_rotations(read_motion(tmp_path / name).frames, clip.frames)
