import csv
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from signavox.errors import SignavoxError
from signavox.gloss.memory.normalization import normalize_annotation, strip_annotations
from signavox.gloss.memory.pair import TranslationPair, make_match_key
from signavox.gloss.memory.readers import read_pairs
from signavox.gloss.memory.translation_memory import filter_aligned_pairs

PAIRS = [
    TranslationPair("Well, who won?", "wh[WIN WHO]"),
    TranslationPair("Zoë left.", "fs-ZOE LEAVE"),
]
VERSION_2_XML = """<SIGNSTREAM-DATABASE><CODING-SCHEME>
<FIELD ID="1" NAME="main gloss"/><FIELD ID="2" NAME="English translation"/>
<FIELD ID="3" NAME="negative"/></CODING-SCHEME><UTTERANCES><UTTERANCE><SEGMENT>
<TRACK FID="1"><A S="0" E="90">IX-3p:i</A><A S="100" E="190">5"shrug"</A><A S="200" E="290">NOT</A>
<A S="300" E="390">(1h)COOK++</A><A S="390" E="500" VID="400000"/></TRACK>
<TRACK FID="2"><A S="0" E="500">She does not cook.</A></TRACK>
<TRACK FID="3"><A S="0" E="190" VID="400001"/><A S="190" E="400" VID="2"/></TRACK>
</SEGMENT></UTTERANCE></UTTERANCES></SIGNSTREAM-DATABASE>"""
VERSION_3_XML = """<SIGNSTREAM_DAI><UTTERANCE><TRANSLATION>'She does not cook.'</TRANSLATION>
<MANUALS>
<SIGN><LABEL>'IX-3p:i'</LABEL><DOMINANT_HAND START_FRAME="1" END_FRAME="4"/></SIGN>
<SIGN><LABEL>'IX-loc:j'</LABEL><NON_DOMINANT_HAND START_FRAME="1" END_FRAME="9"/></SIGN>
<SIGN><LABEL>'NOT'</LABEL><DOMINANT_HAND START_FRAME="6" END_FRAME="9"/></SIGN>
<SIGN><LABEL>'COOK'</LABEL><DOMINANT_HAND START_FRAME="11" END_FRAME="15"/></SIGN></MANUALS>
<NON_MANUALS><NON_MANUAL START_FRAME="5" END_FRAME="16"><LABEL>'negative'</LABEL></NON_MANUAL>
</NON_MANUALS></UTTERANCE></SIGNSTREAM_DAI>"""


def write_and_read_pairs(directory, name, content):
    (directory / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return read_pairs(directory / name)


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.csv", 'english,gloss\n"Well, who won?",wh[WIN WHO]\nZoë left.,fs-ZOE LEAVE\n'),
        (
            "a.CSV",
            "\ufeffMy pairs\r\n\r\nGloss ;Note;ENGLISH\r\nwh[win who];x;Well, who won?\r\n;;\r\n"
            "fs-Z-O-E leave;;Zoë left.",
        ),
        ("a.tsv", "text\tglosses\nWell, who won?\twh[WIN WHO]\nZoë left.\tfs-ZOE LEAVE\n"),
        (
            "a.jsonl",
            '\ufeff{"version": 1}\r\n{"English": "Well, who won?", "gloss": "wh[WIN WHO]"}\r\n\r\n'
            '{"text": "Zoë left.", "glosses": ["fs-ZOE", "LEAVE"], "id": 7}',
        ),
    ],
)
def test_equivalent_file_formats_give_the_same_pairs(tmp_path, name, content):
    assert write_and_read_pairs(tmp_path, name, content) == PAIRS


@pytest.mark.parametrize("content", [VERSION_2_XML, VERSION_3_XML])
def test_signstream_yields_glosses_and_markers(tmp_path, content):
    expected = TranslationPair("She does not cook.", "IX-3p negation[NOT COOK]")
    assert write_and_read_pairs(tmp_path, "a.xml", content) == [expected]


@pytest.mark.parametrize(
    ("name", "content", "expected_error"),
    [
        ("a.csv", "one,two\nHi,HELLO", "no header row"),
        ("a.csv", "english,gloss\n", "no English-gloss pairs"),
        ("a.csv", "english,gloss\nHi,HELLO\nYes, please,YES", "line 3: The row has more cells"),
        ("a.csv", "english,gloss\nHi,", "line 2: Both 'english' and 'gloss'"),
        ("a.csv", 'english,gloss\n"Hi,HELLO\nBye,BYE', "quote|Both 'english' and 'gloss'"),
        ("a.csv", 'english,gloss\n"Hi,HELLO\n"Bye",BYE', "quote"),
        ("a.csv", "english,gloss\nWho?,wh[WHO", "line 2: The wh mark needs a ]"),
        ("a.csv", "english,gloss\nZoë,fs-ZOE".encode("cp1252"), "not UTF-8"),
        (
            "a.csv",
            "english,gloss\nASL,ENGLISH\nHi,HELLO",
            "line 2 is either data or a second header",
        ),
        ("a.csv", "english,gloss\nHi,#NAME?", "line 2: 'gloss' is #NAME., a spreadsheet's error"),
        ("a.csv", "english,gloss\n#REF!,HELLO", "line 2: 'english' is #REF!"),
        ("a.csv", "english;gloss\nHi;Err:509", "line 2: 'gloss' is Err:509"),
        ("a.jsonl", '{"version": 2}', "version 1"),
        ("a.jsonl", '{"english": "Hi", "gloss": "HELLO"}\n{"english": ', "line 2 is not JSON"),
        ("a.jsonl", "[1]", "not a JSON object"),
        ("a.jsonl", '{"english": "Hi", "gloss": {}}', "Both 'english' and 'gloss'"),
        ("a.xml", "<html/>", "root element"),
        ("a.xml", VERSION_2_XML[:200], "not SignStream XML"),
        ("a.xml", VERSION_2_XML.replace('S="200"', 'S="soon"'), "soon"),
        ("a.xlsx", "", "expected a .csv"),
    ],
)
def test_invalid_file_error_states_the_cause(tmp_path, name, content, expected_error):
    with pytest.raises(SignavoxError, match=expected_error):
        write_and_read_pairs(tmp_path, name, content)


@pytest.mark.parametrize("name", ["missing.csv", "missing.jsonl", "missing.xml"])
def test_missing_file_error_names_the_path(tmp_path, name):
    with pytest.raises(SignavoxError, match=name):
        read_pairs(tmp_path / name)


@pytest.mark.parametrize(
    ("annotation", "gloss"),
    [
        *[
            (annotation, None)
            for annotation in ('5"wow"', "[false-start]", "DCL:B", "NEXT-TOPIC", "part:indef")
        ],
        ("IX-loc:j", "IX-loc"),
        ("IX-3p-pl-arc:i", "IX-3p-pl"),
        ("i:(2h)alt.GIFT++:j", "GIFT"),
        ("MOTHERwg", "MOTHER"),
        *[
            (gloss, gloss)
            for gloss in ("ns-fs-OHIO", "#BUS", "CLASS", "UNCLE", "3:30", "1/2", "GO_2", "$5.50")
        ],
        *[(gloss, gloss) for gloss in ("IX-3p:left", "HELP:2p>1p", "TEACH+AGENT", "IX-1p-pl")],
    ],
)
def test_annotations_are_normalized(annotation, gloss):
    assert normalize_annotation(annotation) == gloss


def test_strip_annotations_preserves_markers():
    annotated = '[false-start] topic[DCL:B"a flat, wide top"] IX-3p:i negation[NOT COOK+], 1,000.'
    assert strip_annotations(annotated).split() == ["IX-3p", "negation[NOT", "COOK],", "1000."]


@given(st.text('ab AB1[]().:+"?,wh', max_size=30), st.text(max_size=20))
def test_fuzzed_cells_give_a_valid_pair_or_an_error(tmp_path_factory, gloss, english):
    directory = tmp_path_factory.mktemp("memory")
    with (directory / "a.csv").open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([["english", "gloss"], [english, gloss]])
    (directory / "a.jsonl").write_text(json.dumps({"english": english, "gloss": gloss}))
    for path in directory.iterdir():
        try:
            (pair,) = read_pairs(path)
        except SignavoxError:
            continue
        assert pair.glosses
        assert make_match_key(pair.english)


def test_misaligned_pairs_are_filtered():
    aligned = TranslationPair("My aunt bakes bread.", "POSS-1p AUNT BAKE BREAD")
    unrelated = TranslationPair("The lid came off.", "topic[FUNNY] WOW")
    too_short = TranslationPair("My aunt bakes bread " + "and so on " * 6, "AUNT BAKE BREAD")
    assert filter_aligned_pairs([aligned, unrelated, too_short]) == [aligned]


def test_ncslgr_corpus_is_read_without_annotations(real_data):
    pairs = [pair for path in (real_data / "ncslgr").glob("*.xml") for pair in read_pairs(path)]
    assert len(pairs) > 1200
    assert not {g for pair in pairs for g in pair.glosses if set(g) & set('"()')}
    assert sum("negation[" in pair.gloss for pair in pairs) > 100


def test_later_row_of_column_names_is_data_unless_it_repeats_the_header(tmp_path):
    content = (
        "english,gloss\nSentence,GLOSS\n\ufeffenglish,gloss\nText,Glosses\nEnglish,ASL\nDo?,#DO"
    )
    pairs = write_and_read_pairs(tmp_path, "a.csv", content)
    assert [(p.english, p.gloss) for p in pairs[:2]] == [("Sentence", "GLOSS"), ("English", "ASL")]
    assert [pair.english for pair in pairs[2:]] == ["Do?"]
