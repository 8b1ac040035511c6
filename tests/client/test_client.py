import asyncio

import numpy as np
import pytest

from signavox.client import AsyncClient, Client, SignavoxError, TurnPartial
from signavox.motion.landmarks.project import project
from support import TIMEOUT_SECONDS, compose_frames, wait_until


@pytest.fixture
def client(server):
    with Client(server) as client:
        yield client


def abort_connection(conversation):
    """Simulate a network failure, without a WebSocket close handshake."""
    conversation._connection.socket.transport.abort()


def test_gloss_and_compose(client):
    sentences = client.gloss("Do you like Zyx? 😀").sentences
    clip = client.compose(sentences=sentences, fps=50)
    assert [sign.gloss for sign in clip.signs] == ["IX-2p", "LIKE", "fs-ZYX"]
    assert (clip.fps, clip.frames.shape[1], clip.face["browInnerUp"].max() > 0.5) == (50, 206, True)
    assert "ZYX" in client.compose(glosses=["ZYX"]).warnings[0]
    with pytest.warns(UserWarning, match="ZYX"):
        assert client.compose_file("glb", glosses="ZYX").startswith(b"glTF")


def test_errors_have_a_code(client, server):
    with pytest.raises(SignavoxError, match="max_speed"):
        client.compose("hello", speed=9)
    with pytest.raises(SignavoxError, match="max_fps"), client.converse(fps=999):
        pass
    with Client(f"{server}/invalid") as bad_client, pytest.raises(SignavoxError) as exc_info:
        bad_client.converse().__enter__()
    assert exc_info.value.code == "unreachable"


def test_conversation_streams_blocks_and_cancels(client):
    with client.converse(lead_seconds=0) as conversation:
        reply = conversation.say(glosses="HELLO " * 50)
        assert next(iter(reply)).frames.shape == (8, 206)
        conversation.cancel(played_frames=5)
        assert (reply.done.status, len(reply.clip().frames)) == ("cancelled", 5)
        conversation.update(lead_seconds=10)
        reply = conversation.ask(client.compose("Thank you").frames)
        assert sum(len(block.frames) for block in reply) == reply.done.frames
        assert reply.understood.glosses == ["THANK-YOU"]
        assert [sign.gloss for sign in reply.clip().signs] == reply.done.glosses != []


def test_partially_rejected_turn_is_not_committed(client, translator):
    hello_frames = compose_frames(translator, "HELLO")
    with client.converse() as conversation:
        conversation.send(compose_frames(translator, "MOTHER"))
        with pytest.raises(SignavoxError, match="NaN"):
            conversation.ask(hello_frames * np.nan)
        with pytest.raises(SignavoxError, match="no frames"):
            conversation.commit()
        assert conversation.ask(hello_frames).understood.glosses == ["HELLO"]


@pytest.mark.parametrize("disconnect_at", ["before_turn", "during_turn", "during_response"])
async def test_reconnect_loses_no_frames(server, translator, disconnect_at):
    turn = compose_frames(translator, "HELLO")
    async with AsyncClient(server) as client:
        async with client.converse(seed=1) as conversation:
            expected = await (await conversation.ask(turn)).clip()
        async with client.converse(seed=1, lead_seconds=1.5) as conversation:
            if disconnect_at == "before_turn":
                abort_connection(conversation)
            await conversation.send(turn[:10])
            if disconnect_at == "during_turn":
                abort_connection(conversation)
            reply = await conversation.ask(turn[10:])
            async for block in reply:
                if disconnect_at == "during_response" and block.index == 1:
                    abort_connection(conversation)
            clip = await reply.clip()
            assert conversation.session.resumed
    np.testing.assert_allclose(clip.frames, expected.frames, atol=1e-3)
    assert clip.signs == expected.signs


def test_recognize_uploads_a_file_with_its_metadata(client, translator, tmp_path):
    path = tmp_path / "turn.npy"
    with pytest.raises(SignavoxError, match="No such file"):
        client.recognize(path)
    np.save(path, project(compose_frames(translator, "HELLO")))
    with pytest.raises(SignavoxError, match=r"fps|size"):
        client.recognize(path)
    turn = client.recognize(path, fps=25, size="640x480")
    assert (turn.glosses, len(turn.alternatives)) == (["HELLO"], 1)
    assert turn.english.startswith("Hello")


def test_detected_turn_reports_input_events(client, translator):
    rows = project(compose_frames(translator, "HELLO"))
    options = {"input": "landmarks", "aspect": 4 / 3, "turn_detection": "hands_down"}
    with client.converse(**options, end_of_turn_seconds=0.5, interrupt=False) as conversation:
        assert conversation.poll_events() == []
        conversation.send(np.zeros((75, 258)))
        assert conversation.next_event().code == "no_body"
        conversation.send(np.concatenate([rows[[0] * 25], rows, rows[[-1] * 50]]))
        events = []

        def has_understood_event():
            events.extend(conversation.poll_events())
            return any(event.type == "turn.understood" for event in events)

        wait_until(has_understood_event)
        assert (events[0], events[-2].glosses) == (TurnPartial(glosses=[]), ["HELLO"])
        assert conversation.next_reply().understood == events[-1]


async def test_face_weights_are_validated_and_resent_in_order(server, translator):
    frames = compose_frames(translator, "HUNGRY")
    async with AsyncClient(server) as client, client.converse(reply="manual") as conversation:
        with pytest.raises(SignavoxError, match="browInnerUp"):
            await conversation.send_face({"browInnerUp": 2})
        await conversation.send_face({"browInnerUp": 1})
        await conversation.send(frames)
        await conversation.send_face({})
        abort_connection(conversation)
        assert [mark.kind for mark in (await conversation.commit()).marks] == ["yes_no"]
        await conversation.send(frames)
        assert (await conversation.commit()).marks == []


async def test_unread_events_are_bounded(server, translator, monkeypatch):
    monkeypatch.setattr("signavox.client.conversation._MAX_UNREAD_EVENTS", 1)
    async with AsyncClient(server) as client, client.converse() as conversation:
        reply = await conversation.ask(compose_frames(translator, "HELLO FRIEND"))
        assert await conversation.poll_events() == [reply.understood]


async def test_tasks_that_wait_for_events_do_not_block_a_request(server):
    async with AsyncClient(server) as client, client.converse() as conversation:
        tasks = [asyncio.create_task(conversation.next_event()) for _ in range(2)]
        await asyncio.sleep(0)
        async with asyncio.timeout(TIMEOUT_SECONDS):
            assert not (await conversation.update(interrupt=False)).interrupt
            with pytest.raises(SignavoxError, match="no frames"):
                await conversation.commit()
        for task in tasks:
            task.cancel()


async def test_reply_has_gaze_mouth_shapes_and_blinks(server):
    async with AsyncClient(server) as client, client.converse() as conversation:
        clip = await (await conversation.say(glosses="IX-3p:left FAT")).clip()
    assert min(clip.face[n].max() for n in ("eyeLookOutLeft", "cheekPuff", "eyeBlinkLeft")) > 0.6


async def test_server_times_blinks_between_signs_but_not_during_a_question(server):
    glosses = "IX-1p LIKE COFFEE yes_no[IX-2p WANT MILK TOMORROW MORNING SCHOOL BOOK WORK]"
    async with AsyncClient(server) as client, client.converse(lead_seconds=3600) as conversation:
        reply = await conversation.say(glosses=glosses)
        clip = await reply.clip()
    assert [sign.gloss for sign in reply.signs if sign.blink] == ["IX-2p"]
    assert reply.signs[2].start < reply.signs[3].blink < reply.signs[3].start
    closed_frames = np.flatnonzero(clip.face["eyeBlinkLeft"] == 1).tolist()
    assert closed_frames == [reply.signs[3].blink + 1, reply.done.blink + 1]
