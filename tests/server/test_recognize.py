import io

import httpx
import numpy as np
import pytest

from signavox.formats.write import encode
from signavox.lexicon.sentence import MarkerSpan
from signavox.models.sequence import Hypothesis
from signavox.motion.landmarks.project import project
from signavox.protocol.recognized_turn import build_recognized_turn
from signavox.recognition.decoding import RecognizedSign
from signavox.recognition.turn_recognizer import Recognition
from signavox.translate import Utterance
from support import TIMEOUT_SECONDS, compose_frames


def post_file(server, name, content, **options):
    url, params = f"{server}/v1/recognize", {"name": name, **options}
    return httpx.post(url, params=params, content=content, timeout=TIMEOUT_SECONDS).json()


def encode_array(array):
    file = io.BytesIO()
    np.save(file, array)
    return file.getvalue()


def test_recognized_turn_rounds_confidences_and_omits_improbable_alternatives(translator):
    ranked = [("HUNGRY", 0.71234), ("WISH", 0.20049), ("TIRED", 0.01), ("SICK", 0.0099)]
    signs = [
        RecognizedSign((Hypothesis("IX-1p", 0.9),), 0, 1),
        RecognizedSign(tuple(map(Hypothesis._make, ranked)), 5, 6),
    ]
    marks = [MarkerSpan(kind="negation", start=1, end=2)]
    assert build_recognized_turn(Recognition(signs, marks), translator.lexicon).model_dump() == {
        "glosses": ["IX-1p", "HUNGRY"],
        "confidence": 0.806,
        "confidences": [0.9, 0.712],
        "english": "I am not hungry.",
        "alternatives": [
            [],
            [{"gloss": "WISH", "confidence": 0.2}, {"gloss": "TIRED", "confidence": 0.01}],
        ],
        "marks": [{"kind": "negation", "start": 1, "end": 2}],
    }


def test_landmarks_are_recognized(server, translator):
    content = encode_array(project(compose_frames(translator, "THANK-YOU")))
    assert "give size WxH" in post_file(server, "a.npy", content, fps=25)["error"]["message"]
    turn = post_file(server, "a.npy", content, fps=25, size="640x480")
    assert (turn["glosses"], turn["english"], turn["marks"]) == (["THANK-YOU"], "Thank you.", [])


@pytest.mark.parametrize("fps", [15, 60])
def test_face_track_marks_a_question_at_any_frame_rate(server, translator, fps):
    clip, _ = translator.synthesize_clip(Utterance(glosses="MOTHER yes_no[HUNGRY]"))
    turn = post_file(server, "a.json", encode(clip.resample_to_fps(fps), "json"))
    assert turn["english"] == "Is Mother hungry?"
    assert turn["marks"] == [{"kind": "yes_no", "start": 1, "end": 2}]


def test_file_over_the_request_limit_is_recognized_across_chunks(server, translator):
    frames = compose_frames(translator, "MOTHER")
    # The first sign spans the chunk boundary at 30 s.
    rest = frames[:1].repeat(750 - len(frames) // 2, axis=0)
    landmarks = project(np.concatenate([rest, frames, compose_frames(translator, "HUNGRY")]))
    content = encode_array(landmarks.astype(np.float64))
    assert len(content) > 1 << 20
    turn = post_file(server, "a.npy", content, fps=25, size="640x480")
    assert turn["glosses"] == ["MOTHER", "HUNGRY"]


@pytest.mark.parametrize("frame_count", [1, 50])
def test_motionless_file_has_no_glosses(server, translator, frame_count):
    content = encode_array(compose_frames(translator, "YES")[:1].repeat(frame_count, axis=0))
    turn = post_file(server, "a.npy", content, fps=25, hands="flat")
    assert (turn["glosses"], turn["confidence"], turn["english"]) == ([], 0, "")


def test_unreadable_uploads_are_rejected_by_name(server):
    assert post_file(server, "a.mp4", b"x")["error"]["code"] == "unsupported_format"
    content = encode_array(np.zeros((9, 258)))
    error = post_file(server, "room.npy", content, fps=25, size="4x3")["error"]
    assert error["message"].startswith("room.npy: No person was detected")
