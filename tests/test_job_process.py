import operator
import os
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from functools import partial

import psutil
import pytest

from signavox.errors import SignavoxError
from signavox.formats.options import parse_size
from signavox.job_process import JobProcess


def create_process(load_resources):
    return JobProcess(load_resources, "local resources", "test jobs")


def test_jobs_run_at_a_lower_priority_in_one_process_that_survives_errors(caplog):
    with closing(create_process(os.getpid)) as process:
        pid = process.run_job(int)
        assert psutil.Process(pid).nice() > psutil.Process().nice()
        with pytest.raises(ChildProcessError):
            process.run_job(partial(int, "private text"))
        assert caplog.records[0].fields["traceback"].endswith("ValueError")
        assert "private" not in caplog.records[0].fields["traceback"]
        assert process.run_job(print) is None
        assert process.run_job(partial(operator.sub, pid)) == 0
    assert not psutil.pid_exists(pid)


def test_a_killed_process_fails_only_its_running_job():
    with closing(create_process(os.getpid)) as process, ThreadPoolExecutor() as executor:
        pid = process.run_job(int)
        # It sleeps for as many seconds as its process id.
        future = executor.submit(process.run_job, time.sleep)
        time.sleep(0.1)
        process.kill_process()
        with pytest.raises(EOFError):
            future.result()
        assert process.run_job(int) != pid


def test_user_errors_keep_their_message():
    with (
        closing(create_process(str)) as process,
        pytest.raises(SignavoxError, match="WIDTHxHEIGHT"),
    ):
        process.run_job(parse_size)


def test_jobs_use_local_resources_after_one_failed_initialization(caplog):
    process = create_process(partial(parse_size, ""))
    assert [process.run_job(str), process.run_job(str)] == ["local resources"] * 2
    (message,) = caplog.messages
    assert "test jobs run in the gateway's process" in message
    assert "WIDTHxHEIGHT" in message
