"""Turns and responses over a real WebSocket, with the shipped bundle."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from signavox.client import Client
from signavox.engine.scheduler import Scheduler
from signavox.models.sequence import count_blocks
from signavox.motion.frame import subtract_mean_hand_pose
from signavox.motion.interpolation import resample_frames
from signavox.motion.landmarks.layout import mirror_landmarks
from signavox.motion.landmarks.project import Camera, project
from signavox.motion.mirror import mirror_frames
from signavox.motion.rest import rest_frame
from signavox_training.evaluate.judge import TemplateRecognizer
from support import FORMAT_2_BUNDLE, compose_frames
from websocket_client import connect_session

PROMPT_GLOSSES = ["IX-1p", "HUNGRY"]


def fetch_composed_frames(server, glosses):
    with Client(server) as client:
        return client.compose(glosses=glosses).frames


def fetch_response(server, frames, **options):
    with connect_session(server, seed=1, **options) as session:
        return session.exchange_turn(frames)


@pytest.fixture(scope="module")
def prompt(translator):
    return compose_frames(translator, " ".join(PROMPT_GLOSSES))


def test_response_motion_is_recognized_as_its_glosses(server, translator, prompt):
    expected_glosses = fetch_response(server, prompt).done["glosses"]
    with connect_session(server, seed=1) as session:
        expected_fields = {"protocol": 1, "fps": 25, "block_frames": 8, "resumed": False}
        assert expected_fields.items() <= session.ready.items()
        response = session.exchange_turn(prompt)
    understood, start, *_ = response.messages
    assert understood["glosses"] == PROMPT_GLOSSES
    assert understood["confidence"] > 0.5
    recognizer = TemplateRecognizer.from_lexicon(translator.lexicon)
    assert recognizer.read(response.frames) == expected_glosses != []
    assert response.done.pop("english").endswith((".", "?"))
    assert response.done == {
        "type": "response.done",
        "response_id": start["response_id"],
        "status": "completed",
        "frames": len(response.frames),
        "glosses": expected_glosses,
        "understood": True,
        "blink": len(response.frames) - 8,
    }
    blocks = response.filter_by_type("block")
    assert response.block_indices == list(range(len(blocks)))
    assert [block["index"] for block in blocks if block["boundary"] == 2] == [len(blocks) - 1]
    assert not response.frames[:, 63:113].any()
    received_block_count = 0
    for message in response.messages:
        received_block_count += message["type"] == "block"
        if message["type"] == "response.sign":
            assert message["start"] // 8 >= received_block_count
            assert message["gloss"] != "WHAT" or message["face"]["browDownLeft"] > 0.5


def test_real_smplx_recording_produces_a_response(server, real_data):
    smplx = np.load(real_data / "signavatars/sentences/00.npz")["smplx"]
    frames = np.zeros((len(smplx), 206))
    frames[:, :63], frames[:, 161:], frames[:, 116:161] = np.split(smplx[:, 3:156], [63, 108], 1)
    with connect_session(server, fps=24, hands="relaxed") as session:
        response = session.exchange_turn(frames)
    assert (response.done["status"], len(response.frames) > 16) == ("completed", True)


def test_response_is_invariant_to_fps_hand_convention_and_chunking(server, prompt):
    expected = fetch_response(server, prompt).frames
    with connect_session(server, seed=1, fps=50, hands="relaxed") as session:
        for frame in subtract_mean_hand_pose(resample_frames(prompt, 25, 50)):
            session.send_frames(frame)
        np.testing.assert_allclose(session.exchange_turn([]).frames, expected, atol=1e-3)


def test_seeded_conversation_is_independent_of_concurrent_sessions(server, translator):
    prompts = "HELLO", "IX-1p HUNGRY", "PIZZA", "THANK-YOU", "BYE"
    turns = [compose_frames(translator, glosses) for glosses in prompts]

    def run_conversation(seed, stride):
        with connect_session(server, seed=seed) as session:
            return np.concatenate([session.exchange_turn(turn).frames for turn in turns[::stride]])

    expected = run_conversation(3, 1)
    with ThreadPoolExecutor(6) as executor:
        results = list(executor.map(run_conversation, [3, 4, 5, 3, 6, 7], [1, 1, -1, 1, -1, -1]))
    np.testing.assert_allclose(results[0], expected, atol=1e-3)
    np.testing.assert_allclose(results[3], expected, atol=1e-3)
    assert not np.array_equal(results[1], expected)


def test_left_handed_input_is_recognized_and_left_handed_output_is_mirrored(server, prompt):
    right_handed = fetch_response(server, mirror_frames(prompt))
    left_handed = fetch_response(server, mirror_frames(prompt), dominant_hand="left")
    assert right_handed.messages[0]["glosses"] == PROMPT_GLOSSES
    np.testing.assert_allclose(left_handed.frames, mirror_frames(right_handed.frames), atol=1e-3)


def test_manual_mode_responds_with_the_clients_glosses(server, prompt):
    glosses = "SORRY. ZYX WHERE?"
    with connect_session(server, reply="manual") as session:
        session.send_turn(prompt)
        assert session.receive()["glosses"] == PROMPT_GLOSSES
        session.send("response.create", glosses=glosses)
        response = session.receive_until()
    assert "ZYX" in response.messages[0]["warnings"][0]
    assert response.done["glosses"] == ["SORRY", "ZYX", "WHERE"]
    boundaries = [block["boundary"] for block in response.filter_by_type("block")]
    assert list(filter(None, boundaries)) == [1, 2]
    np.testing.assert_array_equal(response.frames, fetch_composed_frames(server, glosses))


def test_hands_down_detects_each_turn_after_a_long_idle_period(server, prompt):
    idle = np.repeat(rest_frame()[None], 1000, axis=0)
    with connect_session(server, turn_detection="hands_down") as session:
        for _ in range(2):
            for frames in (idle, idle, idle, idle, prompt, idle[:25]):
                session.send_frames(frames)
            response = session.receive_until()
            assert response.messages[0]["glosses"] == PROMPT_GLOSSES
            assert response.done["status"] == "completed"


def test_turn_clear_discards_buffered_frames(server, translator, prompt):
    with connect_session(server) as session:
        session.send_frames(compose_frames(translator, "MOTHER FATHER"))
        session.send("turn.clear")
        assert session.exchange_turn(prompt).messages[0]["glosses"] == PROMPT_GLOSSES


def test_blocks_are_paced_by_lead_seconds(server):
    with connect_session(server, lead_seconds=0.7) as session:
        session.send("response.create", glosses="HELLO " * 200)
        session.receive_until("block")
        session.update_options()
        session.send("response.cancel")
        done = session.receive_until().done
    assert done["status"] == "cancelled"
    assert 24 <= done["frames"] < 500


def test_commit_cancels_the_active_response(server, prompt):
    with connect_session(server, lead_seconds=0) as session:
        session.send("response.create", glosses="HELLO " * 50)
        session.receive_until("block")
        session.send("session.update", lead_seconds=60)
        first, second = session.exchange_turn(prompt), session.receive_until()
    assert (first.done["response_id"], first.done["status"]) == (1, "cancelled")
    assert (second.done["response_id"], second.done["status"]) == (2, "completed")


@pytest.fixture
def format_2_server(server_factory):
    """Unlike the starter's, this model's workers get the history's motion."""
    with server_factory(bundle=FORMAT_2_BUNDLE) as url:
        yield url


def test_history_is_truncated_to_played_frames(format_2_server, prompt, monkeypatch):
    server = format_2_server
    decode_batch, cache_lengths, glosses = Scheduler._decode_batch, [], "MOTHER FATHER SCHOOL"

    def record_cache_length(scheduler, batch):
        cache_lengths.append(batch[0].cached_token_count)
        return decode_batch(scheduler, batch)

    monkeypatch.setattr(Scheduler, "_decode_batch", record_cache_length)

    def count_history_tokens(message_type, **fields):
        """Count the tokens that precede a new turn, after one response and this message."""
        cache_lengths.clear()
        with connect_session(server) as session:
            session.send("response.create", glosses=glosses)
            session.receive_until()
            session.send(message_type, **fields)
            session.exchange_turn(prompt)
        return cache_lengths[0] - (count_blocks(len(prompt)) + 3)

    full_length = count_blocks(len(fetch_composed_frames(server, glosses))) + 2
    assert count_history_tokens("response.cancel") == full_length
    assert count_history_tokens("response.cancel", response_id=9, played_frames=0) == full_length
    assert count_history_tokens("response.cancel", response_id=1, played_frames=20) == 3 + 2
    assert count_history_tokens("response.cancel", played_frames=0) == 0
    assert count_history_tokens("session.reset") == 0


@pytest.mark.parametrize("mirrored", [False, True])
def test_hands_down_detects_a_landmark_turn(server, translator, mirrored):
    frames = np.pad(compose_frames(translator, "THANK-YOU"), [(25, 40), (0, 0)], "edge")
    landmarks = project(resample_frames(frames, 25, 30))
    options = {"input": "landmarks", "aspect": Camera().aspect, "fps": 30, "mirrored": mirrored}
    with connect_session(server, turn_detection="hands_down", **options) as session:
        for row in mirror_landmarks(landmarks) if mirrored else landmarks:
            session.send_frames(row)
        understood, *_, done = session.receive_until().messages
    assert (understood["glosses"], done["status"]) == (["THANK-YOU"], "completed")


def test_real_landmarks_require_aspect_and_produce_a_response(server, real_data):
    with connect_session(server) as session:
        assert "aspect" in session.update_options(input="landmarks")["message"]
        session.update_options(input="landmarks", aspect=4 / 3, fps=30)
        session.send_frames(np.zeros((3, 206)))
        assert "258" in session.receive()["message"]
        response = session.exchange_turn(np.load(real_data / "asl-citizen/clips/hello.npy"))
    assert response.done["status"] == "completed"
