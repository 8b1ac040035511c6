"""The source span of each gloss."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("I'll pay $5 tomorrow.", ["tomorrow", "I'll", "pay", "$5"]),
        ("😀  José\n gave  up at 5pm.", ["5pm", "5pm", "José", "gave  up"]),
        ("See a.com", ["See", "a.com", "a.com", "a.com"]),
        ("I was told.", [None, None, "told", "I"]),
        # The second sentence is in the shipped memory.
        ("Cats sleep.  Beats me. Dogs eat.", ["Cats", "sleep", "me", "Beats me.", "Dogs", "eat"]),
    ],
)
def test_each_gloss_has_the_span_of_its_words(translator, text, expected):
    result = translator.gloss_text(text)
    sources = [span and text[span[0] : span[1]] for span in result.text_spans]
    assert len(sources) == len(result.glosses)
    assert sources == expected


@settings(derandomize=True)
@given(st.text("abn't 1./:$-é½😀\n", max_size=30))
def test_spans_of_fuzzed_text_are_in_range(translator, text):
    result = translator.gloss_text(text := f"cat. {text}")
    assert len(result.text_spans) == len(result.glosses)
    assert all(0 <= start < end <= len(text) for start, end in filter(None, result.text_spans))
