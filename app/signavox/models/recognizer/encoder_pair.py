"""A recognizer's two networks in ONNX Runtime: the streaming encoder and the segment encoder."""

from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from signavox.models.recognizer.config import SEGMENT_FRAMES, SignEncoderConfig
from signavox.models.recognizer.encoder_stream import EncoderStream
from signavox.models.recognizer.keypoints import Keypoints
from signavox.models.signavox.onnx_runner import create_onnx_session


class EncoderPair:
    """Safe to share between threads. `config` is the streaming encoder's."""

    def __init__(self, stream_path: Path, segment_path: Path, config: SignEncoderConfig) -> None:
        self.config = config
        self._stream_session = create_onnx_session(stream_path, 1)
        self._segment_session = create_onnx_session(segment_path, 1, enable_memory_pattern=True)

    def create_stream(self) -> EncoderStream:
        return EncoderStream(self._stream_session, self.config)

    def embed_segment(self, keypoints: Keypoints) -> NDArray[np.float32]:
        """Return the unit embedding of the one sign in `keypoints`, which may have any length."""
        inputs = {"keypoints": resample_segment(keypoints)[None]}
        return np.asarray(self._segment_session.run(None, inputs)[0][0])


def resample_segment(keypoints: Keypoints) -> Keypoints:
    """Return `SEGMENT_FRAMES` evenly spaced frames of `keypoints`."""
    return keypoints[np.linspace(0, len(keypoints) - 1, SEGMENT_FRAMES).round().astype(np.intp)]
