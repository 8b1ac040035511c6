"""Generated responses show the signs of the lexicon being served."""

import logging

import numpy as np
import pytest

from signavox.client import Client
from signavox.motion.kinematics import compute_forward_kinematics
from signavox.server.runner import create_worker_server, serve_in_thread
from signavox.settings import Settings
from signavox.translate import Translator
from signavox_training.evaluate.penetration.mesh_depth import measure_penetration
from support import (
    FORMAT_2_BUNDLE,
    LONG_LEASE_SETTINGS,
    start_redis,
    wait_until,
    wait_until_ready,
)

# Far from the starter's form, and from every pose that the flow heads were trained on.
REVIEW = """format 1
COFFEE: coffee
  both C up/in at temple right 4
  then both up 8
TEA: tea
  status rejected
"""


@pytest.fixture(scope="module")
def review_directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("review")
    (directory / "review.signs").write_text(REVIEW)
    return directory


def assert_shows_sign(clip, gloss, sign):
    start = next(span.start for span in clip.signs if span.gloss == gloss)
    strokes = np.array([clip.frames[start : start + len(sign.frames)], sign.frames])
    # The torso's posture is not part of a sign.
    strokes[..., :12] = 0
    actual, expected = compute_forward_kinematics(strokes).fingertips
    assert np.linalg.norm(actual - expected, axis=-1).max() < 0.01


def test_response_shows_corrected_signs_and_fingerspells_rejected_ones(
    server_factory, review_directory
):
    translator = Translator([review_directory])
    with server_factory(lexicon=[review_directory], braid=False) as url, Client(url) as client:
        with client.converse(lead_seconds=3600, seed=0) as conversation:
            coffee, repetition = (
                conversation.ask(glosses=prompt).clip()
                for prompt in ("IX-1p LIKE COFFEE", "AGAIN PLEASE")
            )
        with client.converse(lead_seconds=3600, seed=0) as conversation:
            tea = conversation.ask(glosses="IX-1p LIKE TEA").clip()
    assert_shows_sign(coffee, "COFFEE", translator.lexicon.get_sign("COFFEE"))
    assert_shows_sign(tea, "TEA", translator.lexicon.fingerspell_word("TEA"))
    assert [span.gloss for span in repetition.signs] == [span.gloss for span in coffee.signs]
    assert max(measure_penetration(clip).meters for clip in (coffee, tea)) < 0.01


def test_format_2_gateway_warns_once_of_a_worker_with_another_lexicon(review_directory, caplog):
    with start_redis() as redis, caplog.at_level(logging.WARNING, "signavox.cluster"):
        settings = Settings(port=0, redis=redis.url, bundle=FORMAT_2_BUNDLE, **LONG_LEASE_SETTINGS)
        gateway_settings = settings.model_copy(update={"lexicon": [review_directory]})
        with (
            serve_in_thread(settings, create_worker_server),
            serve_in_thread(gateway_settings, create_worker_server),
            serve_in_thread(gateway_settings) as url,
        ):
            wait_until_ready(url)
            wait_until(lambda: "different lexicon" in caplog.text)
    assert caplog.text.count("different lexicon") == 1
