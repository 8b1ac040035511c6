"""The shipped model's plans for typed and recognized turns. After a change: `make train`."""

import pytest

from signavox.dialogue.planner import ReplyPlanner
from signavox.dialogue.state import DialogueState
from signavox.dialogue.words import TurnSign, build_typed_signs
from signavox.lexicon.sentence import parse_glosses
from signavox.models.bundle import Bundle
from signavox.models.sequence import Hypothesis
from signavox_starter import BUNDLE_DIR

FALLBACK_ENGLISH = "Sorry, I do not understand. Again, please."


@pytest.fixture(scope="module")
def converse(translator):
    """A function that returns the plan for each turn, which is glosses or a list of signs."""
    bundle = Bundle.from_directory(BUNDLE_DIR)
    planner = ReplyPlanner(bundle, bundle.manifest.signavox.dialogue, translator.lexicon)

    def plan_turns(*turns):
        state, plans = DialogueState(), []
        for turn in turns:
            signs = build_typed_signs(parse_glosses(turn)) if isinstance(turn, str) else turn
            plan, state = planner.plan_reply(signs, state)
            # A resumed session restores the state from JSON.
            state = DialogueState.model_validate_json(state.model_dump_json())
            plans.append(plan.model_copy(update={"probability": 0}))
        return plans

    return plan_turns


def recognize(text, **hypotheses_by_gloss):
    """Return signs at confidence 0.99, except for the given N-best lists."""
    return [
        TurnSign(tuple(map(Hypothesis._make, hypotheses_by_gloss.get(gloss, [(gloss, 0.99)]))))
        for gloss in text.split()
    ]


def test_names_and_numbers_are_copied_and_remembered_after_six_turns(converse):
    first, second, *_, name, age = converse(
        "POSS-1p NAME fs-PRIYA fs-PATEL",
        "IX-1p OLD 47",
        *["IX-1p LIKE HIKE", "IX-1p HUNGRY", "THANK-YOU"] * 2,
        "POSS-1p NAME WHAT?",
        "IX-1p HOW OLD?",
    )
    assert "fs-PRIYA fs-PATEL" in first.glosses
    assert "47" in second.glosses.replace(".", " ").split()
    assert ("Priya Patel" in name.english, "47" in age.english) == (True, True)


def test_unknown_name_is_not_invented_or_taken_from_a_pet(converse):
    (expected,) = converse("POSS-1p NAME WHAT?")
    assert "fs-" not in expected.glosses
    assert converse("POSS-1p DOG NAME fs-REX", "POSS-1p NAME WHAT?")[1] == expected


def test_both_parts_of_a_turn_are_answered(converse):
    (plan,) = converse("POSS-1p NAME fs-SARAH. POSS-2p NAME WHAT?")
    assert ("Sarah" in plan.english, "Vox" in plan.english) == (True, True)


def test_answer_follows_the_question_across_a_fallback_and_a_repeat(converse):
    expected = converse("IX-1p LIKE COFFEE", "YES")[-1]
    assert expected != converse("YES")[-1]
    assert converse("IX-1p LIKE COFFEE", [], "YES")[-1] == expected
    assert converse("IX-1p LIKE COFFEE", "AGAIN PLEASE", "YES")[-1] == expected


def test_negation_changes_the_reply(converse):
    assert converse("IX-1p NOT LIKE TEA") != converse("IX-1p LIKE TEA")
    assert converse("IX-1p negation[LIKE TEA]") == converse("IX-1p NOT LIKE TEA")


def test_staying_on_a_topic_gets_another_reply(converse):
    first, second = converse("IX-1p LIKE HIKE", "IX-1p LIKE HIKE")
    assert first.glosses != second.glosses


def test_each_slower_repeat_is_slower_down_to_a_limit(converse):
    plans = converse("HELLO", *["AGAIN SLOW PLEASE"] * 3)
    assert len({plan.glosses for plan in plans}) == 1
    assert [plan.speed for plan in plans] == pytest.approx([1, 0.7, 0.49, 0.49])


def test_doubtful_sign_that_matters_is_confirmed(converse):
    turn = recognize("IX-1p WANT COFFEE", COFFEE=[("COFFEE", 0.25)])
    question, confirmed = converse(turn, "YES")
    assert (question.glosses, question.understood) == ("yes_no[IX-2p MEAN COFFEE]", False)
    assert confirmed == converse(recognize("IX-1p WANT COFFEE"))[0]
    assert converse(turn, "NO")[1].english == FALLBACK_ENGLISH


def test_doubtful_sign_that_does_not_matter_is_ignored(converse):
    turn = recognize("IX-1p REALLY HUNGRY", REALLY=[("REALLY", 0.25)])
    assert converse(turn) == converse("IX-1p HUNGRY")


@pytest.mark.parametrize(
    "turn",
    [
        "IX-1p HAVE CHEST HURT",
        "POSS-1p HOUSE FIRE",
        "HELLO. POSS-1p FATHER CAN'T BREATHE. THANK-YOU",
        "IX-1p LIKE HIKE. " * 30 + "HELP. IX-1p CAN'T BREATHE",
    ],
)
def test_stated_emergency_gets_the_emergency_reply(converse, turn):
    assert "911" in converse(turn)[0].english


def test_emergency_reply_needs_evidence(converse):
    doubtful = recognize("WARM FIRE", WARM=[("WARM", 0.34)], FIRE=[("FIRE", 0.34)])
    for turn in (doubtful, "IX-1p-pl HAVE WARM FIRE fs-CABIN", "FIRE NONE"):
        assert not converse(turn)[0].is_emergency


@pytest.mark.parametrize(
    ("turn", "expected"),
    [
        ("IX-1p LIKE fs-ZITHER AND OLD TRAIN", "I see. Please tell me more."),
        ("IX-2p LIKE fs-ZITHER AND OLD TRAIN?", "Sorry, I do not know the answer."),
    ],
)
def test_improbable_match_gets_a_reply_without_its_topic(translator, turn, expected):
    bundle = Bundle.from_directory(BUNDLE_DIR)
    metadata = bundle.manifest.signavox.dialogue.model_copy(update={"min_probability": 1})
    planner = ReplyPlanner(bundle, metadata, translator.lexicon)
    plan, state = planner.plan_reply(build_typed_signs(parse_glosses(turn)), DialogueState())
    assert (plan.english, plan.understood) == (expected, False)
    assert (state.history, state.memory) == ((), {})
