"""Turn-taking, partial results, camera warnings and non-manual markers at a live camera."""

import numpy as np
import pytest

from signavox.motion.frame import HAND_COLUMNS
from signavox.motion.interpolation import concatenate_with_transitions
from signavox.motion.landmarks.layout import join_landmarks, split_landmarks
from signavox.motion.landmarks.project import Camera, project
from signavox.motion.rest import rest_frame
from signavox.motion.skeleton import Side
from signavox.translate import Utterance
from support import compose_frames
from websocket_client import connect_session

pytestmark = pytest.mark.parametrize("server_factory", ["in-process"], indirect=True)

CAMERA_OPTIONS = {"input": "landmarks", "aspect": Camera().aspect, "turn_detection": "hands_down"}
REST = np.tile(rest_frame(), (50, 1))


def detect_turns(server, landmarks, **options):
    """Return each committed turn's glosses, and the notices."""
    with connect_session(server, reply="manual", **CAMERA_OPTIONS | options) as session:
        session.send_frames(landmarks)
        turns = session.receive_pending().messages
    return [" ".join(turn["glosses"]) for turn in turns], session.notices


def list_warning_codes(notices):
    return [notice["code"] for notice in notices if notice["type"] == "input.warning"]


@pytest.fixture(scope="module")
def sentence(translator):
    """The landmarks of MOTHER WANT COFFEE and then rest, and the last frame of WANT."""
    clip = translator.synthesize_clip(Utterance(glosses="MOTHER WANT COFFEE"))[0]
    return project(np.concatenate([clip.frames, REST])), clip.signs[1].end - 1


@pytest.fixture(scope="module")
def head_scratch(translator):
    frames = np.tile(translator.lexicon.get_sign("KNOW").frames[0], (40, 1))
    columns = HAND_COLUMNS[Side.RIGHT]
    flexion = 1 + 0.4 * np.sin(np.arange(40))[:, None]
    frames[:, columns] = rest_frame()[columns] * flexion
    return project(concatenate_with_transitions([REST[:5], frames, REST], [10, 10])[0])


def test_partial_glosses_arrive_while_the_turn_is_signed(server, sentence):
    turns, notices = detect_turns(server, sentence[0])
    assert turns == ["MOTHER WANT COFFEE"]
    partials = [" ".join(notice["glosses"]) for notice in notices]
    assert (partials[0], partials[-1]) == ("", turns[0])
    assert {"MOTHER", "MOTHER WANT"} & set(partials)


@pytest.mark.parametrize("is_tracked", [True, False])
def test_a_second_of_hesitation_or_lost_tracking_does_not_split_a_turn(
    server, sentence, is_tracked
):
    landmarks, index = sentence
    paused = np.insert(landmarks, [index + 1] * 25, landmarks[index] * is_tracked, axis=0)
    assert detect_turns(server, paused)[0] == ["MOTHER WANT COFFEE"]


def test_end_of_turn_seconds_sets_how_long_a_rest_ends_a_turn(server, sentence):
    twice = np.concatenate([sentence[0], sentence[0], project(REST)])
    assert len(detect_turns(server, twice)[0]) == 2
    assert len(detect_turns(server, twice, end_of_turn_seconds=3.5)[0]) == 1


def test_a_hand_resting_in_view_does_not_hold_the_turn_open(server, translator):
    pose, hands = split_landmarks(
        project(np.concatenate([compose_frames(translator, "HELLO"), REST]))
    )
    relaxed_hand = split_landmarks(project(REST[:1], Camera(distance=3)))[1][0, Side.LEFT]
    hands[:, Side.LEFT] = 2 * (relaxed_hand - relaxed_hand[0]) + (0.6, 0.5, 0)
    assert detect_turns(server, join_landmarks(pose, hands))[0] == ["HELLO"]


def test_only_recognized_signing_interrupts_a_response(server, sentence, head_scratch):
    with connect_session(server, lead_seconds=0, **CAMERA_OPTIONS) as session:
        session.send("response.create", glosses="HELLO " * 100)
        session.receive_until("block")
        session.send_frames(head_scratch)
        assert not session.receive_pending().filter_by_type("response.done")
        session.send_frames(sentence[0][: -len(REST)])
        assert session.receive_until().done["status"] == "cancelled"


def test_without_interrupt_a_turn_waits_for_the_response(server, sentence):
    with connect_session(server, lead_seconds=0, interrupt=False, **CAMERA_OPTIONS) as session:
        session.send("response.create", glosses="HELLO " * 100)
        session.receive_until("block")
        session.send_frames(sentence[0])
        message_types = {message["type"] for message in session.receive_pending().messages}
        assert message_types <= {"block", "response.sign"}
        session.send("response.cancel")
        session.send_frames(project(REST[:8]))
        assert session.receive_until("turn.understood").done["glosses"][-1] == "COFFEE"


def test_each_camera_problem_is_reported_once(server, sentence):
    landmarks = sentence[0]
    pose, hands = split_landmarks(landmarks.copy())
    pose[..., 0], hands[..., 0] = pose[..., 0] - 0.5, hands[..., 0] - 0.5 * hands.any(axis=-1)
    for expected, rows, options in [
        ([], landmarks, {}),
        (["no_body"], np.zeros((100, 258)), {}),
        (["hands_out_of_frame"], join_landmarks(pose, hands), {}),
        (["invalid_geometry"], landmarks, {"aspect": 9 / 16}),
        (["low_frame_rate"], landmarks[::5].repeat(5, axis=0), {}),
    ]:
        assert list_warning_codes(detect_turns(server, rows, **options)[1]) == expected


@pytest.mark.parametrize(
    ("glosses", "weights", "expected"),
    [
        ("IX-2p WANT COFFEE", {"browInnerUp": 0.8}, ["yes_no"]),
        ("IX-2p LIVE WHERE", {"browDownLeft": 0.8}, ["wh"]),
        ("IX-2p WANT COFFEE", {"browInnerUp": 0.1}, []),
    ],
)
def test_brows_mark_a_question(server, translator, glosses, weights, expected):
    with connect_session(server, reply="manual") as session:
        session.send("input.face", weights=weights)
        session.send_turn(compose_frames(translator, glosses))
        understood = session.receive()
    assert [span["kind"] for span in understood["marks"]] == expected
    assert understood["english"].endswith("?") == bool(expected)


def test_a_headshake_changes_the_response_as_not_does(server, translator):
    def fetch_response(glosses):
        with connect_session(server) as session:
            return session.exchange_turn(compose_frames(translator, glosses)).done["glosses"]

    negated = fetch_response("IX-1p negation[LIKE COFFEE]")
    assert negated == fetch_response("IX-1p NOT LIKE COFFEE") != fetch_response("IX-1p LIKE COFFEE")
