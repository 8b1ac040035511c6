"""Builds replies on the gateway's threads and, once it is busy, in a child process.

Planning and drafting are about a third of a turn's CPU time, and mostly hold the GIL.
"""

import asyncio
import logging
import math
import pickle
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial

from signavox.dialogue.planner import ReplyPlanner
from signavox.dialogue.turn_cache import TurnCache
from signavox.job_process import JobProcess
from signavox.models.text_encoder import load_text_encoder
from signavox.responders.router import ResponseRouter
from signavox.session.drafter import ReplyDrafter
from signavox.session.job_resources import ResourceLoader
from signavox.session.reply_builder import PlannedReply, ReplyBuilder, ReplyJob

# A second thread avoids head-of-line blocking by a long turn. More would contend for the GIL.
_THREAD_COUNT = 2
# Load is the mean number of running jobs, and utilization that of the process's busy cores.
_AVERAGING_SECONDS, _MIN_SAMPLE_SECONDS = 2, 0.1
_MAX_IDLE_LOAD, _MAX_IDLE_UTILIZATION = 0.25, 0.5
# The child process takes about a second of CPU time and 240 MB, which a quiet gateway is spared.
_MIN_BUSY_LOAD = 0.5
_RESTART_INTERVAL_SECONDS = 10

logger = logging.getLogger(__name__)

type _PendingJob = tuple[ReplyJob, asyncio.Future[PlannedReply | None]]


def load_model_builder(loader: ResourceLoader, fingerprint: tuple[object, ...]) -> ReplyBuilder:
    """Return the builder of a gateway whose only responder is the model. Runs in the child."""
    translator = loader.reload_resources(fingerprint).translator
    dialogue = loader.bundle.manifest.signavox.dialogue
    assert dialogue is not None
    load_text_encoder()
    router = ResponseRouter(ReplyPlanner(loader.bundle, dialogue, translator.lexicon))
    return ReplyBuilder(router, translator.composer, ReplyDrafter(translator.composer))


class ReplyExecutor:
    """`load_builder` must be picklable, and equivalent to `builder`. Without it, no child runs."""

    def __init__(
        self, builder: ReplyBuilder, load_builder: Callable[[], ReplyBuilder] | None = None
    ) -> None:
        self._builder = builder
        self._threads = ThreadPoolExecutor(_THREAD_COUNT, "signavox-reply")
        self._process = load_builder and _ReplyProcess(builder, load_builder)
        self._job_count, self._load, self._utilization = 0, 0.0, 0.0
        self._load_time = self._sample_time = time.monotonic()
        self._cpu_seconds = time.process_time()

    @property
    def is_idle(self) -> bool:
        """Whether there is time to plan turns that are not yet committed."""
        if self._job_count or self._update_load() > _MAX_IDLE_LOAD:
            return False
        return self._sample_utilization() < _MAX_IDLE_UTILIZATION

    async def build_reply(self, job: ReplyJob, cache: TurnCache | None = None) -> PlannedReply:
        """A job with a `cache` runs in this process, which has it."""
        self._update_load()
        self._job_count += 1
        try:
            if self._process and cache is None:
                if self._load > _MIN_BUSY_LOAD:
                    self._process.start()
                if reply := await self._process.build_reply(job):
                    return reply
            loop = asyncio.get_running_loop()
            return await loop.run_in_executor(self._threads, self._builder.build_reply, job, cache)
        finally:
            self._update_load()
            self._job_count -= 1

    def close(self) -> None:
        if self._process:
            self._process.close()

    def _update_load(self) -> float:
        now = time.monotonic()
        self._load += _compute_weight(now - self._load_time) * (self._job_count - self._load)
        self._load_time = now
        return self._load

    def _sample_utilization(self) -> float:
        """Reading the CPU time is a system call, so samples are spaced out."""
        now = time.monotonic()
        if (elapsed_seconds := now - self._sample_time) > _MIN_SAMPLE_SECONDS:
            cpu_seconds = time.process_time()
            sample = (cpu_seconds - self._cpu_seconds) / elapsed_seconds
            self._utilization += _compute_weight(elapsed_seconds) * (sample - self._utilization)
            self._sample_time, self._cpu_seconds = now, cpu_seconds
        return self._utilization


def _compute_weight(elapsed_seconds: float) -> float:
    """Return the weight of the latest `elapsed_seconds` in an exponential moving average."""
    return -math.expm1(-elapsed_seconds / _AVERAGING_SECONDS)


class _ReplyProcess:
    """Sends all waiting jobs as one batch, since each transfer waits for the gateway's GIL."""

    def __init__(self, builder: ReplyBuilder, load_builder: Callable[[], ReplyBuilder]) -> None:
        self._process = JobProcess(load_builder, builder, "reply jobs", niceness=0)
        self._thread = ThreadPoolExecutor(1, "signavox-reply-process")
        self._pending_jobs: list[_PendingJob] = []
        self._task: asyncio.Task[None] | None = None
        self._is_ready, self._next_start_at = False, -math.inf

    def start(self) -> None:
        is_stopped = not (self._is_ready or self._task or self._process.is_disabled)
        if is_stopped and time.monotonic() > self._next_start_at:
            self._task = asyncio.create_task(self._run_batches())

    async def build_reply(self, job: ReplyJob) -> PlannedReply | None:
        """Return None if the process is not ready, or if it failed on `job`."""
        if not self._is_ready:
            return None
        future: asyncio.Future[PlannedReply | None] = asyncio.get_running_loop().create_future()
        self._pending_jobs.append((job, future))
        self._task = self._task or asyncio.create_task(self._run_batches())
        return await future

    def close(self) -> None:
        self._is_ready, self._next_start_at = False, math.inf
        self._process.kill_process()
        self._thread.submit(self._process.close)

    async def _run_batches(self) -> None:
        """The first batch, which is empty, starts the process."""
        batch: list[_PendingJob] = []
        try:
            while True:
                batch, self._pending_jobs = self._pending_jobs, []
                job = partial(_build_replies, [job for job, _ in batch])
                loop = asyncio.get_running_loop()
                data = await loop.run_in_executor(self._thread, self._process.run_job, job)
                self._is_ready = not self._process.is_disabled
                _resolve_jobs(batch, pickle.loads(data))
                if not self._pending_jobs:
                    return
        except Exception as error:
            self._is_ready = False
            restart_at = time.monotonic() + _RESTART_INTERVAL_SECONDS
            self._next_start_at = max(self._next_start_at, restart_at)
            logger.warning("The planning process failed with %s", type(error).__name__)
        finally:
            batch, self._pending_jobs, self._task = batch + self._pending_jobs, [], None
            _resolve_jobs(batch, [None] * len(batch))


def _resolve_jobs(batch: Sequence[_PendingJob], replies: Sequence[PlannedReply | None]) -> None:
    for (_, future), reply in zip(batch, replies, strict=True):
        if not future.done():
            future.set_result(reply)


def _build_replies(jobs: Sequence[ReplyJob], builder: ReplyBuilder) -> bytes:
    """Return one string of bytes, which takes fewer reads than its arrays would.

    A job that raises gets None. The gateway runs it again, and reports the error.
    """
    replies: list[PlannedReply | None] = [None] * len(jobs)
    for index, job in enumerate(jobs):
        with suppress(Exception):
            replies[index] = builder.build_reply(job)
    return pickle.dumps(replies)
