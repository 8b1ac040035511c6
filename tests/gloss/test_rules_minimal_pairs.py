"""Minimal pairs: each rule has a matching sentence and a similar one that must not match."""

import pytest

from gloss.formatting import format_result
from signavox.gloss.grammar.phrase_index import PhraseIndex, load_grammar_table, make_phrase_key
from signavox.gloss.rules import RuleEngine
from signavox.lexicon.lexicon import Lexicon
from signavox_starter import LEXICON_DIR

CASES = [
    ("Fire!", "FIRE"),
    ("Fire in the kitchen!", "FIRE IN KITCHEN"),
    ("It weighs five pounds.", "WEIGH 5 POUND"),
    ("It costs five pounds.", "COST 5 fs-POUNDS"),
    ("Go to court tomorrow.", "GO JUDGE TOMORROW"),
    ("The tennis court is closed.", "TENNIS AREA CLOSE"),
    ("Fire him.", "FIRED IX-3p"),
    ("Ice cream is the best.", "ICE-CREAM BEST"),
    ("Store milk in the fridge.", "KEEP MILK IN REFRIGERATOR"),
    ("Someone called.", "SOME PERSON CALL"),
    ("Something fell.", "SOMETHING FALL"),
    ("I missed the bus.", "IX-1p LATE FOR BUS"),
    ("I missed lunch.", "IX-1p negation[NOT EAT] LUNCH"),
    ("I miss my kids.", "IX-1p MISS POSS-1p CHILD"),
    ("I miss the beach.", "IX-1p MISS BEACH"),
    ("I miss riding the train.", "IX-1p MISS RIDE TRAIN"),
    ("I can't afford it.", "IX-1p negation[CAN'T PAY]"),
    ("I'm running late.", "IX-1p LATE"),
    ("I run late at night.", "NIGHT IX-1p RUN LATE"),
    ("It's my turn.", "POSS-1p TURN"),
    ("Would you mind waiting?", "yes_no[IX-2p DON'T-MIND WAIT]"),
    ("I need to reschedule.", "IX-1p NEED CHANGE SCHEDULE"),
    ("Charge my phone.", "PLUG POSS-1p PHONE"),
    ("Is there a charge?", "yes_no[HAVE COST]"),
    ("I smell smoke.", "IX-1p SMELL BURN"),
    ("I don't smoke.", "IX-1p negation[NOT SMOKING]"),
    ("Is the doctor available?", "yes_no[DOCTOR FREE]"),
    ("Is this room available?", "yes_no[THIS ROOM OPEN]"),
    # Digits.
    ("Call 911.", "CALL 9 1 1"),
    ("Dial nine one one.", "CALL 9 1 1"),
    ("Call 9-1-1.", "CALL 9 1 1"),
    ("Call 911 555 1234.", "CALL fs-9115551234"),
    ("I have 911 books.", "IX-1p HAVE 911 BOOK"),
    # Implicit and rhetorical negation.
    ("He is anything but lazy.", "IX-3p negation[NOT LAZY]"),
    ("I eat anything but fish.", "IX-1p EAT ANYTHING BUT FISH"),
    ("I'm far from happy.", "IX-1p negation[NOT HAPPY]"),
    ("It is far from home.", "FAR FROM HOME"),
    ("I failed to notice.", "IX-1p negation[NOT NOTICE]"),
    ("You need to fail to learn.", "IX-2p NEED FAIL LEARN"),
    ("It's unsafe.", "negation[NOT SAFE]"),
    ("I couldn't agree more.", "IX-1p REALLY AGREE"),
    ("I couldn't be happier.", "IX-1p VERY HAPPY"),
    # Substitutions never create a double negation.
    ("It's not unsafe.", "negation[NOT fs-UNSAFE]"),
    ("I never missed lunch.", "IX-1p negation[NEVER fs-MISS LUNCH]"),
    ("Leave me alone.", "negation[NOT BOTHER] IX-1p"),
    ("Don't leave me alone.", "negation[NOT LEAVE-BEHIND IX-1p ALONE]"),
    # Idioms with placeholders or context constraints.
    ("Can you give me a hand?", "yes_no[IX-2p CAN HELP:2p>1p IX-1p]"),
    ("She lives on her own.", "IX-3p LIVE ALONE"),
    ("I sit on my own chair.", "IX-1p SIT ON POSS-1p OWN CHAIR"),
    ("Make a right.", "TURN RIGHT-DIRECTION"),
    ("Make a right decision.", "MAKE RIGHT DECIDE"),
    ("Oh, my bad.", "POSS-1p FAULT"),
    ("My bad arm hurts.", "POSS-1p BAD ARM HURT"),
    ("How's it going?", "wh[HOW IX-2p]"),
    ("We're out of milk.", "IX-1p-pl RUN-OUT MILK"),
    ("That works for me.", "THAT FINE FOR IX-1p"),
    ("He works for me.", "IX-3p WORK FOR IX-1p"),
]


@pytest.mark.parametrize(("text", "expected"), CASES)
def test_minimal_pairs_produce_expected_gloss(rule_engine, text, expected):
    assert format_result(rule_engine.translate_text(text)) == expected


def test_lexicon_sign_overrides_paraphrase(tmp_path):
    headings = ("SOMEONE: someone", "AFFORD: afford", "WHATS-UP: what's up, what is up")
    entries = (f"{heading}\n  right B up/out at front\n" for heading in headings)
    (tmp_path / "user.signs").write_text("\n".join(["format 1\n", *entries]))
    engine = RuleEngine(Lexicon.from_directories([LEXICON_DIR, tmp_path]))
    result = engine.translate_text("Someone can afford it. What's up?")
    assert result.glosses == ["SOMEONE", "CAN", "AFFORD", "WHATS-UP"]


def test_starter_lexicon_covers_all_saying_paraphrases(translator):
    phrase_index = PhraseIndex(translator.lexicon)
    paraphrases = load_grammar_table("idioms")["sayings"].values()
    words = {word for paraphrase in paraphrases for word in paraphrase.split(", ")}
    assert not [word for word in words if not phrase_index.lookup_signs(make_phrase_key(word))]
