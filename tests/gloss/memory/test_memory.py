import json
import subprocess
import sys

import pytest

from gloss.formatting import format_result
from signavox.errors import SignavoxError
from signavox.gloss.engine import GlossEngine
from signavox.gloss.llm.settings import LLMSettings
from signavox.gloss.memory.pair import TranslationPair, make_match_key
from signavox.gloss.memory.readers import read_pairs
from signavox.gloss.memory.translation_memory import TranslationMemory
from signavox.lexicon.glosses import extract_fingerspelled_word, split_loci
from signavox.lexicon.numerals import is_numeral
from signavox.lexicon.sentence import NonManualMarker
from signavox.translate import Translator
from signavox_starter.memory import TRANSLATION_MEMORY_PATH


@pytest.fixture
def translate_with_pairs(translator):
    def translate_with_pairs(text, pairs):
        memory = TranslationMemory(TranslationPair(*pair) for pair in pairs.items())
        return GlossEngine(translator.lexicon, memory, LLMSettings()).translate_text(text)

    return translate_with_pairs


@pytest.mark.parametrize(
    "text", ["i DON \u2019 T like  cafe", "\u201cI don't like café!\u201d", "I don't like café 😀."]
)
def test_match_key_ignores_case_accents_quotes_and_spacing(text):
    assert make_match_key(text) == make_match_key("I don't like café.")


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ("You like tea.", "You like tea?"),
        ("You like tea!", "You like tea?!"),
        ("No, coffee please.", "No coffee please."),
        ("We're here.", "Were here."),
        ("It is 1.5.", "It is 15."),
        ("It is .5.", "It is 5."),
        ("It is -5.", "It is 5."),
        ("It is $5.", "It is 5%."),
    ],
)
def test_match_key_preserves_meaningful_differences(first, second):
    assert make_match_key(first) != make_match_key(second)


def test_engine_is_selected_per_sentence(translate_with_pairs):
    result = translate_with_pairs("Howdy! Howdy? Coffee.", {"Howdy.": "HELLO FRIEND"})
    assert format_result(result).startswith("HELLO FRIEND | yes_no[")
    assert (result.sentences[0].text, result.glosses[-1]) == ("Howdy!", "COFFEE")
    assert result.engine == "memory+rules"


def test_unmatched_text_equals_rule_engine_output(translate_with_pairs, rule_engine):
    text = "Ada is here 😀. She has no cat."
    assert translate_with_pairs(text, {"Howdy.": "HELLO"}) == rule_engine.translate_text(text)


def test_longest_multi_sentence_match_takes_precedence(translate_with_pairs):
    pairs = {"Knock.": "WAIT", "Knock. Who is it?": "HELLO. wh[WHO]"}
    assert (
        format_result(translate_with_pairs("Knock. Who is it? Knock.", pairs))
        == "HELLO | wh[WHO] | WAIT"
    )


@pytest.mark.parametrize(
    ("english", "gloss", "expected"),
    [
        ("Do you want tea?", "TEA WANT", "yes_no[TEA WANT]"),
        ("Where is the cat?", "CAT WHERE", "wh[CAT WHERE]"),
        ("I do not eat.", "IX-1p NOT EAT", "IX-1p negation[NOT EAT]"),
        ("If it rains, I sleep.", "IF RAIN IX-1p SLEEP", "condition[IF RAIN] IX-1p SLEEP"),
        ("Do you want tea?", "topic[TEA] yes_no[WANT]", "topic[TEA] yes_no[WANT]"),
        ("Nice work.", "topic[WORK+PLAY] BANZAI/GOOD", "topic[WORK PLAY] GOOD"),
        ("你好", "HELLO", "HELLO"),
    ],
)
def test_match_gets_missing_markers_and_lexicon_glosses(
    translate_with_pairs, english, gloss, expected
):
    assert format_result(translate_with_pairs(english, {english: gloss})) == expected


def test_unsignable_text_next_to_a_match_gives_warnings(translate_with_pairs):
    result = translate_with_pairs("Howdy 😀. 世界", {"Howdy.": "HELLO"})
    assert (result.glosses, result.engine) == (["HELLO"], "memory")
    assert [warning.split("'")[1] for warning in result.warnings] == ["😀", "世界"]
    with pytest.raises(SignavoxError):
        translate_with_pairs("世界", {"Howdy.": "HELLO"})


def test_user_pair_overrides_shipped_pair_without_alignment_filter(translator, tmp_path):
    assert translator.gloss_text("Beats me.").engine == "memory"
    (tmp_path / "old.csv").write_text("english,gloss\nBeats me,WHY")
    (tmp_path / "new.csv").write_text("english,gloss\nbeats me!,WHO")
    user_translator = Translator(memory_paths=[tmp_path / "old.csv", tmp_path / "new.csv"])
    assert user_translator.gloss_text("Beats me.").glosses == ["WHO"]


def test_shipped_pairs_are_distinct_and_cover_all_markers():
    pairs = read_pairs(TRANSLATION_MEMORY_PATH)
    assert len({make_match_key(pair.english) for pair in pairs}) == len(pairs) >= 500
    header = json.loads(TRANSLATION_MEMORY_PATH.read_text().partition("\n")[0])
    assert "model-written" in header["source"]
    for marker in NonManualMarker:
        assert sum(f"{marker}[" in pair.gloss for pair in pairs) >= 25
    for pair in pairs:
        assert "?" not in pair.english or "wh[" in pair.gloss or "yes_no[" in pair.gloss


def test_shipped_glosses_are_signs_numerals_or_fingerspelled(translator):
    glosses = {gloss for pair in read_pairs(TRANSLATION_MEMORY_PATH) for gloss in pair.glosses}
    signs = {g for g in glosses if not is_numeral(g) and not extract_fingerspelled_word(g)}
    assert {g for g in signs if split_loci(g)[0] not in translator.lexicon} == set()


def test_shipped_pairs_translate_verbatim(translator):
    for pair in read_pairs(TRANSLATION_MEMORY_PATH):
        result = translator.gloss_text(pair.english)
        assert result.engine == "memory"
        assert format_result(result) == format_result(pair)


def test_llm_dependencies_are_imported_lazily():
    code = (
        "import sys; from signavox.translate import Translator;"
        "Translator().gloss_text('Beats me.');"
        "print({'bm25s', 'torch', 'transformers', 'httpx'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"
