"""A response starts in the avatar's current pose, and a typed turn is a turn like any other."""

import numpy as np
import pytest

from signavox.motion.kinematics import compute_forward_kinematics
from signavox.motion.rest import rest_frame
from websocket_client import connect_session

PLAYED_FRAMES = 17


def send_typed_turn(session, **fields):
    session.send("turn.commit", **fields)
    return session.receive_until()


def send_composed_response(session, glosses="THANK-YOU"):
    session.send("response.create", glosses=glosses)
    return session.receive_until()


@pytest.mark.parametrize("dominant_hand", ["right", "left"])
@pytest.mark.parametrize("source", ["model", "client"])
def test_response_starts_where_playback_stopped(server, turn, dominant_hand, source):
    with connect_session(server, dominant_hand=dominant_hand) as session:
        pose = send_composed_response(session, "FATHER MOTHER").frames[PLAYED_FRAMES - 1]
        session.send("response.cancel", played_frames=PLAYED_FRAMES)
        is_model = source == "model"
        response = session.exchange_turn(turn) if is_model else send_composed_response(session)
        following = send_composed_response(session)
    assert response.filter_by_type("response.start")[0]["source"] == source
    assert np.abs(pose - rest_frame()).max() > 1
    np.testing.assert_allclose(response.frames[0], pose, atol=1e-3)
    assert np.abs(response.frames[1] - pose).max() < 0.15
    np.testing.assert_allclose(following.frames[0], response.frames[-1], atol=1e-3)


def test_response_that_cancels_another_starts_at_its_last_sent_frame(server):
    with connect_session(server, lead_seconds=0.4) as session:
        session.send("response.create", glosses="FATHER MOTHER " * 20)
        first_block = session.receive_until("block")
        session.send("session.update", lead_seconds=60)
        session.send("response.create", glosses="THANK-YOU")
        rest, second = session.receive_until(), session.receive_until()
    sent_frames = np.concatenate(
        [m["frames"] for r in (first_block, rest) for m in r.filter_by_type("block")]
    )
    pose = sent_frames[rest.done["frames"] - 1]
    np.testing.assert_allclose(second.frames[0], pose, atol=1e-3)


def test_typed_turn_replaces_the_open_turn(server, turn):
    with connect_session(server, seed=1) as session:
        expected = session.exchange_turn(turn)
        for fields in ({"text": "Hello"}, {"glosses": ["HELLO"]}):
            session.send("session.reset")
            session.send_frames(np.tile(rest_frame(), (9, 1)))
            response = send_typed_turn(session, **fields)
            assert response.messages[0]["english"] == "Hello."
            assert response.done["glosses"] == expected.done["glosses"]
        for fields, code in [
            ({}, "empty_turn"),
            ({"glosses": ""}, "empty_turn"),
            ({"text": "Hi", "glosses": "HELLO"}, "invalid_message"),
        ]:
            session.send("turn.commit", **fields)
            assert session.receive()["code"] == code


def test_slower_repeats_the_clients_response_more_slowly(server):
    with connect_session(server) as session:
        first = send_composed_response(session, "MOTHER GO SCHOOL. WHY?")
        repeated = send_typed_turn(session, text="Again, slower.")
    assert repeated.done["glosses"] == first.done["glosses"]
    assert repeated.done["frames"] == pytest.approx(first.done["frames"] / 0.7, abs=12)
    assert repeated.filter_by_type("response.sign")[-1]["face"]["browDownLeft"] > 0.5


@pytest.mark.parametrize("dominant_hand", ["right", "left"])
def test_generated_left_moves_to_the_signers_left(server, dominant_hand):
    with connect_session(server, dominant_hand=dominant_hand) as session:
        send_composed_response(session, "GO LEFT")
        response = send_typed_turn(session, glosses="AGAIN PLEASE")
    start = response.filter_by_type("response.sign")[-1]["start"]
    fingertips = compute_forward_kinematics(response.frames[[start, start + 6]]).fingertips
    shifts = fingertips[1, :, 0] - fingertips[0, :, 0]
    assert shifts[np.abs(shifts).argmax()] > 0.03
