import pytest

from signavox.errors import SignavoxError
from signavox.subtitles.cues import Cue, read_cues

SRT = """1
00:00:01,000 --> 00:00:03,000
Hello, José. Please do not

2
00:00:03,100 --> 00:00:05,000
forget what
they\u2019re called.
"""
VTT = """WEBVTT - a title
Kind: captions

STYLE
::cue { color: red }

NOTE not spoken

intro
00:01.000 --> 00:03.000 align:start line:0
<c.loud>Hello,</c> Jos&eacute;. Please<00:02.500> do&nbsp;not

NOTE not spoken either

second-cue
00:03.100 --> 00:05.000
<i>forget</i> what
they\u2019re called.
"""
EXPECTED_CUES = [
    Cue(1, 3, "Hello, José. Please do not"),
    Cue(3.1, 5, "forget what they\u2019re called."),
]
TIMING = "00:00:01,000 --> 00:00:03,000"


@pytest.fixture
def read_content(tmp_path):
    def write_and_read(content, **options):
        path = tmp_path / "a.srt"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_cues(path, **options)

    return write_and_read


@pytest.mark.parametrize(
    "content",
    [
        *(SRT.encode(name) for name in ("utf-8", "utf-8-sig")),
        SRT.replace("\n", "\r\n"),
        SRT.replace("\n", "\r"),
        SRT.replace("\n", "\r\r\n"),
        SRT.replace("\n", " \n"),
        SRT.replace("\n\n", "\n"),
        SRT.replace("1\n", "", 1).replace("\n2\n", "\n"),
        SRT.replace(",000", ".000").replace(" --> ", "-->"),
        SRT.replace("Hello", '{\\an8}<font color="red">Hello</font>'),
        SRT.replace("do not", "do not\0"),
        f"\n\nEpisode one\n\n{SRT}\n\n3\n00:00:06,000 --> 00:00:07,000\n",
        "\n\n".join(reversed(SRT.split("\n\n"))),
        f"{SRT}\n3\n00:00:03,100 --> 00:00:05,000\nforget what\nthey\u2019re called.",
        VTT,
        f"\ufeff\n{VTT}".replace("\n", "\r\n"),
    ],
    ids=range(16),
)
def test_saved_variants_give_the_same_cues(read_content, content):
    assert read_content(content) == EXPECTED_CUES


@pytest.mark.parametrize(
    ("text", "expected_text"),
    [
        ("[door slams] Who is it?", "Who is it?"),
        ("[loud\nmusic]\n(whispering) Go.", "Go."),
        ("That is (LAUGHS) true (mostly).", "That is true (mostly)."),
        ("♪ Happy birthday ♪", "Happy birthday"),
        ("- Ready\n- Yes", "\n\nReady\n\nYes"),
        (">> DR. LEE: Sit down >> No", "\n\nSit down\n\nNo"),
        ("WARNING: hot water", "WARNING: hot water"),
        ("DO NOT: run", "DO NOT: run"),
        ("SHE SAID: STOP", "SHE SAID: STOP"),
        ("STEPHEN: Stop", "\n\nStop"),
        ("OPEN AT 9:30", "OPEN AT 9:30"),
        ("-5 degrees", "-5 degrees"),
        ("42", "42"),
    ],
)
def test_only_speech_is_kept(read_content, text, expected_text):
    assert read_content(f"1\n{TIMING}\n{text}\n") == [Cue(1, 3, expected_text)]


@pytest.mark.parametrize(
    "text",
    [
        "\x1b[1;31mDo not\x1b[0m go.",
        "\x1b[38;2;255;0;0mDo not\x1b(B\x1b[m go.\x1b[K",
        "\x9b31mDo not go.",
        "\x1b[33m[door slams]\x1b[0m Do not go.",
        "\x1b]0;title\x07Do \x1b]8;;a.html\x1b\\not\x1b]8;;\x1b\\ go.",
        "Do\x07 n\x1bot\x7f\tgo.\x90\x1a",
        "\ufeff\u2066Do not\u2069 go.",
    ],
    ids=range(7),
)
@pytest.mark.parametrize("header", [f"1\n{TIMING}", "WEBVTT\n\n00:01.000 --> 00:03.000"])
def test_terminal_codes_and_control_characters_are_removed(read_content, header, text):
    assert read_content(f"{header}\n{text}\n") == [Cue(1, 3, "Do not go.")]


def test_control_character_reference_is_removed(read_content):
    assert read_content(VTT.replace("Please", "&lrm;Please")) == EXPECTED_CUES


def test_voice_change_starts_a_paragraph(read_content):
    cues = (f"00:0{i}.000 --> 00:0{i}.900\n<v {name}>Hi {i}" for i, name in enumerate("AAB"))
    texts = [cue.text for cue in read_content("\n\n".join(["WEBVTT", *cues]))]
    assert texts == ["\n\nHi 0", "Hi 1", "\n\nHi 2"]


def test_roll_up_lines_are_read_once_and_repeated_speech_twice(read_content):
    blocks = [
        "00:00.000 --> 00:02.000\n \nwe<00:00.500><c> do</c>",
        "00:02.000 --> 00:02.010\nwe do\n ",
        "00:02.010 --> 00:04.000\nwe do\nnot go",
        "00:04.000 --> 00:05.000\nNo.",
        "00:05.000 --> 00:06.000\nNo.",
    ]
    cues = read_content("\n\n".join(["WEBVTT", *blocks]))
    assert [cue.text for cue in cues] == ["we do", "not go", "No.", "No."]


def test_offset_shifts_broadcast_timecodes(read_content):
    content = SRT.replace("00:00:", "10:00:")
    assert read_content(content, offset_seconds=-36_000)[0] == EXPECTED_CUES[0]


@pytest.mark.parametrize(
    ("content", "expected_message"),
    [
        ("", "no timing line"),
        ("Just some text.", "no timing line"),
        (bytes(range(256)) * 9, "not UTF-8"),
        (SRT.encode("utf-16"), "Save it as UTF-8"),
        (SRT.encode("cp1252"), "Save it as UTF-8"),
        (f"1\n{TIMING}\n", "no cues with text"),
        (f"1\n{TIMING}\n[music]", "only sound descriptions"),
        (SRT.replace("03,100 -->", "03,100 ->"), "line 6: expected a timing line"),
        (SRT.replace("01,000 -->", "01,000 -"), "line 2: expected a timing line"),
        (SRT.replace("03,100", "03:100"), "line 6: expected a timing line"),
        (VTT.replace("03.100", "73.100"), "73"),
        (VTT.replace("03.100", "03,100"), "line 16: expected a timing line"),
        (VTT.replace("what\n", "what\n\n"), "line 19: expected a timing line"),
        (SRT.replace("05,000", "02,000"), "00:00:03.100 ends before it starts"),
        (SRT.replace("00:00:", "10:00:"), "--offset 0, is outside the limit of 0 to 4 hours"),
        (SRT + "word " * 100_000, "the limit is 450000"),
        (SRT + " " * (4 << 20), "the limit is 4 MiB"),
    ],
    ids=range(17),
)
def test_invalid_file_error_names_the_cause(read_content, content, expected_message):
    with pytest.raises(SignavoxError, match=expected_message):
        read_content(content)
