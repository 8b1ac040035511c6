import pytest
from typer.testing import CliRunner

from gloss.chat_mock import chat_mock
from signavox.errors import SignavoxError
from signavox_training.cli import app
from signavox_training.evaluate.gloss.metrics import compute_gloss_scores, format_for_scoring
from signavox_training.evaluate.gloss.report import load_references

REFERENCES = {
    "I have 3 big cats.": "BIG CAT 3 IX-1p HAVE",
    "I like hot tea.": "HOT TEA IX-1p LIKE",
}


@pytest.fixture
def reference_path(tmp_path):
    rows = [("english", "gloss"), *REFERENCES.items(), ("i like HOT tea", "TEA")]
    (tmp_path / "test.csv").write_text("\n".join(map(",".join, rows)))
    return tmp_path / "test.csv"


def run_evaluation(*arguments):
    command = ["evaluate", "gloss", *map(str, arguments)]
    result = CliRunner().invoke(app, command, catch_exceptions=False)
    return {line[:18].strip(): line[18:].split() for line in result.stdout.splitlines()}


def test_scoring_ignores_fingerspelling_plurals_and_loci():
    glosses = ["ns-fs-PARIS", "#BUS", "IX-1p-pl", "POSS-3p-pl", "IX-3p:left", "HELP:2p>1p", "GO_2"]
    assert format_for_scoring(glosses) == "PARIS BUS IX-1p POSS-3p IX-3p HELP GO"


def test_bleu_matches_reference_formula():
    scores = compute_gloss_scores([list("ABCDX")], [list("ABCDE")])
    assert scores.bleu4 == pytest.approx((4 / 5 * 3 / 4 * 2 / 3 * 1 / 2) ** 0.25)
    assert scores.sacrebleu == pytest.approx(100 * scores.bleu4)


def test_duplicate_and_excluded_references_are_skipped(reference_path, tmp_path):
    pairs = load_references([reference_path, reference_path], [], None)
    assert [pair.gloss for pair in pairs] == list(REFERENCES.values())
    (tmp_path / "excluded.csv").write_text("english,gloss\nI LIKE HOT TEA!,TEA")
    rows = run_evaluation(reference_path, "--exclude", tmp_path / "excluded.csv")
    assert set(rows) == {"1 sentences", "lemmas", "default"}
    with pytest.raises(SignavoxError, match="excluded"):
        load_references([reference_path], [reference_path], None)


def test_llm_ablations_are_scored_and_rated(reference_path, monkeypatch):
    def respond(message):
        if message.startswith("English: "):
            return '{"structure": 4, "meaning": 2}' if "tea" in message else "I cannot say."
        return REFERENCES[message].replace("3 ", "")

    with chat_mock(respond) as mock:
        for name, value in mock.llm.items():
            monkeypatch.setenv(f"SIGNAVOX_{name.upper()}", value)
        rows = run_evaluation(reference_path, "--ablations", "--judge-model", "judge")
    assert list(rows)[3:] == ["100-shot", "no guidance", "llm", "llm, checked"]
    assert rows["llm"][3:] == ["1", "4.00", "2.00", "1"]
    assert rows["llm"][:3] != rows["llm, checked"][:3]
    shot_counts = [len(r["messages"]) // 2 - 1 for r in mock.requests if r["model"] == "mock"]
    assert shot_counts == [100, 100, 0, 0, 6, 6]


def test_endpoint_failure_aborts_evaluation(reference_path, monkeypatch):
    with chat_mock(lambda _: (404, {}, b"")) as mock:
        for name, value in mock.llm.items():
            monkeypatch.setenv(f"SIGNAVOX_{name.upper()}", value)
        with pytest.raises(SignavoxError, match="status 404"):
            run_evaluation(reference_path)
