"""A child process that runs pickled jobs at a low priority, and that can be killed mid-job."""

import logging
import os
import pickle
import signal
import subprocess
import sys
import traceback
from collections.abc import Callable
from contextlib import suppress
from typing import IO, Any

from signavox.errors import SignavoxError

# A quarter of a core that it shares with the gateway, so that jobs progress under any load.
_NICENESS = 5

logger = logging.getLogger(__name__)


class JobProcess[Resources]:
    """Starts at the first job, and again after it is killed. It runs one job at a time.

    The child calls `load_resources` once, and passes the result to each job. If that raises a
    `SignavoxError`, as when its files have changed, the process `is_disabled` permanently: jobs
    run in the calling thread on `local_resources`. The warning calls them `job_description`.
    """

    def __init__(
        self,
        load_resources: Callable[[], Resources],
        local_resources: Resources,
        job_description: str,
        niceness: int = _NICENESS,
    ) -> None:
        self.is_disabled = False
        self._load_resources, self._local_resources = load_resources, local_resources
        self._job_description, self._niceness = job_description, niceness
        self._process: subprocess.Popen[bytes] | None = None
        self._is_killed = False

    def run_job[Result](self, job: Callable[[Resources], Result]) -> Result:
        """Block until `job` returns. The transfer of a large result releases the GIL."""
        process = self._process
        is_running = process is not None and not self._is_killed and process.poll() is None
        if not (is_running or self.is_disabled):
            self._restart_process()
        if self.is_disabled:
            return job(self._local_resources)
        result: Result = self._call_function(job)
        return result

    def kill_process(self) -> None:
        """Make a running `run_job` raise. Any thread may call this."""
        if process := self._process:
            self._is_killed = True
            process.kill()

    def close(self) -> None:
        process, self._process = self._process, None
        if process:
            process.kill()
            with suppress(OSError), process:
                pass

    def _restart_process(self) -> None:
        self.close()
        # Warnings could quote input. -P keeps the working directory out of `sys.path`.
        command = [sys.executable, "-P", "-W", "ignore", "-m", __name__, str(self._niceness)]
        self._is_killed = False
        self._process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        try:
            self._call_function(self._load_resources)
        except SignavoxError as error:
            self.close()
            self.is_disabled = True
            logger.warning(
                "The lexicon, translation memory or bundle has changed since startup. Until a "
                "restart, %s run in the gateway's process, and slow other requests. Cause: %s",
                self._job_description,
                error.message,
            )

    def _call_function(self, function: Callable[..., Any]) -> Any:
        process = self._process
        assert process is not None
        assert process.stdin is not None
        assert process.stdout is not None
        try:
            _write_message(process.stdin, function)
            status, value = pickle.load(process.stdout)
        except BaseException:
            # The pipes may hold part of a message.
            self.close()
            raise
        if status == "rejected":
            raise SignavoxError(*value)
        if status == "failed":
            logger.error("A job failed", extra={"fields": {"traceback": value}})
            raise ChildProcessError("A job raised an exception.")
        return value


def _write_message(pipe: IO[bytes], message: object) -> None:
    pickle.dump(message, pipe)
    pipe.flush()


def _call_safely(function: Callable[..., Any], *arguments: Any) -> tuple[str, Any]:
    try:
        return "returned", function(*arguments)
    except SignavoxError as error:
        return "rejected", (error.code, error.message)
    except Exception as error:
        # The exception's message could quote input.
        return "failed", "".join([*traceback.format_tb(error.__traceback__), type(error).__name__])


def _serve_jobs() -> None:
    """Run jobs until the parent closes the pipes or exits."""
    # These reach the whole process group, and the parent needs its jobs while it drains.
    for signal_number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(signal_number, signal.SIG_IGN)
    if sys.platform != "win32":
        os.nice(int(sys.argv[1]))
    input_pipe, output_pipe = sys.stdin.buffer, os.fdopen(os.dup(1), "wb")
    # A library's output must not corrupt the results.
    os.dup2(2, 1)
    with suppress(EOFError, OSError), output_pipe:
        status, resources = _call_safely(pickle.load(input_pipe))
        _write_message(output_pipe, (status, None if status == "returned" else resources))
        while status == "returned":
            _write_message(output_pipe, _call_safely(pickle.load(input_pipe), resources))


if __name__ == "__main__":
    _serve_jobs()
