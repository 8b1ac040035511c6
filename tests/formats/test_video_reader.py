"""Video input, with unmocked MediaPipe tracking a rendering of the avatar."""

import os
import shutil
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import av
import numpy as np
import psutil
import pytest

from signavox.avatar.render import draw
from signavox.errors import SignavoxError
from signavox.formats.landmark_tracker import track_landmarks
from signavox.formats.read import read_motion
from signavox.motion.kinematics import compute_forward_kinematics
from support import report_missing_dependency

# The namespace has no route out, so a regression cannot reach a real host.
ISOLATE_NETWORK = ["unshare", "--map-root-user", "--net"]
LOOPBACK_PROXY = "http://127.0.0.1:9"


@pytest.fixture(scope="module", autouse=True)
def require_mediapipe():
    if not find_spec("mediapipe"):
        report_missing_dependency("the video extra is not installed")


@pytest.fixture(scope="module")
def sign_frame(clip):
    return clip.frames[(clip.signs[0].start + clip.signs[0].end) // 2]


@pytest.fixture
def video_path(tmp_path, sign_frame):
    with av.open(tmp_path / "a.mp4", "w", options={"movflags": "faststart"}) as container:
        stream = container.add_stream("h264", 15, width=480, height=360, options={"g": "1"})
        image = draw(sign_frame, size=(480, 360))
        for _ in range(24):
            container.mux(stream.encode(av.VideoFrame.from_image(image)))
        container.mux(stream.encode())
    return tmp_path / "a.mp4"


@pytest.fixture
def trace_connections(video_path, tmp_path):
    """A function that reads the video after `setup_code`, and returns the system calls of the
    whole process tree that name an IP address, DNS queries included."""
    if not (shutil.which("strace") and shutil.which("unshare")):
        report_missing_dependency("strace or unshare is not installed")
    if subprocess.run([*ISOLATE_NETWORK, "true"]).returncode:
        report_missing_dependency("network namespaces are not permitted")

    def run_traced(setup_code="", **variables):
        trace_path = tmp_path / "trace.txt"
        strace = ["strace", "-f", "--seccomp-bpf", "-o", trace_path]
        strace += ["-e", "trace=connect,sendto,sendmsg,sendmmsg"]
        code = f"{setup_code}\nfrom signavox.formats.read import read_motion\n"
        code += f"read_motion({str(video_path)!r})"
        command = [*ISOLATE_NETWORK, *strace, sys.executable, "-c", code]
        subprocess.run(command, env=os.environ | variables, check=True)
        return [line for line in trace_path.read_text().splitlines() if "AF_INET" in line]

    return run_traced


def run_convert(path):
    signavox = Path(sys.executable).with_name("signavox")
    command = [signavox, "convert", path, path.with_suffix(".json")]
    return subprocess.run(command, capture_output=True, text=True)


def test_video_of_the_avatar_converts_to_its_pose_without_log_output(video_path, sign_frame):
    result = run_convert(video_path)
    assert (result.returncode, result.stderr) == (0, "")
    clip = read_motion(video_path.with_suffix(".json"))
    assert (clip.fps, len(clip.frames)) == (15, 24)
    offsets = (
        compute_forward_kinematics(clip.frames[-1]).fingertips
        - compute_forward_kinematics(sign_frame).fingertips
    )[5:, :2]
    assert np.linalg.norm(offsets, axis=-1).mean() < 0.05


def test_truncated_video_and_playlist_are_rejected(video_path):
    playlist = video_path.with_name("list.mp4")
    playlist.write_text(f"ffconcat version 1.0\nfile {video_path.name}\n")
    assert "not a video" in run_convert(playlist).stderr
    video_path.write_bytes(video_path.read_bytes()[: video_path.stat().st_size // 2])
    assert "truncated" in run_convert(video_path).stderr


def test_unknown_codec_is_rejected(video_path):
    video_path.write_bytes(video_path.read_bytes().replace(b"avc1", b"zzzz"))
    with pytest.raises(SignavoxError, match="codec is not supported"):
        read_motion(video_path)


def test_tracker_makes_no_connection_whatever_the_proxy_variables(trace_connections):
    variables = {"https_proxy": LOOPBACK_PROXY, "all_proxy": LOOPBACK_PROXY, "no_proxy": "*"}
    variables |= {name.upper(): value for name, value in variables.items()}
    assert trace_connections(**variables) == []


def test_trace_shows_the_usage_report_when_the_proxy_is_usable(trace_connections):
    """The control for the previous test: MediaPipe does report within one short video."""
    calls = trace_connections(
        "from signavox.formats import landmark_tracker\n"
        f"landmark_tracker._UNUSABLE_PROXY = {LOOPBACK_PROXY!r}"
    )
    assert calls
    assert all('htons(9), sin_addr=inet_addr("127.0.0.1")' in call for call in calls)


def test_undetected_person_gives_zeros_and_the_environment_is_unchanged(sign_frame):
    image = np.asarray(draw(sign_frame, size=(481, 360)))
    expected_environment = dict(os.environ)
    landmarks = track_landmarks([image, np.zeros_like(image), image], 30)
    assert landmarks.any(axis=1).tolist() == [True, False, True]
    assert os.environ == expected_environment


def test_decoding_error_terminates_the_tracker_process():
    def decode_images():
        yield np.zeros((8, 8, 3), np.uint8)
        raise ValueError("corrupt frame")

    expected_children = set(psutil.Process().children())
    with pytest.raises(ValueError, match="corrupt frame"):
        track_landmarks(decode_images(), 30)
    assert set(psutil.Process().children()) <= expected_children


@pytest.mark.parametrize(
    ("source", "expected_message"),
    [
        (
            "import ctypes; ctypes.CDLL('libEGL.so.0.absent')",
            r"library libEGL\.so\.0\.absent\. .* apt-get install libegl1 libgles2",
        ),
        ("raise RuntimeError('invalid graph')", "status 1: RuntimeError: invalid graph"),
    ],
    ids=["missing_library", "exception"],
)
def test_tracker_failure_names_the_cause(
    video_path, tmp_path, monkeypatch, source, expected_message
):
    (tmp_path / "mediapipe.py").write_text(source)
    monkeypatch.syspath_prepend(tmp_path)
    with pytest.raises(SignavoxError, match=expected_message):
        read_motion(video_path)


def test_missing_extra_is_named_in_the_error(video_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "mediapipe", None)
    with pytest.raises(SignavoxError, match=r"\[video\]"):
        read_motion(video_path)
