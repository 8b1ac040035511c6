"""The precedence of an answers file's match and the shipped model's reply."""

from unittest.mock import Mock

import pytest

from signavox.dialogue.planner import ReplyPlanner
from signavox.dialogue.state import DialogueState
from signavox.dialogue.words import build_typed_signs
from signavox.lexicon.sentence import parse_glosses
from signavox.models.bundle import Bundle
from signavox.responders.router import ResponseRouter
from signavox_starter import BUNDLE_DIR

POSSIBLE_EMERGENCY = "SOME PERSON LEAVE-BEHIND BAG IN fs-LOBBY SHOUT BOMB"
EMERGENCY = "POSS-1p HOUSE FIRE HELP"


@pytest.fixture(scope="module")
def planner(translator):
    bundle = Bundle.from_directory(BUNDLE_DIR)
    return ReplyPlanner(bundle, bundle.manifest.signavox.dialogue, translator.lexicon)


@pytest.mark.parametrize(
    ("glosses", "score", "expected_source"),
    [
        ("PURPLE BOOK TOMORROW JUMP", 0.3, "answers"),
        (POSSIBLE_EMERGENCY, 0.3, "model"),
        (POSSIBLE_EMERGENCY, 0.5, "answers"),
        (EMERGENCY, 0.5, "model"),
        (EMERGENCY, 0.9, "answers"),
    ],
)
def test_a_likelier_emergency_needs_a_closer_answer(planner, glosses, score, expected_source):
    answers = Mock(**{"answer_turn.return_value.score": score})
    signs = build_typed_signs(parse_glosses(glosses))
    route = ResponseRouter(planner, answers).route_turn(signs, DialogueState())
    assert route.source == expected_source
    assert route.source == "answers" or "911" in route.plan.english
