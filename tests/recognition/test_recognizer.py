"""The shipped recognizers, on composed signing."""

import numpy as np
import pytest

from signavox.lexicon.glosses import get_citation_form
from signavox.lexicon.recorded import (
    RecordingSource,
    SignTake,
    StoredSign,
    write_store,
)
from signavox.models.bundle import Bundle
from signavox.models.recognizer.config import FLUSH_FRAMES
from signavox.models.recognizer.keypoints import KEYPOINT_COUNT, project_keypoints
from signavox.models.recognizer.manifest import list_recognizers
from signavox.motion.frame import HAND_COLUMNS
from signavox.motion.landmarks.project import Camera, project
from signavox.motion.mirror import mirror_frames
from signavox.motion.skeleton import Side
from signavox.recognition.decoding import assemble_glosses
from signavox.recognition.recognizer import load_recognizer
from signavox.recognition.rescoring import SignRescorer
from signavox.recognition.turn_recognizer import TurnRecognizer, recognize_landmarks
from signavox.session.user_turn import convert_recognition
from signavox.translate import Translator, Utterance
from signavox_starter import BUNDLE_DIR
from support import compose_frames

NEW_SIGN = """format 1
WRITTEN: written
  right ILY up/left at forehead
  then right at chest-side x2
"""


def recognize_frames(recognizer, frames):
    return recognize_landmarks(recognizer, project(frames), 25, Camera().aspect)


def recognize_glosses(recognizer, frames):
    return " ".join(sign.gloss for sign in recognize_frames(recognizer, frames).signs)


@pytest.mark.parametrize(
    "glosses", ["9 1 1", "312", "fs-EMMA", "ROOM 204", "POSS-1p NAME fs-PRIYA fs-PATEL"]
)
def test_names_and_numbers_come_through_whole(recognizer, translator, glosses):
    assert recognize_glosses(recognizer, compose_frames(translator, glosses)) == glosses


@pytest.mark.parametrize(
    ("text", "expected"), [("At 4.", "TIME 4"), ("11/11/1990", "11 11 YEAR-1990")]
)
def test_times_and_dates_keep_every_digit(recognizer, translator, text, expected):
    frames = translator.synthesize_clip(Utterance(text=text))[0].frames
    assert recognize_glosses(recognizer, frames) == expected


def test_commercial_use_recognizer_reads_composed_signing(translator):
    recognizer = load_recognizer(Bundle.from_directory(BUNDLE_DIR), translator.lexicon, True)
    assert recognizer.metadata.provenance.licence == "Apache-2.0"
    glosses = "HELLO IX-1p WANT COFFEE"
    assert recognize_glosses(recognizer, compose_frames(translator, glosses)) == glosses


def test_both_recognizers_have_a_prototype_for_every_starter_sign(translator):
    """A missing one would be embedded at every start."""
    expected = set(map(get_citation_form, translator.lexicon.entries))
    for metadata in list_recognizers(BUNDLE_DIR):
        assert expected - set(metadata.labels) == set()


def test_result_depends_on_neither_chunk_sizes_nor_handedness(recognizer, translator):
    frames = compose_frames(translator, "MOTHER LIKE SCHOOL")
    expected = recognize_frames(recognizer, frames).signs
    assert [sign.gloss for sign in expected] == ["MOTHER", "LIKE", "SCHOOL"]
    assert recognize_glosses(recognizer, mirror_frames(frames)) == "MOTHER LIKE SCHOOL"
    results = []
    for chunk_count in (1, 23):
        turn_recognizer = TurnRecognizer(recognizer)
        for chunk in np.array_split(project_keypoints(frames), chunk_count):
            turn_recognizer.push_keypoints(chunk)
            turn_recognizer.build_recognition()
        results.append([sign.confidence for sign in turn_recognizer.build_recognition().signs])
    assert results[0] == pytest.approx(results[1], abs=1e-3)


def test_incremental_assembly_equals_assembly_of_all_labels(recognizer, translator):
    glosses = "MOTHER WANT $26.50 TIME 3:30 fs-ANN fs-LEE IX-1p negation[LIKE COFFEE] BOOK " * 3
    keypoints = project_keypoints(compose_frames(translator, glosses))
    flush = np.zeros((FLUSH_FRAMES, KEYPOINT_COUNT, 3), np.float32)
    steps = recognizer.encoders.create_stream().push_keypoints(np.concatenate([keypoints, flush]))
    finder = recognizer.create_emission_finder()
    emissions, rescorer = (
        finder.push_steps(steps) + finder.close_segment(),
        SignRescorer(recognizer),
    )
    labels = rescorer.push_steps(np.concatenate([keypoints, flush]), steps, emissions)
    labels = [label for label in labels + rescorer.flush_labels() if label.confidence >= 0.1]
    whole, streamed = TurnRecognizer(recognizer), TurnRecognizer(recognizer)
    whole.push_keypoints(keypoints)
    for index, chunk in enumerate(np.array_split(keypoints, 50)):
        (streamed.push_keypoints if index % 5 < 3 else streamed.defer_keypoints)(chunk)
    recognition = streamed.build_recognition()
    assert [s.gloss for s in recognition.signs] == [s.gloss for s in assemble_glosses(labels)]
    assert recognition.marks == whole.build_recognition().marks != []


def test_brows_mark_a_question_and_change_no_sign(recognizer, translator):
    landmarks = project(compose_frames(translator, "IX-2p WANT COFFEE")).repeat(2, axis=0)
    neutral, raised = (
        recognize_landmarks(recognizer, landmarks, 50, Camera().aspect, np.full(len(landmarks), h))
        for h in (0.0, 0.9)
    )
    assert ([span.kind for span in raised.marks], neutral.marks) == (["yes_no"], [])
    assert raised.signs == neutral.signs


def test_a_headshake_alone_negates(recognizer, translator):
    negated = recognize_frames(
        recognizer, compose_frames(translator, "IX-1p negation[WANT COFFEE]")
    )
    assert [span.kind for span in negated.marks] == ["negation"]
    glosses = [sign.gloss for sign in convert_recognition(negated, translator.lexicon).signs]
    assert glosses == ["IX-1p", "NOT", "WANT", "COFFEE"]
    assert not recognize_frames(recognizer, compose_frames(translator, "IX-1p WANT COFFEE")).marks


def test_imported_and_newly_written_signs_are_recognized_without_training(translator, tmp_path):
    """Each new sign has one sign's arm movement and another's handshape."""
    lexicon = translator.lexicon
    stroke = lexicon.get_sign("HELLO").frames.copy()
    stroke[:, HAND_COLUMNS[Side.RIGHT]] = lexicon.get_sign("fs-Y").frames[
        0, HAND_COLUMNS[Side.RIGHT]
    ]
    take = SignTake(stroke, RecordingSource("test", "CC0"))
    write_store(tmp_path, [StoredSign("RECORDED", ("recorded",), "stated", [take])])
    (tmp_path / "new.signs").write_text(NEW_SIGN)
    extended = Translator([tmp_path])
    recognizer = load_recognizer(Bundle.from_directory(BUNDLE_DIR), extended.lexicon, False)
    glosses = "IX-1p RECORDED COFFEE WRITTEN"
    assert recognize_glosses(recognizer, compose_frames(extended, glosses)) == glosses
