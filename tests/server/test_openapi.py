"""Property-based API tests with schemathesis, against a real server with an API key."""

import subprocess
import sys
from pathlib import Path

from signavox.server.runner import serve_in_thread
from signavox.settings import Settings
from support import report_missing_dependency

SCHEMATHESIS = Path(sys.executable).with_name("schemathesis")


def test_responses_conform_to_the_openapi_schema(tmp_path):
    if not SCHEMATHESIS.exists():
        report_missing_dependency("schemathesis is not installed")
    # Rendering the example would take a second each time.
    with serve_in_thread(Settings(port=0, api_keys="key", max_video_frames=10)) as url:
        command = [SCHEMATHESIS, "run", f"{url}/openapi.json", "--header=Authorization: Bearer key"]
        command += ["--seed=1", "--max-examples=5", "--request-timeout=60", "--no-color"]
        # A schema cannot express which text can be signed, or which bytes are a motion file.
        command += ["--exclude-checks=positive_data_acceptance", "--suppress-health-check=all"]
        result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=300)
    assert result.returncode == 0, result.stdout + result.stderr
