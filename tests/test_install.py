"""The package serves and composes when installed outside the checkout, without extras."""

import json
import subprocess
import sys
from pathlib import Path

import httpx
import pytest
from uv import find_uv_bin

from support import report_missing_dependency, run_server_process
from websocket_client import connect_session

ROOT = Path(__file__).parent.parent


def run_command(*command, cwd):
    result = subprocess.run(command, cwd=cwd, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr


def build_wheel(build_directory):
    # The wheel is built from the sdist, which tests the sdist too.
    run_command(
        find_uv_bin(), "build", "--out-dir", build_directory / "dist", ROOT, cwd=build_directory
    )
    return next((build_directory / "dist").glob("*.whl"))


def get_git_url(_):
    if not (ROOT / ".git").exists():
        report_missing_dependency("the project root is not a git checkout")
    return f"git+{ROOT.as_uri()}"


@pytest.mark.parametrize("get_requirement", [build_wheel, get_git_url])
def test_installed_package_serves_and_composes(get_requirement, tmp_path):
    uv, bin_directory = find_uv_bin(), tmp_path / "venv" / "bin"
    run_command(uv, "venv", "--python", sys.executable, "venv", cwd=tmp_path)
    run_command(uv, "pip", "install", "--python", "venv", get_requirement(tmp_path), cwd=tmp_path)
    installed_names = {path.name for path in tmp_path.glob("venv/lib/*/site-packages/*")}
    assert {"signavox", "signavox_training", "signavox_starter"} <= installed_names
    assert not {"app", "torch"} & installed_names

    for name in ("hello.json", "hello.glb", "hello.gif"):
        run_command(bin_directory / "signavox", "compose", "Hello", "-o", name, cwd=tmp_path)
    frames = json.loads((tmp_path / "hello.json").read_text())["frames"]
    with (
        run_server_process(bin_directory / "signavox", tmp_path) as (url, _),
        connect_session(url) as session,
    ):
        assert session.exchange_turn(frames).done["glosses"][0] == "HELLO"
        assert "<script" in httpx.get(url).text
        assert httpx.post(f"{url}/v1/compose", json={"text": "Hello"}).json()["frames"] == frames
