"""Runs a bundle's sign recognizer with ONNX Runtime."""

import numpy as np

from signavox.models.bundle import RECOGNIZER_GRAPH_FILE, TEMPLATES_FILE, Bundle, PlannerMetadata
from signavox.models.recognizer.decoding import (
    FRAMES_PER_ENCODER_STEP,
    NBestList,
    SignTemplates,
    TimeStepScores,
    penalize_isolated_letters,
    recognize_signs,
)
from signavox.models.signavox.onnx_runner import OnnxDevice, create_onnx_session
from signavox.motion.frame import Frames
from signavox.motion.hand_features import extract_hand_features

# Input is clamped, since an exception caused by one turn's outliers would fail the whole batch.
_MAX_ROTATION_RADIANS = 1e3


class RecognizerRunner:
    def __init__(self, bundle: Bundle, metadata: PlannerMetadata, device: OnnxDevice) -> None:
        self._templates = SignTemplates.load_npz(bundle.verify_file(TEMPLATES_FILE))
        self._is_letter = np.array([part.isalpha() for part in metadata.vocabulary.parts])
        # The graph is too small to benefit from more than one thread.
        graph_path = bundle.verify_file(RECOGNIZER_GRAPH_FILE)
        self._encoder = create_onnx_session(graph_path, 1, device=device)

    def recognize_frames(self, frames: Frames) -> NBestList:
        """Recognize a complete turn. `len(frames)` must be a multiple of `BLOCK_FRAMES`."""
        frames = np.nan_to_num(frames).clip(-_MAX_ROTATION_RADIANS, _MAX_ROTATION_RADIANS)
        features = extract_hand_features(frames)
        encoder_steps = features.reshape(-1, FRAMES_PER_ENCODER_STEP, *features.shape[1:])
        scores = TimeStepScores(*self._encoder.run(None, {"tracks": encoder_steps}))
        signs = recognize_signs(features, scores, self._templates)
        return penalize_isolated_letters(signs, self._is_letter)
