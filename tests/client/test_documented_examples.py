import re
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
PAGE_TEXT = (ROOT / "docs/clients.md").read_text()
SYNC_EXAMPLE, ASYNC_EXAMPLE = re.findall(r"```python\n(.*?)```", PAGE_TEXT, re.DOTALL)


@pytest.mark.parametrize(
    ("name", "current_example", "expected_output"),
    [
        ("client_sync", SYNC_EXAMPLE, "['IX-1p', 'HUNGRY'] -> ['TIME', 'FOR', 'EAT'"),
        ("client_async", ASYNC_EXAMPLE, "['PLEASE', 'WAIT'"),
    ],
    ids=["sync", "async"],
)
def test_current_and_0_2_0_examples_run(server, name, current_example, expected_output):
    released_example = (ROOT / f"tests/compatibility/python_0_2_0/{name}.py.txt").read_text()
    for example in {current_example, released_example}:
        code = example.replace("http://127.0.0.1:8000", server)
        result = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
        assert result.stderr == ""
        assert expected_output in result.stdout
