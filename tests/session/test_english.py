"""The English of turns and responses, from the rules and from a mock LLM."""

import threading

import pytest

from gloss.chat_mock import chat_mock
from signavox.client import Client, EnglishUpdated
from signavox.server.runner import serve_in_thread
from signavox.settings import Settings
from support import TIMEOUT_SECONDS, compose_frames
from websocket_client import connect_session


def test_generated_response_has_punctuated_english(server, turn):
    with connect_session(server) as session:
        done = session.exchange_turn(turn).done
    assert (done["english"], done["understood"]) == ("Hello. How are you?", True)


def test_fallback_response_is_not_understood(server, translator):
    frames = compose_frames(translator, "HELLO")[:1].repeat(25, axis=0)
    with connect_session(server) as session:
        done = session.exchange_turn(frames).done
        assert done["understood"] is False
        assert done["english"].startswith("Sorry, I do not understand. ")
        session.send("response.create", glosses=done["glosses"])
        assert session.receive_until().done["understood"] is True


@pytest.mark.parametrize(
    ("utterance", "expected"),
    [
        ({"text": "I was there"}, "I was there."),
        ({"glosses": "negation[IX-1p KNOW]. yes_no[IX-2p KNOW]"}, "I do not know. Do you know?"),
    ],
)
def test_composed_response_has_its_text_or_the_english_of_its_glosses(server, utterance, expected):
    with connect_session(server) as session:
        session.send("response.create", **utterance)
        assert session.receive_until().done["english"] == expected


def test_resumed_response_keeps_its_markers(server):
    with connect_session(server, lead_seconds=0) as session:
        session.send("response.create", glosses="yes_no[IX-2p negation[KNOW]]")
        session.receive_until("block")
    with connect_session(server, session.build_resume_query(1, 1)) as resumed:
        assert resumed.receive_until().done["english"] == "Do you not know?"


def test_canceled_response_has_english_only_for_played_signs(server):
    with connect_session(server, lead_seconds=0) as session:
        session.send("response.create", text="Hello. I have a book and a car and a house.")
        start = session.receive_until("response.sign").done["start"]
        session.send("response.cancel", played_frames=start + 1)
        assert session.receive_until().done["english"] == "Hello."


def test_llm_url_alone_sends_no_conversation(turn):
    with (
        chat_mock(lambda _: "IX-1p LIKE TEA") as mock,
        serve_in_thread(Settings(port=0, **mock.llm)) as url,
        connect_session(url) as session,
    ):
        session.exchange_turn(turn)
        session.send("response.create", text="I like tea.")
        session.receive_until()
    assert [request["messages"][-1]["content"] for request in mock.requests] == ['"I like tea."']


def test_llm_english_follows_the_turn_without_delaying_it(turn):
    is_released = threading.Event()

    def respond(glosses):
        is_released.wait(TIMEOUT_SECONDS)
        return "Hi!" if glosses == "HELLO" else "Hi, how are you?"

    with (
        chat_mock(respond) as mock,
        serve_in_thread(
            Settings(port=0, llm_english=True, llm_timeout_seconds=TIMEOUT_SECONDS, **mock.llm)
        ) as url,
        Client(url) as client,
        client.converse() as conversation,
    ):
        conversation.update(reply="manual")
        conversation.send(turn)
        understood = conversation.commit()
        reply = conversation.say(glosses="HELLO. HOW IX-2p?")
        list(reply)
        assert (understood.english, reply.done.english) == ("Hello.", "Hello. How are you?")
        is_released.set()
        updates = {}
        while len(updates) < 2:
            if isinstance(event := conversation.next_event(), EnglishUpdated):
                updates[event.response_id] = event.english
    assert updates == {None: "Hi!", reply.id: "Hi, how are you?"}
