"""Locates and runs the programs that .ci/deploy-tools installs, falling back to PATH."""

import os
import shutil
import subprocess
from pathlib import Path

from support import report_missing_dependency

ROOT = Path(__file__).parents[2]
TOOLS_DIRECTORY = ROOT / ".deploy-tools"
PATH = os.pathsep.join([str(TOOLS_DIRECTORY / "bin"), os.environ["PATH"]])


def find_tool(name):
    reason = f"{name} is not installed: run .ci/deploy-tools"
    return shutil.which(name, path=PATH) or report_missing_dependency(reason)


def run_tool(name, *arguments, **options):
    command = [find_tool(name), *arguments]
    result = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, **options)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout
