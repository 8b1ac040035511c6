"""Recognition of a video, landmark or motion file, shared by the command and the route."""

from pathlib import Path

import numpy as np

from signavox.formats.options import ReadOptions
from signavox.formats.read import read_landmark_recording
from signavox.lexicon.lexicon import Lexicon
from signavox.protocol.messages import RecognizedTurn
from signavox.protocol.recognized_turn import build_recognized_turn
from signavox.recognition.nonmanuals import compute_brow_height
from signavox.recognition.recognizer import SignRecognizer
from signavox.recognition.turn_recognizer import recognize_landmarks


def recognize_file(
    recognizer: SignRecognizer, lexicon: Lexicon, path: Path, options: ReadOptions
) -> RecognizedTurn:
    """Recognize `path` as one turn. The brows of its `face` track, if any, mark questions."""
    landmarks, fps, aspect, face = read_landmark_recording(path, options)
    brow_heights = np.zeros(len(landmarks), np.float32)
    for index, weights in enumerate(zip(*face.values(), strict=True)):
        brow_heights[index] = compute_brow_height(dict(zip(face, weights, strict=True)))
    recognition = recognize_landmarks(recognizer, landmarks, fps, aspect, brow_heights)
    return build_recognized_turn(recognition, lexicon)
