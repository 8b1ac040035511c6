"""The guide's answers file, through a real server."""

import re
import subprocess
import sys
from pathlib import Path

import pytest
from typer.testing import CliRunner

from signavox.cli import app
from signavox.client import Client
from signavox.errors import SignavoxError
from signavox.models.sequence import Hypothesis
from signavox.recognition.decoding import RecognizedSign
from signavox.recognition.turn_recognizer import Recognition
from signavox.responders.answer_files import read_answer_files
from signavox.responders.answer_index import AnswerIndex
from signavox.responders.answer_words import extract_content_words
from signavox.server.runner import serve_in_thread
from signavox.settings import Settings
from support import SMALL_SCRIPT
from websocket_client import connect_session

GUIDE = (Path(__file__).parents[2] / "docs/kiosk.md").read_text()
(GUIDE_CSV,) = re.findall(r"```csv\n(.*?)```", GUIDE, re.DOTALL)
EXTRA_CSV = """\
question;answer;name
When does the pool open?;The pool opens at 9.;pool
When does the gym open?;The gym opens at 7.;gym
"""


@pytest.fixture(scope="module")
def paths(tmp_path_factory):
    directory = tmp_path_factory.mktemp("answers")
    (directory / "desk.csv").write_text(GUIDE_CSV)
    (directory / "extra.CSV").write_text(f"Opening times\n\n{EXTRA_CSV}", "utf-8-sig")
    return [directory / "desk.csv", directory / "extra.CSV"]


@pytest.fixture(scope="module")
def kiosk(paths):
    with serve_in_thread(Settings(port=0, answers=paths)) as url:
        yield url


def converse(url, *texts):
    """Sign each of `texts`, and return each response's `source`, `answer` and `done` fields."""
    with Client(url) as client, connect_session(url, lead_seconds=3600) as session:
        responses = [session.exchange_turn(client.compose(text).frames) for text in texts]
    return [response.messages[1] | response.done for response in responses]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("I need to find the bathroom.", "restroom"),
        ("I want a library card.", "card"),
        ("Yesterday I lost my card.", "lost"),
        ("Hello. What time does the gym open?", "gym"),
    ],
)
def test_reworded_question_gets_its_answer(kiosk, text, expected):
    (response,) = converse(kiosk, text)
    assert (response["source"], response["answer"], response["understood"]) == (
        "answers",
        expected,
        True,
    )


def test_other_turns_go_to_the_model(kiosk):
    texts = "I lost my child.", "Thank you.", "I did not lose my card.", "Yes."
    responses = converse(kiosk, *texts)
    assert [response["answer"] for response in responses] == [None] * 4
    assert "911" in responses[0]["english"]


def test_follow_up_applies_after_its_entry_and_after_a_repeat(kiosk):
    question, repeated, answer = converse(
        kiosk, "How can I get a library card?", "Again, please.", "No."
    )
    assert repeated["glosses"] == question["glosses"]
    assert answer["english"] == "Then your card costs $20."


@pytest.mark.parametrize(
    ("date", "expected"), [("March 3, 1985", "March 3 1985"), ("4/17/1990", "4 17 1990")]
)
def test_check_in_keeps_the_name_and_the_date_whole(kiosk, date, expected):
    _, response = converse(
        kiosk, "I want to check in. My name is Priya Patel.", f"I was born {date}."
    )
    assert response["english"] == f"Priya Patel, born {expected}. Please wait."
    assert response["glosses"][:2] == ["fs-PRIYA", "fs-PATEL"]


def test_two_close_answers_are_offered_in_turn(tmp_path):
    path = tmp_path / "close.csv"
    path.write_text(
        "question,answer\nWhere is the red form?,Desk 1.\nWhere is the blue form?,Desk 2.\n"
    )
    with serve_in_thread(Settings(port=0, answers=[path, SMALL_SCRIPT])) as url:
        first, second, answer = converse(url, "Where is the form?", "No.", "Yes.")
        tea, accepted = converse(url, "I love tea.", "Yes.")
    assert (first["understood"], second["understood"], first["english"] != second["english"]) == (
        False,
        False,
        True,
    )
    assert answer["english"] == ("Desk 1." if "red" in second["english"] else "Desk 2.")
    assert (tea["glosses"][:2], accepted["answer"]) == (["TEA", "GOOD"], "accept")


def test_vocabulary_reranks_only_close_hypotheses(paths, translator):
    index = AnswerIndex(read_answer_files(paths, translator), translator.lexicon)
    signs = [
        RecognizedSign((Hypothesis("TUESDAY", confidence), Hypothesis("CARD", 1 - confidence)))
        for confidence in (0.6, 0.9)
    ]
    assert [s.gloss for s in index.bias_recognition(Recognition(signs, [])).signs] == [
        "CARD",
        "TUESDAY",
    ]


@pytest.mark.parametrize(
    ("turn", "question", "expected"),
    [
        ("i don't want renew card", "I want to renew my card.", True),
        ("card i have none", "I have a card.", True),
        ("i have card", "I don't have a card.", True),
        ("i can't find bathroom", "Where do I find the bathroom?", False),
        ("no i lose card", "I lost my card.", False),
    ],
)
def test_negation_contradicts_only_a_shared_word(turn, question, expected):
    assert extract_content_words(turn).contradicts(extract_content_words(question)) == expected


@pytest.mark.parametrize(
    ("row", "error_pattern"),
    [
        ("Where?,", "line 3: `answer` has no words"),
        ("Where?,Here,,,there", "line 3: the row has more cells"),
        ("Where?,#NAME?", "line 3: 'answer' is #NAME"),
        ("Where?,Hello {person}.", r"line 3: \{person\} is not one of"),
        ("hello?,Bye.", "line 3: 'hello.' has another answer at .*line 2"),
        ("Where?,Here.,,missing", "line 3: `after` is 'missing'"),
        (
            "Where?,El baño está en el segundo piso de la biblioteca.",
            "line 3: `answer` is not English",
        ),
    ],
)
def test_bad_row_is_reported_with_its_line(translator, tmp_path, row, error_pattern):
    path = tmp_path / "bad.csv"
    path.write_text(f"question,answer,name,after\nHello?,Hello.\n{row}\n")
    with pytest.raises(SignavoxError, match=error_pattern):
        read_answer_files([path], translator)


def test_check_lists_spelled_words_and_collisions(tmp_path):
    path = tmp_path / "desk.csv"
    path.write_text(
        "question,answer\nWhere is the bathroom?,Ask Zorblat.\nWhere are the bathrooms?,Here.\n"
    )
    lines = (
        CliRunner()
        .invoke(app, ["check-answers", str(path)], catch_exceptions=False)
        .stdout.splitlines()
    )
    assert lines[0] == f"{path}, line 2: spells ZORBLAT"
    assert re.fullmatch(r".*line 2: .* collides with .*line 3", lines[1])
    assert lines[2:] == ["2 answers, 2 questions"]


def test_guides_back_end_example_runs(kiosk):
    (example,) = re.findall(r"```python\n(.*?)```", GUIDE, re.DOTALL)
    code = example.replace("http://127.0.0.1:8000", kiosk)
    result = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert (result.stderr, "'LIBRARY', 'CLOSE'" in result.stdout) == ("", True)
