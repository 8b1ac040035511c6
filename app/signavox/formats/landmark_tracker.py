"""MediaPipe's HolisticLandmarker, in a subprocess.

Its native library posts usage metrics to Google, with no opt-out, and logs to stderr. A subprocess
has its own environment and stderr, so both are contained without changing the caller's.

The parent writes pickled RGB arrays to stdin. At end of input, the subprocess writes one float32
landmark row per image to stdout.
"""

import os
import pickle
import re
import subprocess
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryFile
from typing import Any

import numpy as np
from numpy.typing import NDArray

from signavox.errors import SignavoxError
from signavox.motion.landmarks import layout
from signavox.motion.rotations import FloatArray

type RgbImage = NDArray[np.uint8]

_STATIC_DIR = Path(__file__).parents[1] / "web" / "static"
# MediaPipe sends with libcurl, which rejects this proxy's scheme before any DNS query or connect.
_UNUSABLE_PROXY = "disabled://127.0.0.1:1"
_MISSING_LIBRARY = re.compile(r"(\S+): cannot open shared object file")
_SYSTEM_PACKAGES = "libegl1 libgles2 libgl1 libglib2.0-0"


def track_landmarks(images: Iterable[RgbImage], fps: float) -> NDArray[np.float32]:
    """Return the landmarks [T, LANDMARK_SIZE] of `images`, which are 1 / `fps` seconds apart."""
    command = [sys.executable, "-P", "-m", __name__, str(_find_model_bundle()), str(fps)]
    with (
        TemporaryFile() as log_file,
        subprocess.Popen(
            command,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=log_file,
            env=_build_environment(),
        ) as process,
    ):
        assert process.stdin is not None
        try:
            # If the subprocess exits early, its exit status and log give the cause.
            with suppress(BrokenPipeError):
                for image in images:
                    pickle.dump(image, process.stdin)
        except BaseException:
            process.kill()
            raise
        finally:
            output, _ = process.communicate()
        if process.returncode:
            log_file.seek(0)
            raise _build_error(process.returncode, log_file.read().decode(errors="replace"))
    return np.frombuffer(output, np.float32).reshape(-1, layout.LANDMARK_SIZE).copy()


def _find_model_bundle() -> Path:
    if path := next(_STATIC_DIR.glob("mediapipe/*/holistic.task"), None):
        return path
    raise SignavoxError(
        "missing_model", 'holistic.task is not built. pip install ".[video]" builds it.'
    )


def _build_environment() -> dict[str, str]:
    """Copy the environment without its proxy variables: `no_proxy` would bypass `https_proxy`."""
    inherited = {
        name: value for name, value in os.environ.items() if not name.lower().endswith("_proxy")
    }
    return inherited | {
        "https_proxy": _UNUSABLE_PROXY,
        "all_proxy": _UNUSABLE_PROXY,
        # The caller may have extended sys.path at run time.
        "PYTHONPATH": os.pathsep.join(map(str, sys.path)),
    }


def _build_error(exit_status: int, log: str) -> SignavoxError:
    if match := _MISSING_LIBRARY.search(log):
        return SignavoxError(
            "missing_library",
            f"Reading video needs the system library {match[1]}. "
            f"On Debian or Ubuntu: apt-get install {_SYSTEM_PACKAGES}",
        )
    last_line = log.strip().rpartition("\n")[2][:300]
    return SignavoxError(
        "tracker_failed", f"The MediaPipe process exited with status {exit_status}: {last_line}"
    )


def _run_tracker(model_path: str, fps: float) -> None:
    # Only landmarks may reach the parent's pipe, so library output to stdout goes to the log.
    output = os.fdopen(os.dup(sys.stdout.fileno()), "wb")
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())

    from mediapipe import Image, ImageFormat
    from mediapipe.tasks.python import BaseOptions, vision

    options = vision.HolisticLandmarkerOptions(
        BaseOptions(model_asset_path=model_path), running_mode=vision.RunningMode.VIDEO
    )
    rows = []
    with vision.HolisticLandmarker.create_from_options(options) as landmarker:
        for index, image in enumerate(_receive_images()):
            timestamp_ms = round(1000 * index / fps)
            result = landmarker.detect_for_video(Image(ImageFormat.SRGB, image), timestamp_ms)
            rows.append(_build_row(result).tobytes())
    with output:
        output.writelines(rows)


def _receive_images() -> Iterator[RgbImage]:
    with suppress(EOFError):
        while True:
            yield pickle.load(sys.stdin.buffer)


def _build_row(result: Any) -> NDArray[np.float32]:
    hands = [result.left_hand_landmarks, result.right_hand_landmarks]
    return layout.join_landmarks(
        _convert_landmarks(result.pose_landmarks, layout.POSE_LANDMARK_COUNT),
        np.stack([_convert_landmarks(hand, layout.HAND_LANDMARK_COUNT)[:, :3] for hand in hands]),
    )


def _convert_landmarks(landmarks: Sequence[Any], point_count: int) -> FloatArray:
    """Return x, y, z and visibility [`point_count`, 4], or zeros for an undetected part."""
    if not landmarks:
        return np.zeros((point_count, 4))
    return np.array([(point.x, point.y, point.z, point.visibility or 0) for point in landmarks])


if __name__ == "__main__":
    _run_tracker(sys.argv[1], float(sys.argv[2]))
