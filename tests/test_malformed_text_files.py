"""Text files that are malformed, or small but costly to expand.

Where a test has a large input and asserts only the result, quadratic time would take minutes.
"""

import json
import tracemalloc
from unittest.mock import Mock

import pytest

from signavox.dialogue import patterns, spec
from signavox.dialogue.spec import DialogueSpec
from signavox.errors import LimitError, SignavoxError
from signavox.gloss.memory.readers import read_pairs
from signavox.lexicon.glosses import get_citation_form
from signavox.lexicon.notation import parse_entry
from signavox.responders.answer_files import read_answer_files
from signavox.subtitles.cues import read_cues

DIALOGUE_HEADER = 'format = 3\notherwise = "SORRY"\n'
POSE_LINE = "\n  right B up/out at centre\n"


@pytest.fixture
def write_file(tmp_path):
    def write_text(name, text, encoding="utf-8"):
        (tmp_path / name).write_text(text, encoding)
        return tmp_path / name

    return write_text


def format_exchange(*patterns, after=()):
    return (
        f'[[exchange]]\nreply = "OK"\nsign = {json.dumps(patterns)}\nafter = {json.dumps(after)}\n'
    )


def measure_rejection_memory(read_file, expected_message):
    tracemalloc.start()
    try:
        with pytest.raises(SignavoxError, match=expected_message):
            read_file()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(
    ("encoding", "cause"),
    [("utf-16", "line 1 has the byte 0xff"), ("cp1252", "line 3 has the byte 0xe9")],
)
def test_other_encoding_error_names_the_cause_and_the_remedy(write_file, encoding, cause):
    path = write_file("a.srt", "1\n00:00:01,000 --> 00:00:02,000\nCafé.\n", encoding)
    with pytest.raises(SignavoxError, match=f"{cause}, as in UTF-16 .*1252.* Save it as UTF-8"):
        read_cues(path)


def test_message_that_quotes_a_long_token_keeps_its_location_and_cause():
    with pytest.raises(SignavoxError, match=r"^line 2: '9+\.\.\.9+' is not a number from") as error:
        parse_entry("A\n  right B up/out at centre up " + "9" * 5000, ["B"])
    assert len(error.value.message) <= 1000


def test_message_escapes_a_lone_surrogate():
    assert SignavoxError("invalid_file", "a\ud800").message == r"a\ud800"


def test_sign_duration_is_limited():
    movement = "  then right up 9 x4 frames 50\n"
    assert len(parse_entry("A" + POSE_LINE + movement * 2, ["B"]).written.keys) == 3
    with pytest.raises(SignavoxError, match="line 1: this sign has 1050 frames; the limit is 750"):
        parse_entry("A" + POSE_LINE + movement * 3, ["B"])


def test_heading_with_many_default_words_is_parsed():
    words = {f"w{index}" for index in range(50_000)}
    assert parse_entry("A: *" + ",*".join(words) + POSE_LINE, ["B"]).default_for_words == words


@pytest.mark.parametrize(
    ("gloss", "expected"),
    [
        ("HELP_2:2p>left++", "HELP"),
        ("A:b>c>d", "A:b>c>d"),
        ("++", "++"),
        pytest.param("+" * 100_000 + "A_1", "+" * 100_000 + "A", id="long"),
    ],
)
def test_citation_form_strips_only_trailing_suffixes(gloss, expected):
    assert get_citation_form(gloss) == expected


@pytest.mark.parametrize(
    ("text", "expected_message"),
    [
        pytest.param("a = " + "[" * 5000, "nested too deeply", id="arrays"),
        pytest.param("a." * 5000 + "a = 1", "nested too deeply", id="keys"),
        pytest.param(
            format_exchange("(GO|COME) " * 14 + "GO " * 1000),
            "expands to over 4000000 characters",
            id="pattern",
        ),
    ],
)
def test_dialogue_structure_is_bounded(write_file, translator, text, expected_message):
    with pytest.raises(SignavoxError, match=expected_message):
        DialogueSpec(write_file("a.toml", DIALOGUE_HEADER + text), translator)


def test_total_dialogue_expansion_is_bounded(write_file, translator):
    sets = "[sets]\n" + "".join(f"{name} = {list(map(str, range(100)))}\n" for name in "ab")
    text = DIALOGUE_HEADER + sets + format_exchange("{a} {b}", after=["otherwise"] * 1000)
    with pytest.raises(LimitError, match=r"exchange 1: .* expand to over 50000000 characters"):
        DialogueSpec(write_file("a.toml", text), translator)


def spy_on(monkeypatch, module, name):
    monkeypatch.setattr(module, name, spy := Mock(wraps=getattr(module, name)))
    return spy


@pytest.mark.parametrize(
    ("suffix", "expected_message"),
    [("wh[ZORK]", "no sign ZORK"), ("wh[{a}]", "over 20000 expansions")],
)
def test_invalid_pattern_is_rejected_without_parsing_its_expansions(
    write_file, translator, monkeypatch, suffix, expected_message
):
    exchange = format_exchange("(GO|COME) " * 14 + suffix)
    path = write_file("a.toml", DIALOGUE_HEADER + '[sets]\na = ["GO", "COME"]\n' + exchange)
    parse_glosses = spy_on(monkeypatch, patterns, "parse_glosses")
    with pytest.raises(SignavoxError, match=expected_message):
        DialogueSpec(path, translator)
    assert parse_glosses.call_count < 10


def test_each_word_of_a_pattern_is_parsed_and_looked_up_once(write_file, translator, monkeypatch):
    path = write_file("a.toml", DIALOGUE_HEADER + format_exchange("(CAT|DOG) " * 8))
    spies = spy_on(monkeypatch, patterns, "parse_glosses"), spy_on(monkeypatch, spec, "split_loci")
    assert len(DialogueSpec(path, translator).all_exchanges[1].compute_prompt_keys()) == 2**8
    assert max(spy.call_count for spy in spies) < 10


@pytest.mark.parametrize(
    ("pattern", "expected_message", "expected_count"),
    [
        pytest.param("(GO|COME) " * 14, "paraphrases.a has over 20000 expansions", 4, id="count"),
        pytest.param("(GO|COME) " * 8 + "A" * 15_000, "over 50000000 characters", 13, id="size"),
    ],
)
def test_included_patterns_stop_expanding_at_the_limit(
    write_file, translator, monkeypatch, pattern, expected_message, expected_count
):
    paraphrases = f"[paraphrases.a]\nsign = {json.dumps([pattern] * 20)}\n"
    text = DIALOGUE_HEADER + paraphrases + '[[exchange]]\ninclude = ["a"]\nreply = "OK"'
    expand_alternatives = spy_on(monkeypatch, spec, "expand_alternatives")
    with pytest.raises(SignavoxError, match=expected_message):
        DialogueSpec(write_file("a.toml", text), translator)
    assert expand_alternatives.call_count == expected_count


def test_dialogue_errors_stop_at_the_reported_count(write_file, translator):
    text = DIALOGUE_HEADER + format_exchange(*(f"ZORK{index}" for index in range(99)))
    with pytest.raises(SignavoxError, match=r"write fs-ZORK39\.$"):
        DialogueSpec(write_file("a.toml", text), translator)


def test_invalid_dialogue_items_are_not_all_collected(write_file, translator):
    path = write_file("a.toml", DIALOGUE_HEADER + "fillers = [" + "1," * 10_000 + "]")
    assert measure_rejection_memory(lambda: DialogueSpec(path, translator), "fillers.0") < 1 << 20


def test_long_after_cell_is_not_copied_for_each_question(write_file, translator):
    # The first read loads word lists.
    read_answer_files([write_file("a.csv", "question,answer\nHi,Go.")], translator)
    questions = "\n".join(map(str, range(200)))
    path = write_file("a.csv", f'question,answer,after\n"{questions}",Go.,{"a;" * 20_000}\n')
    peak_bytes = measure_rejection_memory(lambda: read_answer_files([path], translator), "is 'a'")
    assert peak_bytes < 10 << 20


def test_wide_header_may_be_repeated(write_file):
    text = "english,gloss" + ",a" * 50_000 + "\nenglish,gloss" * 10_000 + "\nGo.,GO"
    assert [pair.gloss for pair in read_pairs(write_file("a.csv", text))] == ["GO"]


@pytest.mark.parametrize(
    ("root", "tag"), [("SIGNSTREAM_DAI", "UTTERANCE"), ("SIGNSTREAM-DATABASE", "SEGMENT")]
)
def test_signstream_utterances_are_bounded(write_file, root, tag):
    for body, expected_message in ((f"<{tag}/>", "another"), ("<A/>" * 10_000, "over 10000")):
        path = write_file("a.xml", f"<{root}><{tag}>{body}</{tag}></{root}>")
        with pytest.raises(SignavoxError, match=f"one {tag} element contains {expected_message}"):
            read_pairs(path)


def test_roll_up_is_searched_only_in_the_last_lines(write_file):
    lines = [f"line {index}" for index in range(40)]
    template = "1\n00:00:01,000 --> 00:00:02,000\n{}\n\n2\n00:00:02,000 --> 00:00:03,000\n{}\nend\n"
    for count, expected_start in ((32, "end"), (33, "line 7")):
        path = write_file("a.srt", template.format("\n".join(lines), "\n".join(lines[-count:])))
        assert read_cues(path)[1].text.startswith(expected_start)


def test_placeholder_around_slot_markup_is_rejected(write_file, translator):
    path = write_file("a.csv", "question,answer\nRoom {a{number:5}},Go.")
    with pytest.raises(SignavoxError, match=r"line 2: \{a5\} is not one of \{name\}"):
        read_answer_files([path], translator)


def test_braces_inside_a_fingerspelled_gloss_are_not_a_slot(write_file, translator):
    path = write_file("a.toml", DIALOGUE_HEADER + format_exchange("ROOM fs-{A}"))
    assert read_answer_files([path], translator)[0].questions == ["room a"]
