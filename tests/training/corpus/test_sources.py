import csv
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from signavox.errors import SignavoxError
from signavox.models.sequence import Role
from signavox_training.data.corpus.sources import TextDialogue, list_source_files, read_dialogues
from support import report_missing_dependency

TURNS = ((Role.USER, "Hi, café?"), (Role.ASSISTANT, "Yes."), (Role.USER, "Good."))
CHAT = {
    "topic": "coffee",
    "messages": [
        {"role": "system", "content": "Be brief."},
        {"role": "User", "content": "Hi, café?"},
        {"role": "assistant", "content": None},
        {"role": "assistant", "content": [{"type": "text", "text": "Yes."}, {"type": "image"}]},
        {"role": "user", "content": " Good. "},
    ],
}
SESSION = [
    {"speaker": "B", "clean_text": "Hi, café?", "dia_id": "D1:1"},
    {"speaker": "A", "clean_text": "Yes."},
    {"speaker": "A", "clean_text": ""},
    {"speaker": "B", "clean_text": "Good."},
]
REALTALK = {"name": {}, "session_1": SESSION, "session_1_date_time": "", "session_2": SESSION}
PERSONA_ROW = (
    '"I bake.\nI knit.",,"User 2: Hi, café?\n[Later]\n*User 1:* Yes.\n* User 2: Good. *"\n'
)
TWO_DIALOGUE_FILES = {
    "daily.TXT": "Hi, café? __eou__ Yes. __eou__ Good. __eou__\n\n" * 2,
    "persona.csv": "user 1 personas,user 2 personas,Best Generated Conversation\n"
    + f"{PERSONA_ROW},,\n" * 2,
    "chats.json": json.dumps([CHAT, CHAT], indent=1),
    "chats.jsonl": f"{json.dumps(CHAT, ensure_ascii=False)}\n\n" * 2,
    "realtalk.json": json.dumps(REALTALK, indent=1),
}


def read_turns(path):
    return [dialogue.turns for dialogue in read_dialogues(path)]


@pytest.mark.parametrize("name", TWO_DIALOGUE_FILES)
@pytest.mark.parametrize(("encoding", "newline"), [("utf-8", "\n"), ("utf-8-sig", "\r\n")])
def test_all_formats_parse_to_same_dialogues(tmp_path, name, encoding, newline):
    (tmp_path / name).write_text(TWO_DIALOGUE_FILES[name], encoding, newline=newline)
    (tmp_path / "README.md").write_text("Not a source.")
    assert [read_turns(file) for file in list_source_files([tmp_path])] == [[TURNS, TURNS]]


def test_parquet_parses_as_chat_records(tmp_path):
    try:
        import pyarrow.parquet
    except ModuleNotFoundError:
        report_missing_dependency("pyarrow is not installed")
    messages = [{"role": role.name.lower(), "content": text} for role, text in TURNS]
    path = tmp_path / "chats.parquet"
    pyarrow.parquet.write_table(pyarrow.table({"topic": ["a"], "messages": [messages]}), path)
    assert read_turns(path) == [TURNS]
    path.write_bytes(path.read_bytes()[:-9])
    with pytest.raises(SignavoxError, match="not Parquet"):
        read_dialogues(path)


def test_persona_chat_substitutes_names_and_merges_consecutive_lines(tmp_path):
    lines = "User 1: I'm [name]. Hi, (name).\nUser 2: Hi, [User 1's name].\nUser 2: Take:\nsalt"
    with (tmp_path / "a.csv").open("w", newline="") as file:
        csv.writer(file).writerows([["Best Generated Conversation"], [lines]])
    ((prompt, response),) = read_turns(tmp_path / "a.csv")
    assert (prompt[1], response[1]) == ("I'm Alex. Hi, Sam.", "Hi, Alex.\n\nTake:\n\nsalt")


@pytest.mark.parametrize(
    ("name", "content", "error_pattern"),
    [
        ("a.txt", "A __eou__ B __eou__\n2 1 3", "line 2: each turn"),
        ("a.txt", "", "no dialogue"),
        ("a.txt", "Alone. __eou__", "no dialogue"),
        ("a.csv", "prompt,reply\nA,B", "no header"),
        ("a.json", '[\n{"messages": []\n', "not JSON"),
        ("a.jsonl", '{"messages": []}\n{"messages"', "line 2"),
        ("a.json", '[{"messages": [{"role": "bot", "content": ""}]}]', "record 1: messages.0.role"),
        ("a.json", "[1]", "neither"),
        ("a.json", '{"session_1": [{"speaker": "A"}]}', "session_1.0.clean_text"),
        ("a.json", json.dumps({"session_1": [*SESSION, SESSION[0] | {"speaker": "C"}]}), "two"),
        ("a.zip", "", "expected one of .txt"),
    ],
)
def test_invalid_source_error_reports_cause(tmp_path, name, content, error_pattern):
    (tmp_path / name).write_text(content)
    with pytest.raises(SignavoxError, match=error_pattern):
        read_dialogues(tmp_path / name)


@given(st.lists(st.tuples(st.sampled_from("AB"), st.text("ab .\n", max_size=5))))
def test_roles_alternate_from_user_and_text_is_preserved(messages):
    dialogue = TextDialogue.from_speaker_messages("", messages)
    assert [role for role, _ in dialogue.turns] == [n % 2 for n in range(len(dialogue.turns))]
    words = [word for _, text in dialogue.turns for word in text.split()]
    assert words == [word for _, text in messages for word in text.split()]
    reformatted = TextDialogue.from_speaker_messages(
        "", [(speaker, text.upper().replace(".", " !")) for speaker, text in messages]
    )
    assert (reformatted.id, reformatted.split) == (dialogue.id, dialogue.split)


def test_real_datasets_parse_completely_with_paper_split_ratios(real_data):
    files = [read_dialogues(file) for file in list_source_files([real_data / "dialogues"])]
    assert [len(dialogues) for dialogues in files] == [1000] * 3
    splits = [dialogue.split for dialogues in files for dialogue in dialogues]
    fractions = [splits.count(split) / 3000 for split in ("train", "validation", "test")]
    assert fractions == pytest.approx([0.8, 0.1, 0.1], abs=0.02)
