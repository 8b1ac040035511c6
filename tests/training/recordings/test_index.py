import csv

import pytest
from hypothesis import given
from hypothesis import strategies as st

from signavox.errors import SignavoxError
from signavox_training.data.recordings.index import (
    IndexRow,
    parse_row,
    read_index,
    resolve_recording_path,
)
from signavox_training.data.recordings.labels import (
    map_labels_to_glosses,
    resolve_meaning,
    validate_gloss,
)


def parse_index(directory, text):
    (directory / "index.csv").write_bytes(text.encode())
    return [parse_row(line) for line in read_index(directory / "index.csv")]


@pytest.mark.parametrize(
    "text",
    [
        "file,gloss,fps\na.npy,café,29.97\n",
        "\ufeffFile , GLOSS,Fps,notes\r\n\r\n a.npy , café ,29.97,good\r\n,,,\r\n",
        "sep=;\nMy signs;;\nfile;gloss;fps\na.npy;café;29,97",
        "gloss\tfps\tfile\t\ncafé\t29.97\ta.npy\t\n",
    ],
)
def test_index_accepts_spreadsheet_dialects(tmp_path, text):
    assert parse_index(tmp_path, text) == [IndexRow(file="a.npy", gloss="café", fps=29.97)]


@given(st.text("ab ,;\"'é=", min_size=1).map(str.strip).filter(bool), st.sampled_from(",;\t"))
def test_cells_round_trip_with_any_delimiter(tmp_path_factory, gloss, delimiter):
    path = tmp_path_factory.mktemp("index") / "index.csv"
    with path.open("w", encoding="utf-8", newline="") as file:
        csv.writer(file, delimiter=delimiter).writerows([("file", "gloss"), ("a.npy", gloss)])
    assert [parse_row(line).gloss for line in read_index(path)] == [gloss]


@pytest.mark.parametrize(
    ("text", "error_message"),
    [
        ("name,word\na,b", "no header row"),
        ("file,gloss\n", "lists no recordings"),
        ("file,gloss,gloss\na,b,c", "two columns"),
        ('file,gloss\na,"b\nc,d\n', "left open"),
        ("file,gloss\na,b,c", "more cells"),
        ("file,gloss\na,", "gloss"),
        ("file,gloss,end_ms\na,b,2.720", "end_ms"),
        ("file,gloss\na,#N/A", "spreadsheet's error value"),
        ("path,glosses,signed_language\na,b,gsg", "signed_language is 'gsg'"),
        ("file,gloss,fps\na,b,nan", "fps"),
        ("file,gloss,width\na,b,640", "both width and height"),
    ],
)
def test_invalid_index_error_names_the_cause(tmp_path, text, error_message):
    with pytest.raises(SignavoxError, match=error_message):
        parse_index(tmp_path, text)


def test_paths_outside_index_directory_are_rejected(tmp_path):
    directory, outside_path = tmp_path / "set", tmp_path / "outside.npy"
    (directory / "clips").mkdir(parents=True)
    outside_path.touch()
    (directory / "clips/a.npy").touch()
    (directory / "link.npy").symlink_to(outside_path)
    assert resolve_recording_path(directory, "clips\\a.npy") == directory / "clips/a.npy"
    for file in ("../outside.npy", "..\\outside.npy", str(outside_path), "link.npy"):
        with pytest.raises(SignavoxError, match="resolves outside the index directory"):
            resolve_recording_path(directory, file)


def test_labels_map_to_glosses():
    expected = {
        "about1": "ABOUT", "about2": "ABOUT_2", "baby_2": "BABY_2", "1dollar": "1DOLLAR",
        "glass": "GLASS", "glass1": "GLASS_1", "mp3": "MP3", "covid19": "COVID19", "21": "21",
        "a lot": "A-LOT", "a": "fs-A", "I": "I", "ix-1P": "IX-1p", "What?": "WHAT",
    }  # fmt: skip
    assert map_labels_to_glosses(expected) == expected
    assert map_labels_to_glosses("hij")["i"] == "fs-I"


@pytest.mark.parametrize(
    ("gloss", "english_cells", "english", "provenance"),
    [
        ("ALL-DAY", [""], ("all day",), "guessed"),
        ("BABY_2", [], ("baby",), "guessed"),
        ("DONTKNOW", [], ("do not know",), "guessed"),
        ("fs-A", [], (), "guessed"),
        ("RIGHT", [], (), "ambiguous"),
        ("CAN_2", ["Tin;  tin can", "tin"], ("tin", "tin can"), "stated"),
    ],
)
def test_english_is_read_from_index_or_derived_from_gloss(
    gloss, english_cells, english, provenance
):
    meaning = resolve_meaning(gloss, english_cells)
    assert (meaning.english, meaning.provenance) == (english, provenance)


@pytest.mark.parametrize(
    ("gloss", "english", "error_message"),
    [("CAN", "can (tin", "sense"), ("CAN\0", "", "control"), ("", "", "no letter")],
)
def test_invalid_glosses_are_rejected(gloss, english, error_message):
    with pytest.raises(SignavoxError, match=error_message):
        validate_gloss(gloss, english)


def test_spoken_to_signed_columns_are_mapped(tmp_path):
    text = """path,spoken_language,signed_language,start,end,words,glosses,priority
a.pose,en,ase,0,0,thanks,THANK-YOU,0
b.pose,en,ase,200,9E+02,house,,0
c.pose,es,ase,0,0,casa,HOUSE,0
"""
    rows = parse_index(tmp_path, text)
    assert [(row.file, row.gloss, row.english, row.time_range) for row in rows] == [
        ("a.pose", "THANK-YOU", "thanks", None),
        ("b.pose", "house", None, (0.2, 0.9)),
        ("c.pose", "HOUSE", None, None),
    ]


def test_spoken_to_signed_names_are_ignored_beside_file_and_gloss(tmp_path):
    rows = parse_index(tmp_path, "file,gloss,path,words,start,end\na.npy,A,b,c,1,2")
    assert rows == [IndexRow(file="a.npy", gloss="A")]
