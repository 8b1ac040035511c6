"""The shipped model's recognition and responses. After a change that breaks them: `make train`."""

import re

import httpx
import numpy as np
import pytest

from signavox.client import Client
from signavox.dialogue.files import read_dialogue_files
from signavox.dialogue.slot_markup import strip_slot_markup
from signavox.lexicon.lexicon import Lexicon
from signavox.motion.mirror import mirror_frames
from signavox.motion.rest import rest_frame
from signavox_starter import DIALOGUES_DIR, LEXICON_DIR
from signavox_training.evaluate.recognition.clips import load_sign_clips
from signavox_training.evaluate.recognition.signs import SignEvaluator
from support import compose_frames

pytestmark = pytest.mark.parametrize("server_factory", ["in-process"], indirect=True)


@pytest.fixture
def client(server):
    with Client(server) as client:
        yield client


def fetch_english(client, *texts):
    with client.converse(lead_seconds=3600) as conversation:
        replies = []
        for text in texts:
            replies.append(conversation.ask(client.compose(text).frames))
            replies[-1].clip()
        return [reply.done.english for reply in replies]


def fetch_response_glosses(client, *turns):
    with client.converse(lead_seconds=3600) as conversation:
        return [tuple(sign.gloss for sign in conversation.ask(turn).clip().signs) for turn in turns]


def test_composed_suggestions_produce_their_specified_responses(server, client):
    definitions = [e for file in read_dialogue_files(DIALOGUES_DIR).values() for e in file.exchange]
    templates = {
        strip_slot_markup(e.say[0]): e.english for e in definitions if e.say and not e.after
    }
    suggestions, failures = httpx.get(f"{server}/v1/model").json()["suggestions"], []
    for text in suggestions:
        (english,) = fetch_english(client, text)
        if not re.fullmatch(re.sub(r"\\{\w+\\}", ".+", re.escape(templates[text])), english):
            failures.append((text, english))
    # The recognizer confuses a few near-identical signs, such as MISS and DISAPPOINT.
    assert len(failures) <= 0.02 * len(suggestions), failures


@pytest.mark.parametrize(
    ("texts", "expected_pattern"),
    [
        (["Hello", "I'm good, thanks. And you?"], "I am fine"),
        (["Hello", "Not too bad"], "glad"),
        (["My name is Sarah. What's yours?"], "Sarah.*Vox"),
        (["My name is Sarah.", "I like hiking.", "What is my name?"], "Your name is Sarah"),
        (["Do you have any pets?", "No, I'm allergic."], "you are allergic"),
        (["I have chest pain."], "911"),
        (["We love camping in the mountains."], "^Camping"),
        (["How are you?", "Sorry, can you repeat that more slowly?"], "^I am fine"),
    ],
)
def test_composed_conversation_gets_a_fitting_response(client, texts, expected_pattern):
    assert re.search(expected_pattern, fetch_english(client, *texts)[-1])


def test_unrelated_real_sentence_gets_no_emergency_response(client, real_data):
    with np.load(real_data / "how2sign/clips/1-015.npz") as clip:
        landmarks = clip["landmarks"]
    with client.converse(
        input="landmarks", fps=24, aspect=16 / 9, lead_seconds=3600
    ) as conversation:
        reply = conversation.ask(landmarks)
        reply.clip()
    assert "911" not in reply.done.english


def test_response_depends_on_content_negation_and_previous_turn(client, translator):
    def run_conversation(*prompts):
        turns = (compose_frames(translator, prompt) for prompt in prompts)
        return fetch_response_glosses(client, *turns)

    coffee, repeated = run_conversation("IX-1p LIKE COFFEE", "AGAIN PLEASE")
    tea, negated = run_conversation("IX-1p LIKE TEA", "IX-1p NOT LIKE TEA")
    assert repeated == coffee
    assert len(set(run_conversation("HELLO", "AGAIN"))) == 1
    assert ("COFFEE" in coffee, "COFFEE" in tea, "TEA" in tea) == (True, False, True)
    assert negated != tea
    assert run_conversation("IX-1p LIKE COFFEE", "YES")[1] != run_conversation("YES")[0]
    left_handed_turn = mirror_frames(compose_frames(translator, "IX-1p LIKE COFFEE"))
    assert fetch_response_glosses(client, left_handed_turn) == [coffee]


def test_out_of_domain_turns_produce_the_fallback_response(client, translator):
    long_turn = compose_frames(translator, "ELEPHANT BICYCLE SNOW " * 15 + "HELLO")
    turns = [np.tile(rest_frame(), (50, 1)), compose_frames(translator, "ELEPHANT VOTE"), long_turn]
    expected = ("SORRY", "IX-1p", "NOT", "UNDERSTAND", "AGAIN", "PLEASE")
    assert set(fetch_response_glosses(client, *turns)) == {expected}


def test_signs_fingerspelling_and_numbers_are_recognized_in_order(client, translator):
    glosses = "POSS-1p NAME fs-CARLY IX-1p WANT 25 TICKET HELP:2p>1p"
    with client.converse(reply="manual") as conversation:
        conversation.send(compose_frames(translator, glosses))
        assert conversation.commit().glosses == glosses.split()


def test_real_signers_landmarks_are_recognized(client, real_data):
    # Signs in the other files were written from these clips, and many have no training recording.
    paths = [p for p in LEXICON_DIR.glob("*.signs") if not p.name.startswith(("general-", "names"))]
    index_path, lexicon = (
        real_data / "asl-citizen/index.csv",
        Lexicon.from_directories(sorted(paths)),
    )
    clips = load_sign_clips(index_path, lexicon, skip_variants=True, max_clips=60)
    assert next(iter(SignEvaluator(client, clips).compute_accuracy().values())) > 0.55
