"""The `/v1/review` routes, and the `.signs` file that they generate."""

from itertools import product

import httpx
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from signavox.errors import SignavoxError
from signavox.lexicon.lexicon import Lexicon
from signavox.lexicon.recorded import RecordingSource, SignTake, StoredSign, write_store
from signavox.lexicon.review import Review, format_entry, format_review_file
from signavox.server.runner import serve_in_thread
from signavox.settings import Settings
from signavox_starter import LEXICON_DIR

POSE = "  right B up/out at chin"
SIGNS_TEXT = f"""format 1
handshape B
  fingers straight
  thumb across
FAIR: *fair (just), just
{POSE}
FAIR_2: fair (festival), *show (noun)
{POSE}
  status matched
  recording fair2
FAIR_3: fair (pale)
{POSE}
SHOW: show (verb), *see (show)
{POSE}
SEE: see (look)
{POSE}
#BUS: bus
{POSE}
"""


@pytest.fixture(scope="module")
def http(server):
    with httpx.Client(base_url=f"{server}/v1", timeout=60) as client:
        yield client


@pytest.fixture(scope="module")
def signs_path(tmp_path_factory):
    path = tmp_path_factory.mktemp("review") / "small.signs"
    path.write_text(SIGNS_TEXT)
    return path


def apply_reviews(lexicon_paths, reviews):
    path = lexicon_paths[0].with_name("review.signs")
    path.write_text(
        format_review_file(Lexicon.from_directories(lexicon_paths), reviews), encoding="utf-8"
    )
    return Lexicon.from_directories([*lexicon_paths, path])


def get_definition(entry):
    return entry.english, entry.senses, entry.default_for_words, entry.written, entry.recording


def test_verdict_combinations_preserve_words_and_senses(signs_path):
    before = Lexicon.from_directories([signs_path]).entries
    for verdicts in product(["right", "wrong", "regional"], repeat=5):
        verdict_by_gloss = dict(zip(before, (*verdicts, "right"), strict=True))
        after = apply_reviews(
            [signs_path], [Review(*item) for item in verdict_by_gloss.items()]
        ).entries
        assert after.keys() == {gloss for gloss in before if verdict_by_gloss[gloss] != "wrong"}
        for gloss, entry in after.items():
            assert get_definition(entry) == get_definition(before[gloss])
            is_approved = verdict_by_gloss[gloss] == "right"
            assert entry.status == ("reviewed" if is_approved else before[gloss].status)


def test_all_starter_entries_can_be_approved(translator, tmp_path):
    before, path = translator.lexicon.entries, tmp_path / "all.signs"
    reviews = [Review(gloss, "right") for gloss in before]
    path.write_text(format_review_file(translator.lexicon, reviews), "utf-8")
    after = Lexicon.from_directories([LEXICON_DIR, path]).entries
    assert after.keys() == before.keys()
    assert all(get_definition(after[gloss]) == get_definition(before[gloss]) for gloss in before)
    assert {entry.status for entry in after.values()} == {"reviewed"}


@given(st.lists(st.sampled_from(["\n", "\r", "\u2028", "\0", "\ud800", "#BUS", "X: x", POSE, "é"])))
def test_notes_and_comments_cannot_inject_entries(signs_path, parts):
    before, note = Lexicon.from_directories([signs_path]).entries, "".join(parts)[:500]
    assert apply_reviews([signs_path], [Review("SEE", "regional", note=note)]).entries == before
    try:
        after = apply_reviews(
            [signs_path], [Review("SEE", text=f"SEE: see (look)\n{POSE} # {note}")]
        )
    except SignavoxError:
        assert set(parts) & {"\n", "\r", "\u2028"}
    else:
        assert after.entries.keys() == before.keys()


def test_comments_are_kept_and_do_not_approve_an_entry(signs_path):
    bus_text = "# first\n#BUS: bus # second\n  right B up/out at nose # third\n# fourth"
    reviews = [
        Review("#BUS", text=f"{bus_text}\n  status described"),
        Review("SEE", text=f"SEE: see (look)\n{POSE} # unsure"),
        Review("FAIR_3", "wrong", text="FAIR_3\nnot an entry"),
    ]
    entries = apply_reviews([signs_path], reviews).entries
    assert (entries["#BUS"].status, entries["SEE"].status) == ("reviewed", "described")
    assert "FAIR_3" not in entries
    text = signs_path.with_name("review.signs").read_text()
    assert bus_text.replace("bus #", "bus  #") in text
    assert all(comment in text for comment in ("# unsure", "#   not an entry"))


def test_approval_requires_the_current_entry_version(http):
    version = http.get("/review/entry?gloss=hello").json()["version"]
    for reviewed_version, is_approved in [(version, True), ("older", False)]:
        reviews = [{"gloss": "HELLO", "verdict": "right", "version": reviewed_version}]
        text = http.post("/review/file", json={"reviews": reviews}).text
        assert ("status reviewed" in text) == is_approved


def test_review_file_is_idempotent(signs_path):
    reviews = [Review("FAIR", "wrong"), Review("FAIR_2", "right"), Review("FAIR_3", "right")]
    expected = format_review_file(Lexicon.from_directories([signs_path]), reviews)
    assert format_review_file(apply_reviews([signs_path], reviews), reviews) == expected


def test_recorded_signs_accept_verdicts_but_have_no_text(signs_path, translator):
    takes = [SignTake(translator.lexicon.get_sign("YES").frames, RecordingSource("Test", "CC0"))]
    labels = [("OWL", "stated"), ("FOX", "stated"), ("SEE", "ambiguous")]
    signs = [StoredSign(gloss, (gloss.lower(),), label_type, takes) for gloss, label_type in labels]
    lexicon_paths = [signs_path, signs_path.with_name("recorded")]
    write_store(lexicon_paths[1], signs)
    before = Lexicon.from_directories(lexicon_paths).entries
    assert format_entry(before["OWL"]) is format_entry(before["SEE_1"]) is None
    reviews = [Review("OWL", "right"), Review("FOX", "wrong"), Review("SEE_1", "wrong")]
    after = apply_reviews(lexicon_paths, reviews).entries
    assert after.keys() == before.keys() - {"FOX", "SEE_1"}
    assert (after["OWL"].status, after["SEE"]) == ("recorded", before["SEE"])


@pytest.mark.parametrize("gloss", ["HELLO", "fs-J", "HELP"])
def test_unedited_preview_equals_compose_output(http, gloss):
    text = http.get("/review/entry", params={"gloss": gloss}).json()["text"]
    request = {"gloss": gloss, "text": text.replace("\n", "\r\n"), "dominant_hand": "left"}
    preview = http.post("/review/preview", json=request).json()
    composed = http.post("/compose", json={"glosses": gloss, "dominant_hand": "left"}).json()
    np.testing.assert_array_equal(preview["frames"], composed["frames"])


@pytest.mark.parametrize(
    ("text", "expected_message"),
    [
        ("", "line 1: an entry is one heading"),
        (f"HELLO\n{POSE}\nYES\n{POSE}", "line 3: an entry is one heading"),
        ("handshape B\n  fingers bent", "line 1: an entry is one heading"),
        (f"YES\n{POSE}", "line 1: the gloss must stay HELLO"),
        (f"HELLO\n# why\n{POSE}n", "line 3: 'chinn' is not a place"),
        ("HELLO\n  status rejected", "Leave out the status"),
        (f"HELLO\n{POSE}\n  then right up 5 frames 50 x4", "at most 250 frames"),
        (f"HELLO\n{POSE}" + " " * 4000, "at most 4000 characters"),
    ],
    ids=lambda value: value[:20],
)
def test_invalid_edit_is_rejected_by_both_routes(http, text, expected_message):
    edit = {"gloss": "HELLO", "text": text}
    for path, body in [("preview", edit), ("file", {"reviews": [edit]})]:
        response = http.post(f"/review/{path}", json=body)
        assert response.status_code == 422
        assert expected_message in response.json()["error"]["message"]


def test_fingerspelling_letter_cannot_be_rejected(http):
    assert not http.get("/review/entry?gloss=fs-A").json()["can_reject"]
    response = http.post("/review/file", json={"reviews": [{"gloss": "fs-A", "verdict": "wrong"}]})
    assert "not rejected" in response.json()["error"]["message"]


def test_review_routes_require_an_api_key():
    with serve_in_thread(Settings(port=0, api_keys=["key"])) as server:
        url = f"{server}/v1/review"
        assert httpx.get(f"{url}/entry?gloss=HELLO").status_code == 401
        assert httpx.get(f"{url}/notation").status_code == 401
        assert httpx.post(f"{url}/preview", json={"gloss": "A", "text": ""}).status_code == 401
        assert httpx.post(f"{url}/file", json={"reviews": []}).status_code == 401
