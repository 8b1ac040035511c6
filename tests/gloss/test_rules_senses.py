"""Word-sense disambiguation with the starter lexicon and a user lexicon."""

import pytest

from signavox.gloss.rules import RuleEngine
from signavox.lexicon.lexicon import Lexicon
from signavox_starter import LEXICON_DIR

HEADINGS = [
    "BAT-ANIMAL: *bat (animal cave)",
    "BAT-SPORT: bat (baseball ball hit)",
    "SEAL: seal (noun)",
    "ns-PARIS: paris",
    "TURKEY-COUNTRY: turkey (name)",
    "GIVE-UP: give up",
]


@pytest.fixture(scope="module")
def engine(tmp_path_factory):
    directory = tmp_path_factory.mktemp("signs")
    entries = (
        f"{heading}\n  right B up/out at front\n  then right out 5\n" for heading in HEADINGS
    )
    (directory / "user.signs").write_text("\n".join(["format 1\n", *entries]))
    return RuleEngine(Lexicon.from_directories([LEXICON_DIR, directory]))


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("You are right.", "RIGHT"),
        ("Turn right.", "RIGHT-DIRECTION"),
        ("I read a book.", "BOOK"),
        ("Book a flight.", "APPOINTMENT"),
        ("I like coffee.", "LIKE"),
        ("He is like me.", "SAME"),
        ("He left.", "LEAVE"),
        ("Turn left.", "LEFT"),
        ("I watch TV.", "WATCH"),
        ("My watch is new.", "WRISTWATCH"),
        ("The store is close.", "NEAR"),
        ("The store is closed.", "CLOSE"),
        ("We are meeting him.", "MEET"),
        ("The meeting is long.", "MEETING"),
        ("I can open the can.", "fs-CAN"),
        ("I see a bat.", "BAT-ANIMAL"),
        ("Hit the ball with a bat.", "BAT-SPORT"),
        ("I see a seal.", "SEAL"),
        ("Please seal the box.", "fs-SEAL"),
        ("I love Paris.", "ns-PARIS"),
        ("I love Turkey.", "TURKEY-COUNTRY"),
        ("I eat turkey.", "TURKEY"),
        ("I gave up.", "GIVE-UP"),
    ],
)
def test_matching_sense_is_signed_and_other_senses_are_fingerspelled(engine, text, expected):
    assert expected in engine.translate_text(text).glosses
