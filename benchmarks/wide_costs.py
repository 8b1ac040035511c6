"""Measures the CPU time and peak memory of a call or a command, for wide.py."""

import gc
import subprocess
import sys
import time
import tracemalloc
from collections.abc import Callable
from typing import Any, NamedTuple

import psutil

_MIN_TIMING_SECONDS = 0.2
# On Linux, a child inherits its parent's peak RSS, so commands start from a small process. It
# adopts orphans (PR_SET_CHILD_SUBREAPER), since nothing waits for multiprocessing's fork server.
_LAUNCHER_SCRIPT = """
import contextlib, ctypes, os, resource, subprocess, sys
if sys.platform == "linux":
    ctypes.CDLL(None).prctl(36, 1, 0, 0, 0)
status = subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL).returncode
with contextlib.suppress(ChildProcessError):
    while True:
        os.wait()
usage = resource.getrusage(resource.RUSAGE_CHILDREN)
print(usage.ru_utime + usage.ru_stime, usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024))
sys.exit(status)
"""


class Cost(NamedTuple):
    cpu_seconds: float
    peak_bytes: float


class Case(NamedTuple):
    label: str  # with a {} placeholder for the size
    base_size: int | None  # None if the operation has no size parameter
    measure_cost: Callable[[int], Cost]


def measure_call(function: Callable[..., object], *args: Any, **kwargs: Any) -> Cost:
    """Measure `function` after one warm-up call. Only its CPU time includes child processes."""
    function(*args, **kwargs)
    gc.freeze()  # as the server does, or one full collection would dominate a short call
    tracemalloc.start()
    function(*args, **kwargs)
    _, peak_bytes = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    call_count, child_start = 0, _get_child_cpu_seconds()
    start, deadline = time.process_time(), time.monotonic() + _MIN_TIMING_SECONDS
    while not call_count or time.monotonic() < deadline:
        function(*args, **kwargs)
        call_count += 1
    seconds = time.process_time() - start + _get_child_cpu_seconds() - child_start
    return Cost(seconds / call_count, peak_bytes)


def _get_child_cpu_seconds() -> float:
    """Return the total of the running and the exited descendants, such as the job process."""
    process = psutil.Process()
    running = (sum(child.cpu_times()[:4]) for child in process.children(recursive=True))
    return sum(process.cpu_times()[2:4]) + sum(running)


def measure_command(*arguments: object, allows_findings: bool = False) -> Cost:
    """Measure a subprocess, including its descendants.

    `allows_findings` accepts exit status 1 without an error message, as from a failed check.
    """
    command = [sys.executable, "-S", "-c", _LAUNCHER_SCRIPT, *map(str, arguments)]
    result = subprocess.run(command, capture_output=True, text=True)
    has_findings = allows_findings and result.returncode == 1 and not result.stderr
    if result.returncode and not has_findings:
        sys.exit(f"{arguments} exited with status {result.returncode}.\n{result.stderr}")
    return Cost(*map(float, result.stdout.split()))
