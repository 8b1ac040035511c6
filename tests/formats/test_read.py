import contextlib
import errno
import io
import json
import os
import pickle
import warnings
import zipfile

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from signavox.errors import LimitError, SignavoxError
from signavox.formats.options import ReadBounds
from signavox.formats.read import read_motion, read_recording
from signavox.formats.write import encode, write_motion
from signavox.motion.clip import Clip, SignSpan

FRAMES = [[0.0] * 206] * 2
SIGN = {"gloss": "A", "start": 0, "end": 2, "source": "lexicon"}
SMALL_CLIP = Clip(np.float32(FRAMES), 25, (SignSpan(**SIGN),), {"jawOpen": np.float32([0, 1])})


def assert_same_clip(clip, expected):
    assert (clip.fps, clip.signs) == (expected.fps, expected.signs)
    assert set(clip.face) == set(expected.face)
    np.testing.assert_array_equal(clip.frames, expected.frames)
    for name, weights in clip.face.items():
        np.testing.assert_array_equal(weights, expected.face[name])


def save_to_bytes(save, *arrays, **named_arrays):
    file = io.BytesIO()
    save(file, *arrays, **named_arrays)
    return file.getvalue()


@pytest.mark.parametrize("name", ["a.json", "a.npz", "a.JSON", "a.Npz"])
@pytest.mark.parametrize("fps", [25, 29.97, 60])
def test_json_and_npz_round_trip_losslessly(clip, tmp_path, name, fps):
    clip = clip.resample_to_fps(fps)
    write_motion(clip, tmp_path / name)
    assert_same_clip(read_motion(tmp_path / name), clip)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_reads_json_with_bom_utf16_and_crlf(clip, tmp_path, encoding):
    text = json.dumps(json.loads(encode(clip, "json")), indent=1, ensure_ascii=False)
    (tmp_path / "a.json").write_text(text, encoding, newline="\r\n")
    assert_same_clip(read_motion(tmp_path / "a.json"), clip)


@pytest.mark.parametrize(
    "extra_fields",
    [{"gloss": "A"}, {"signs": [], "face": {}, "transition": "braid", "warnings": ["a"]}],
)
def test_reads_rest_response_json(tmp_path, extra_fields):
    (tmp_path / "a.json").write_text(json.dumps({"fps": 25, "frames": FRAMES} | extra_fields))
    assert_same_clip(read_motion(tmp_path / "a.json"), Clip(np.float32(FRAMES)))


@pytest.mark.parametrize(
    ("overrides", "expected_message"),
    [
        ({"fps": None}, "give --fps"),
        ({"fps": True}, "fps"),
        ({"fps": -1}, "1 to 1000 fps"),
        ({"format_version": 2}, "format_version is 2"),
        ({"frames": []}, "no frames"),
        ({"frames": 3}, "shape"),
        ({"frames": [[0] * 206, [0]]}, "differ in length"),
        ({"frames": [[0] * 205]}, "206"),
        ({"frames": [[None] * 206]}, "non-numeric"),
        ({"frames": [[float("nan")] * 206]}, "NaN"),
        ({"signs": [SIGN | {"end": 3}]}, "Sign 0 has start 0 and end 3"),
        ({"signs": [SIGN | {"source": "guess"}]}, "signs.0.source"),
        ({"signs": [SIGN | {"gloss": "\ud800"}]}, "signs.0.gloss"),
        ({"face": [1]}, "must map"),
        ({"face": {"wink": [0, 0]}}, "not an ARKit"),
        ({"face": {"jawOpen": [0]}}, "each of 2 frames"),
        ({"face": {"jawOpen": [0, 100]}}, "between 0 and 1"),
        ({"face": {"jawOpen": [0, float("nan")]}}, "between 0 and 1"),
    ],
)
def test_invalid_json_is_rejected(tmp_path, overrides, expected_message):
    (tmp_path / "a.json").write_text(json.dumps({"fps": 25, "frames": FRAMES} | overrides))
    with pytest.raises(SignavoxError, match=expected_message):
        read_motion(tmp_path / "a.json")


FITTED_FORMATS = ("pose", "glb", "vrma", "bvh")
HUGE_HEADER = {"descr": "<f4", "fortran_order": False, "shape": (10**12, 206)}
INVALID_FILES = [
    ("empty.npz", b"", "is empty"),
    ("truncated.json", encode(SMALL_CLIP, "json")[:-9], "truncated"),
    ("deep.json", b"[" * 100_000, "malformed"),
    ("list.json", b"[]", "must be an object"),
    ("error.json", b'{"error": {}}', 'no "frames"'),
    ("truncated.npz", encode(SMALL_CLIP, "npz")[:-99], "truncated"),
    ("truncated.npy", save_to_bytes(np.save, np.float32(FRAMES))[:-9], "truncated"),
    ("huge.npy", save_to_bytes(np.lib.format.write_array_header_1_0, HUGE_HEADER), "truncated"),
    ("text.npy", b"0 0 0", "not a NumPy file"),
    ("pickle.npy", pickle.dumps(FRAMES), "pickled"),
    ("objects.npy", save_to_bytes(np.save, {"poses": FRAMES}), "pickled"),
    ("objects.npz", save_to_bytes(np.savez, poses={"a": 1}), "pickled"),
    ("a.pkl", pickle.dumps(FRAMES), "never loaded"),
    ("a.fbx", b"x", ".fbx files cannot be read"),
    *(
        (f"truncated.{format}", encode(SMALL_CLIP, format)[:-99], "truncated")
        for format in FITTED_FORMATS
    ),
    *((f"a.{format}", pickle.dumps(FRAMES), "is not an? ") for format in FITTED_FORMATS),
    ("lists.json", b"[" + b"[]," * 10**6 + b"[]]", "more lists"),
    ("bare", b"x", "no extension"),
]


@pytest.mark.parametrize(
    ("name", "data", "expected_message"), INVALID_FILES, ids=[case[0] for case in INVALID_FILES]
)
def test_invalid_file_error_names_the_path_and_cause(tmp_path, name, data, expected_message):
    (tmp_path / name).write_bytes(data)
    with pytest.raises(SignavoxError, match=f"{name}: .*{expected_message}"):
        read_motion(tmp_path / name)


def test_missing_file_and_empty_directory_are_rejected(tmp_path):
    with pytest.raises(SignavoxError, match="No such file"):
        read_motion(tmp_path / "a.json")
    with pytest.raises(SignavoxError, match="not a file"):
        read_motion(tmp_path)


@pytest.mark.parametrize("name", ["a.json", "body.npz", "hands.npz", "face.npz"])
@pytest.mark.parametrize("error_number", [errno.ENAMETOOLONG, errno.ELOOP])
def test_os_error_is_not_reported_as_a_missing_file(tmp_path, name, error_number):
    """`Path.exists` returns False for these errors, which would silently skip an optional fit."""
    hand_poses = dict.fromkeys(("left_hand_pose", "right_hand_pose"), np.zeros((2, 45)))
    np.savez(tmp_path / "body.npz", body_pose=np.zeros((2, 63)), fps=30, **hand_poses)
    assert len(read_motion(tmp_path).frames) == 2
    link = tmp_path / name
    link.unlink(missing_ok=True)
    link.symlink_to(name if error_number == errno.ELOOP else "a" * 300)
    with pytest.raises(SignavoxError, match=f"{name}: {os.strerror(error_number)}") as error:
        read_motion(link if name == "a.json" else tmp_path)
    assert error.value.code == "unreadable_file"


def test_decompressed_size_over_the_limit_is_rejected(tmp_path):
    archive = zipfile.ZipFile(tmp_path / "a.npz", "w", zipfile.ZIP_DEFLATED, compresslevel=1)
    with archive, archive.open("poses.npy", "w") as member:
        for _ in range((ReadBounds().max_bytes >> 20) + 1):
            member.write(bytes(1 << 20))
    with pytest.raises(LimitError, match="decompressed size is 513 MiB"):
        read_motion(tmp_path / "a.npz")


def test_duration_over_one_hour_is_rejected(tmp_path):
    np.save(tmp_path / "a.npy", np.zeros((3601, 206), np.float16))
    with pytest.raises(LimitError, match="3600 s"):
        read_motion(tmp_path / "a.npy", fps=1)


PAPER_DOCUMENT = {"gloss": "A", "core_span": [1, 1], "segment": {"fps": 30}} | {
    name: [value] * 2 * width
    for name, value, width in (("body", 0.1, 63), ("rhands", 0.2, 45), ("lhands", 0.3, 45))
}
PAPER_DOCUMENT["facial_expression"] = ([1.0] * 50 + [0.05] * 3) * 2


@pytest.mark.parametrize("separator", "_ ")
def test_reads_signavox_w_json(tmp_path, separator):
    (tmp_path / "a.json").write_text(json.dumps(PAPER_DOCUMENT).replace("_", separator))
    frames = np.float32([np.repeat([0.1, 1, 0.05, 0.2, 0.3], [63, 50, 3, 45, 45])] * 2)
    expected = Clip(frames, 30, (SignSpan("A", 1, 2, "lexicon"),))
    assert_same_clip(read_motion(tmp_path / "a.json"), expected)
    (tmp_path / "a.json").write_text(json.dumps(PAPER_DOCUMENT | {"lhands": [0] * 89}))
    with pytest.raises(SignavoxError, match='"lhands" has 89 values'):
        read_motion(tmp_path / "a.json")


def test_read_bounds_limit_decoded_size_frame_count_and_video(tmp_path):
    np.savez_compressed(tmp_path / "a.npz", poses=np.zeros((2000, 206), np.int8))
    with pytest.raises(LimitError, match="As float32"):
        read_recording(tmp_path / "a.npz", bounds=ReadBounds(max_bytes=1 << 20))
    for format in FITTED_FORMATS:
        write_motion(SMALL_CLIP, tmp_path / f"a.{format}")
        with pytest.raises(LimitError, match="has 2 frames"):
            read_recording(tmp_path / f"a.{format}", bounds=ReadBounds(max_fitted_frames=1))
    (tmp_path / "a.mp4").write_bytes(b"x")
    with pytest.raises(SignavoxError, match="Video input is disabled"):
        read_recording(tmp_path / "a.mp4", bounds=ReadBounds(allow_video=False))


VALID_FILES = {
    "a.json": encode(SMALL_CLIP, "json"),
    "a.npz": encode(SMALL_CLIP, "npz"),
    "b.npz": save_to_bytes(np.savez_compressed, smplx=np.zeros((2, 182))),
    "a.npy": save_to_bytes(np.save, np.zeros((1, 182), np.float16)),
    "b.json": json.dumps(PAPER_DOCUMENT).encode(),
} | {f"a.{format}": encode(SMALL_CLIP, format) for format in ("pose", "vrma", "bvh")}


@settings(max_examples=600)
@given(
    st.sampled_from(sorted(VALID_FILES)), st.integers(0, 10**6), st.binary(min_size=1, max_size=4)
)
def test_fuzzed_file_is_rejected_or_gives_valid_frames(tmp_path_factory, name, offset, noise):
    data, path = bytearray(VALID_FILES[name]), tmp_path_factory.getbasetemp() / name
    offset %= len(data)
    data[offset : offset + len(noise)] = noise
    path.write_bytes(data)
    with contextlib.suppress(SignavoxError):
        frames = read_motion(path).frames
        assert frames.shape[1] == 206
        assert np.isfinite(frames).all()


@pytest.mark.parametrize("name", ["a.pkl", "a.npy"])
def test_pickle_error_gives_code_that_converts_the_file(tmp_path, monkeypatch, name):
    monkeypatch.chdir(tmp_path)
    arrays = {"frames": SMALL_CLIP.frames + 0.5, "notes": {"a": None}}
    (tmp_path / "a.pkl").write_bytes(pickle.dumps(arrays))
    np.save("a.npy", arrays)
    with pytest.raises(SignavoxError, match="never loaded") as error:
        read_motion(name)
    with warnings.catch_warnings(action="ignore", category=ResourceWarning):
        exec(
            "\n".join(str(error.value).split("`")[1::2]),
            {"path": name, "numpy": np, "pickle": pickle},
        )
    np.testing.assert_array_equal(read_motion("motion.npz").frames, arrays["frames"])


def test_error_quotes_only_the_start_of_a_long_value(tmp_path):
    path = tmp_path / "a.bvh"
    path.write_bytes(encode(SMALL_CLIP, "bvh").replace(b"Time: 0.04", b"Time: " + b"x" * 500))
    with pytest.raises(SignavoxError, match=r"Frame Time 'x{80}' is not"):
        read_motion(path)
