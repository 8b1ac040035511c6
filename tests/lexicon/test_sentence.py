import pytest
from hypothesis import given
from hypothesis import strategies as st

from signavox.errors import SignavoxError
from signavox.lexicon.glosses import normalize_gloss
from signavox.lexicon.sentence import MarkerSpan, NonManualMarker, Sentence, parse_glosses


@pytest.mark.parametrize(
    ("text", "gloss"),
    [
        ("thank-you", "THANK-YOU"),
        ("ix-1P-PL", "IX-1p-pl"),
        ("Poss-2p", "POSS-2p"),
        ("FS-j-o-h-n", "fs-JOHN"),
        ("#-B-U-S", "#BUS"),
        ("NS-Paris", "ns-PARIS"),
        ("fs-José", "fs-JOSE"),
        ("can\u2019t", "CAN'T"),
        ("1,200.5", "1200.5"),
    ],
)
def test_glosses_are_normalized(text, gloss):
    assert normalize_gloss(text) == gloss
    assert parse_glosses(text)[0].glosses == (gloss,)


def test_punctuation_splits_sentences_and_adds_question_markers():
    sentences = parse_glosses("hello. IX-2p name what? IX-2p negation[NOT LIKE] 2.5?")
    assert [sentence.format_inline() for sentence in sentences] == [
        "HELLO",
        "wh[IX-2p NAME WHAT]",
        "yes_no[IX-2p negation[NOT LIKE] 2.5]",
    ]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("wh[WHO", "needs a ]"),
        ("WHO]", "closes no mark"),
        ("wh[]", "empty"),
        ("x[A]", "not a mark"),
    ],
)
def test_invalid_marker_error_names_cause(text, message):
    with pytest.raises(SignavoxError, match=message):
        parse_glosses(text)


@given(st.lists(st.tuples(st.sampled_from(NonManualMarker), st.integers(0, 4), st.integers(1, 5))))
def test_overlapping_markers_round_trip_through_inline_format(spans):
    marks = [MarkerSpan(kind=kind, start=start, end=min(start + n, 5)) for kind, start, n in spans]
    sentence = Sentence(glosses=("A", "fs-BO", "2.5", "CAN'T", "IX-1p"), marks=marks)
    (parsed,) = parse_glosses(sentence.format_inline())
    assert parsed.glosses == sentence.glosses
    assert parsed.get_markers_by_gloss() == sentence.get_markers_by_gloss()


@given(st.text("wh[] .?,#-1Aé\u0301\u00a8\n😀"))
def test_arbitrary_text_parses_or_raises_invalid_glosses(text):
    try:
        sentences = parse_glosses(text)
    except SignavoxError as error:
        code = error.code
    else:
        code = None
        assert all(sentence.glosses for sentence in sentences)
    assert code in (None, "invalid_glosses")
