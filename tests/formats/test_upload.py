import io
from functools import partial
from unittest.mock import Mock

import httpx
import numpy as np
import pytest

from signavox.avatar.glb import Glb, GlbWriter
from signavox.formats.options import BudgetExceededError, ReadBounds, ReadBudget
from signavox.formats.read import read_recording
from signavox.formats.write import MEDIA_TYPES, encode
from signavox.job_process import JobProcess
from signavox.motion.clip import Clip
from signavox.motion.landmarks.project import project

MEBIBYTE = 1 << 20
CAMERA = {"fps": 25, "size": "4x3"}


def upload_file(server, name, data, **options):
    params = {"name": name, **options}
    return httpx.post(f"{server}/v1/convert", params=params, content=data, timeout=60).json()


def encode_landmarks(landmarks):
    file = io.BytesIO()
    np.savez_compressed(file, landmarks=landmarks)
    return file.getvalue()


def test_rigs_and_landmarks_can_be_uploaded(server, clip):
    data = encode_landmarks(project(clip.frames))
    assert "give size WxH" in upload_file(server, "a.npz", data, fps=25)["error"]["message"]
    response = upload_file(server, "a.npz", data, fps=25, size="640x480")
    assert len(response["frames"]) == len(clip.frames)
    assert len(upload_file(server, "a.glb", encode(clip, "glb"))["signs"]) == len(clip.signs)


def test_video_and_uploads_over_the_frame_limits_are_rejected(server):
    assert upload_file(server, "a.mp4", b"x")["error"]["code"] == "unsupported_format"
    data = encode_landmarks(np.zeros((20_000, 258), np.int8))
    for fps, expected_message in ((120, "20000 frames"), (25, "max_output_seconds")):
        error = upload_file(server, "a.npz", data, fps=fps, size="4x3")["error"]
        assert expected_message in error["message"]


def test_upload_accepts_the_mirrored_and_animation_options(server, clip):
    writer = GlbWriter(Glb.from_bytes(encode(clip, "vrma")))
    writer.document["animations"] *= 2
    data = writer.to_bytes()
    assert "give animation" in upload_file(server, "a.vrma", data)["error"]["message"]
    response = upload_file(server, "a.vrma", data, animation="1", mirrored=True)
    hands = np.array(response["frames"])[:, 116:]
    np.testing.assert_allclose(hands, clip.mirror_sides().frames[:, 116:], atol=1e-3)


def encode_array(shape, dtype="f4"):
    np.save(file := io.BytesIO(), np.zeros(shape, dtype))
    return file.getvalue()


def encode_archive(key, shape, dtype="f4"):
    np.savez(file := io.BytesIO(), **{key: np.zeros(shape, dtype)})
    return file.getvalue()


def encode_long_clip(format, fps):
    """Return 601 s of motion. `fps` makes the decoded file larger than 1 MiB."""
    return encode(Clip(np.zeros((601 * fps, 206), np.float32), fps), format)


@pytest.mark.parametrize(
    ("name", "make_data", "options", "expected_message"),
    [
        *(
            (f"a.{suffix}", lambda: b"x" * (2 * MEBIBYTE), {}, message)
            for suffix, message in {
                "npz": "not a NumPy file",
                "json": "truncated or malformed",
                "glb": "not a binary glTF",
                "bvh": "expected HIERARCHY",
                "pose": "not a .pose file",
                "parquet": "not a Parquet file",
                "mp4": "Video input is disabled",
                "txt": "cannot be read",
            }.items()
        ),
        ("a.json", lambda: b'{"frames": [' + b"0," * MEBIBYTE, {}, "truncated"),
        ("a.npy", lambda: encode_array((2000, 206))[:-1000], {}, "truncated"),
        ("a.npy", lambda: encode_array((2000, 207)), {}, "contains array [2000, 207]"),
        ("a.npy", lambda: encode_array((2000, 206), "c8"), {}, "non-numeric"),
        ("a.npy", lambda: encode_array((2000, 258)), {}, "give size WxH"),
        ("a.npy", lambda: encode_array((2000, 179)), {}, "give fps"),
        ("a.npy", lambda: encode_array((15_001, 206), "i1"), {}, "max_output_seconds"),
        ("a.npy", lambda: encode_array((15_000, 258), "i1"), CAMERA, "15000 frames"),
        ("a.npz", lambda: encode_archive("poses", (2000, 207)), {}, "contains poses [2000, 207]"),
        ("a.npz", lambda: encode_archive("body_pose", (2000, 21, 3, 3)), {}, "rotation matrices"),
        ("a.npz", lambda: encode_archive("body_pose", (5000, 63)), {"fps": 1}, "5000.0 s"),
        *(
            (f"a.{format}", partial(encode_long_clip, format, fps), {}, "max_output_seconds")
            for format, fps in {"npz": 1, "glb": 4, "bvh": 3, "pose": 1}.items()
        ),
    ],
)
def test_large_invalid_upload_is_rejected_without_a_long_job(
    server, monkeypatch, name, make_data, options, expected_message
):
    monkeypatch.setattr(JobProcess, "run_job", run_long_job := Mock(return_value=b"{}"))
    data = make_data()
    assert len(data) > MEBIBYTE
    response = upload_file(server, name, data, **options)
    run_long_job.assert_not_called()
    assert expected_message in response["error"]["message"]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-32-be"])
def test_large_json_passes_the_header_check_in_any_encoding(tmp_path, encoding):
    (path := tmp_path / "a.json").write_text('\n {"frames": []}\r\n', encoding)
    with pytest.raises(BudgetExceededError):
        read_recording(path, bounds=ReadBounds(budget=ReadBudget(1, 1, 1)))


@pytest.mark.parametrize("format", MEDIA_TYPES)
@pytest.mark.parametrize("budget", [ReadBudget(40_000, 999, 999), ReadBudget(1 << 30, 1, 999)])
def test_every_reader_stops_at_its_budget(tmp_path, clip, format, budget):
    (path := tmp_path / f"a.{format}").write_bytes(encode(clip, format))
    with pytest.raises(BudgetExceededError):
        read_recording(path, bounds=ReadBounds(budget=budget))
