import json
import subprocess
import sys
from pathlib import Path

import httpx
import pytest
from PIL import Image
from typer.testing import CliRunner

from gloss.chat_mock import chat_mock
from signavox.cli import app
from signavox.formats.write import write_motion
from signavox.translate import Utterance
from support import run_server_process

SIGNAVOX = Path(sys.executable).with_name("signavox")


@pytest.fixture
def run_cli(tmp_path):
    def run_command(*arguments):
        return subprocess.run([SIGNAVOX, *arguments], cwd=tmp_path, capture_output=True, text=True)

    return run_command


def test_gloss_prints_one_sentence_per_line(run_cli):
    assert run_cli("gloss", "Hello. I am not Bob.").stdout == "HELLO\nIX-1p NOT fs-BOB\n"
    assert run_cli("gloss", "--marks", "Coffee?").stdout == "yes_no[COFFEE]\n"


def test_compose_convert_and_converse(run_cli, server, tmp_path):
    assert run_cli("compose", "--glosses", "thank-you", "-o", "turn.json").returncode == 0
    assert run_cli("convert", "turn.json", "turn.npz").returncode == 0
    result = run_cli("converse", "turn.npz", "--url", server, "-o", "reply.json")
    reply = json.loads((tmp_path / "reply.json").read_text())
    glosses = " ".join(sign["gloss"] for sign in reply["signs"])
    assert result.stdout == f"understood: THANK-YOU\nreply: {glosses}\n"
    assert glosses.startswith("WELCOME")


def test_search_prints_the_best_match_first():
    result = CliRunner().invoke(app, ["search", "went", "--limit", "1"])
    assert (result.stdout.partition("\t")[0], result.stdout.count("\n")) == ("GO", 1)
    assert "No sign matches" in str(CliRunner().invoke(app, ["search", "zzqx"]).exception)


def test_recognize_waits_for_llm_english_if_enabled(translator, tmp_path):
    clip, _ = translator.synthesize_clip(Utterance(glosses="THANK-YOU"))
    write_motion(clip, path := tmp_path / "turn.npz")
    with chat_mock(lambda _: "Thanks!") as mock:
        settings = {**mock.llm, "llm_english": "true"}
        environment = {f"SIGNAVOX_{name.upper()}": value for name, value in settings.items()}
        result = CliRunner().invoke(app, ["recognize", str(path)], env=environment)
    assert result.stdout == "THANK-YOU\nThanks!\n"


def test_recognize_prints_glosses_and_english_or_json(translator, tmp_path):
    clip, _ = translator.synthesize_clip(Utterance(glosses="THANK-YOU"))
    write_motion(clip, path := tmp_path / "turn.npz")
    assert CliRunner().invoke(app, ["recognize", str(path)]).stdout == "THANK-YOU\nThank you.\n"
    turn = json.loads(CliRunner().invoke(app, ["recognize", str(path), "--json"]).stdout)
    assert (turn["glosses"], len(turn["alternatives"])) == (["THANK-YOU"], 1)


def test_compose_with_commercial_use_does_not_load_braid(tmp_path):
    arguments = ["compose", "hello", "--transition", "braid", "-o", str(tmp_path / "a.json")]
    result = CliRunner().invoke(app, arguments, env={"SIGNAVOX_COMMERCIAL_USE": "true"})
    assert "BRAID is disabled" in str(result.exception)


def test_converse_accepts_a_real_recording(run_cli, server, real_data, tmp_path):
    recording = real_data / "signavatars/words/00295.npz"
    assert run_cli("converse", recording, "--url", server, "-o", "reply.json").returncode == 0
    assert len(json.loads((tmp_path / "reply.json").read_text())["frames"]) > 16


def test_draw_writes_an_image(run_cli, tmp_path):
    assert run_cli("draw", "hello", "-o", "hello.png").returncode == 0
    assert len(Image.open(tmp_path / "hello.png").getcolors(1 << 24)) > 1000


@pytest.mark.parametrize(
    ("arguments", "expected_message"),
    [
        (["compose", "hello", "-o", "a.fbx"], "fbx"),
        (["convert", "missing.npz", "a.json"], "missing.npz"),
        (["serve", "--bundle", "missing"], "manifest.json"),
        (["gloss", "hello", "--lexicon", "missing"], "missing"),
    ],
)
def test_user_error_prints_one_line(run_cli, arguments, expected_message):
    result = run_cli(*arguments)
    assert (result.returncode, len(result.stderr.splitlines())) == (1, 1)
    assert expected_message in result.stderr


def test_server_uses_under_400_mb_and_loads_no_torch(tmp_path):
    with run_server_process(SIGNAVOX, tmp_path) as (url, process):
        assert httpx.post(f"{url}/v1/compose", json={"text": "Hello"}).is_success
        libraries = " ".join(mapping.path for mapping in process.memory_maps())
        assert "onnxruntime" in libraries
        assert "libtorch" not in libraries
        assert process.memory_info().rss < 400e6


def test_gloss_imports_no_scipy_and_reenables_gc():
    code = (
        "import gc, sys; from signavox.cli import app; app(['gloss', 'Hi'], standalone_mode=False);"
        "print({'scipy.ndimage', 'scipy.sparse', 'scipy.spatial'} & {*sys.modules}, gc.isenabled())"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).endswith("set() True\n")
