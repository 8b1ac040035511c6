"""The trained sense model, on sentences that are not among its labelled examples."""

import re
from pathlib import Path

import pytest

from signavox.gloss.grammar.word_classes import Pos
from signavox.gloss.rules import RuleEngine
from signavox.gloss.senses.context import SentenceContext
from signavox.gloss.senses.model import load_sense_model
from signavox.lexicon.lexicon import Lexicon
from signavox.models.text_encoder import TextEncoder
from signavox_starter import LEXICON_DIR

LABEL_DIRECTORY = Path(__file__).parents[2] / "tools/english_models/senses"
# Two senses of a word in one part of speech: a sentence and its expected gloss for each.
PAIRS = [
    ("Swallow the tablet whole.", "PILL", "The tablet needs a software update.", "TABLET"),
    ("The ferry leaves soon.", "LEAVE", "Leave the parcel by the gate.", "LEAVE-BEHIND"),
    ("The exam takes ninety minutes.", "NEED", "Take this umbrella.", "TAKE"),
    ("Showers will end by noon.", "RAIN", "The shower has no hot water.", "SHOWER"),
    ("The choir will hold a concert.", "HAVE", "Hold the rope tightly.", "HOLD"),
    ("Rings may scratch the scanner.", "MAYBE", "Parents may join the class.", "CAN"),
]


@pytest.mark.parametrize("pair", PAIRS)
def test_context_selects_the_sense(rule_engine, pair):
    first_text, first_gloss, second_text, second_gloss = pair
    expected = {first_gloss, second_gloss}
    assert expected & set(rule_engine.translate_text(first_text).glosses) == {first_gloss}
    assert expected & set(rule_engine.translate_text(second_text).glosses) == {second_gloss}
    files = LABEL_DIRECTORY.rglob("*.txt")
    examples = re.sub("/[a-z]+", "", "".join(file.read_text().lower() for file in files))
    assert first_text.lower()[:-1] not in examples
    assert second_text.lower()[:-1] not in examples


def test_unlabelled_word_takes_its_sense_from_a_user_heading(tmp_path):
    assert not load_sense_model().is_labelled("crane")
    (tmp_path / "user.signs").write_text(
        "format 1\n\nHERON: heron, crane, stork\n  right B up/out at front\n"
    )
    engine = RuleEngine(Lexicon.from_directories([LEXICON_DIR, tmp_path]))
    assert "HERON" in engine.translate_text("The crane is a wading bird.").glosses
    result = engine.translate_text("A crane will lift the heavy steel beams.")
    assert "fs-CRANE" in result.glosses
    assert result.warnings[0].startswith("'crane' is fingerspelled")


def test_sign_near_its_threshold_has_a_warning(rule_engine, monkeypatch):
    def score_groups(word, *_, **__):
        return [0.55, 0.45, *[0] * (len(load_sense_model().get_groups(word)) - 2)]

    monkeypatch.setattr(load_sense_model(), "score_groups", score_groups)
    result = rule_engine.translate_text("They leave.")
    assert result.warnings == ["'leave' is signed LEAVE, but may have another sense here."]


def test_long_sentence_is_encoded_once_for_each_window(monkeypatch):
    texts, embed_tokens = [], TextEncoder.embed_tokens

    def record_texts(encoder, batch, layers):
        texts.extend(batch)
        return embed_tokens(encoder, batch, layers)

    monkeypatch.setattr(TextEncoder, "embed_tokens", record_texts)
    words = ["swallow", "each", "tablet", "whole", "and"] * 40
    context = SentenceContext(words)
    for index in range(2, len(words), 5):
        features = context.compute_features(index)
        assert load_sense_model().score_groups("tablet", features, [Pos.NOUN])[1] > 0.5
    assert len(texts) == 5
    assert sum(len(text.split()) for text in texts) <= 1.5 * len(words)


def test_word_after_truncation_still_has_features():
    context = SentenceContext(["x-" * 12] * 30 + ["tablet"])
    assert context.compute_features(30).any()
