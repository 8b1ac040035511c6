import json
from pathlib import Path

import av
import pytest
from typer.testing import CliRunner

from formats.test_overlay import write_source
from signavox.cli import app, subtitles, translate, video_output

SRT = """1
00:00:00,500 --> 00:00:01,000
Do not

2
00:00:01,000 --> 00:00:02,000
forget.
"""


@pytest.fixture
def run_cli(tmp_path, monkeypatch, translator):
    monkeypatch.chdir(tmp_path)
    for module in (subtitles, translate):
        monkeypatch.setattr(module, "load_translator", lambda *_, **__: translator)
    Path("a.srt").write_text(SRT)
    return lambda *arguments: CliRunner().invoke(app, arguments)


def read_glosses(name):
    return [sign["gloss"] for sign in json.loads(Path(name).read_text())["signs"]]


def test_subtitles_keep_a_negation_across_cues_and_report_lag(run_cli):
    result = run_cli("subtitles", "a.srt", "-o", "a.json", "--report", "r.json", "--offset", "1.5")
    assert "1 signed, 0 omitted\nlag: 100% start within 2 s" in result.stdout
    assert read_glosses("a.json") == ["NOT", "FORGET"]
    assert json.loads(Path("a.json").read_text())["signs"][0]["start"] == 50
    (entry,) = json.loads(Path("r.json").read_text())["sentences"]
    assert (entry["text"], entry["start"], entry["lag"]) == ("Do not forget.", 2, 0)


def test_overlay_shows_progress_and_warns_of_a_held_frame(run_cli, monkeypatch):
    monkeypatch.setattr(video_output, "_LOG_INTERVAL_SECONDS", 0)
    write_source(Path("in.mp4"))
    result = run_cli("subtitles", "a.srt", "-o", "out.mp4", "--video", "in.mp4")
    assert "rendering: 100%" in result.stderr
    assert "outlasts in.mp4" in result.stderr
    with av.open("out.mp4") as video:
        assert [stream.type for stream in video.streams] == ["video", "audio"]
        assert video.duration / av.time_base > 2


@pytest.mark.parametrize("command", [["subtitles", "a.srt"], ["compose", "Do not forget."]])
def test_video_options_reach_the_renderer(run_cli, command):
    options = "--size 96x64 --fps 2 --background white --captions english --framing full"
    assert run_cli(*command, "-o", "a.mp4", *options.split()).exit_code == 0
    with av.open("a.mp4") as video:
        image = [frame.to_ndarray(format="rgb24") for frame in video.decode()][2]
    assert image.shape == (64, 96, 3)
    assert image[2, 2].min() > 250
    # The caption is wider than the legs, and the shoulders are narrower than in the default view.
    assert (image[58:63].min(axis=(0, 2)) < 40).sum() > 18
    assert image[32, 37].min() > 200


@pytest.mark.parametrize("name", ["my speech.txt", "./speech"])
def test_compose_reads_a_text_file(run_cli, name):
    Path(name).write_bytes("Do not\r\nforget.".encode("utf-8-sig"))
    assert run_cli("compose", name, "-o", "a.json").exit_code == 0
    assert read_glosses("a.json") == ["NOT", "FORGET"]


def test_compose_signs_a_word_even_if_a_file_has_that_name(run_cli):
    Path("hello").write_text("Goodbye.")
    run_cli("compose", "hello", "-o", "a.json")
    assert read_glosses("a.json") == ["HELLO"]


@pytest.mark.parametrize(
    ("arguments", "expected_message"),
    [
        ("compose a.srt -o a.json", "use signavox subtitles"),
        ("compose missing.txt -o a.json", "missing.txt: No such file"),
        ("compose speech.docx -o a.json", "must be one of .txt"),
        ("compose HI --glosses --captions english -o a.mp4", "needs English"),
        ("subtitles missing.srt -o a.json", "missing.srt: No such file"),
        ("subtitles a.srt -o a.json --background red", "only to video"),
        ("subtitles a.srt -o a.mp4 --position top-left", "only with --video"),
        ("subtitles a.srt -o a.mp4 --video a.srt", "not an MP4"),
        ("subtitles a.srt -o a.json --report a.srt", "would replace"),
        ("subtitles a.srt -o a.json --offset -1", "outside the limit"),
        ("subtitles a.srt -o a.json --fps 0", "min_fps"),
    ],
)
def test_error_names_the_cause_and_nothing_is_written(run_cli, arguments, expected_message):
    assert expected_message in str(run_cli(*arguments.split()).exception)
    assert [path.name for path in Path().iterdir()] == ["a.srt"]
