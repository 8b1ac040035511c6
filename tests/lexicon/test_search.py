import pytest

from signavox.lexicon.number_words import parse_cardinal
from signavox.lexicon.search import search_entries


@pytest.mark.parametrize(
    ("query", "expected"),
    [
        ("went", "GO"),
        ("Dogs", "DOG"),
        ("dog's", "DOG"),
        ("ran", "RUN"),
        ("gave up", "GIVE-UP"),
        ("credit cards", "CREDIT-CARD"),
        ("children", "CHILDREN"),
        ("left", "LEFT"),
        ("a", "fs-A"),
        ("ix-1p", "IX-1p"),
        ("25", "25"),
        ("twenty-five", "25"),
        ("1,000", "1000"),
        ("22nd", "22ND"),
        ("$5.50", "$5.50"),
    ],
)
def test_best_match_is_first_and_listed_once(translator, query, expected):
    glosses = [entry.gloss for entry in search_entries(translator.lexicon, query)]
    assert (glosses[0], glosses.count(expected)) == (expected, 1)


def test_lemma_matches_follow_exact_matches_and_precede_substrings(translator):
    glosses = [entry.gloss for entry in search_entries(translator.lexicon, "left")]
    assert glosses.index("LEFT") < glosses.index("LEAVE")
    glosses = [entry.gloss for entry in search_entries(translator.lexicon, "ran")]
    assert glosses.index("RUN") < glosses.index("CRANKY")
    assert search_entries(translator.lexicon, "zzqx") == []


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("two thousand three hundred and five cats", (2305, 6)),
        ("hundred and cats", (100, 1)),
        ("ten five", (10, 1)),
        ("twenty twenty", (20, 1)),
        ("zero one", (0, 1)),
        ("cats", (0, 0)),
    ],
)
def test_cardinal_ends_at_first_word_that_cannot_continue_it(text, expected):
    assert parse_cardinal(text.split()) == expected
