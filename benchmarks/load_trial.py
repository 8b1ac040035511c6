"""Runs streams of turns in several processes, and checks each block against its deadline."""

import asyncio
import gc
import math
import multiprocessing
import resource
import sys
import time
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ProcessPoolExecutor
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass, field
from threading import Barrier
from typing import NamedTuple, Protocol

import psutil
import uvloop
from clients import BLOCK_SECONDS, format_percentiles

_MIN_ON_TIME_FRACTION = 0.99
# Playback starts at the first block or after this delay, so a late first block earns no slack.
_MAX_STARTUP_DELAY_SECONDS = 1.0
_SETUP_TIMEOUT_SECONDS = 600
_SEARCH_PRECISION, _MAX_SEARCH_TRIALS = 1.05, 7


@dataclass(slots=True)
class ResponseRecord:
    """The monotonic times of one commit and of its blocks' arrival."""

    committed_at: float
    arrival_times: list[float] = field(default_factory=list)
    ended_at: float = math.inf
    status: str | None = None  # of `response.done`, or "rejected"

    @property
    def playback_start(self) -> float:
        return min([self.committed_at + _MAX_STARTUP_DELAY_SECONDS, *self.arrival_times[:1]])

    @property
    def playback_end(self) -> float:
        return self.arrival_times[0] + len(self.arrival_times) * BLOCK_SECONDS

    def mark_ended(self, status: str) -> None:
        self.status, self.ended_at = status, time.monotonic()

    def check_deadlines(self, playback_start: float, end_time: float) -> list[bool]:
        """Return whether each block due before `end_time` was on time for a one-block buffer."""
        due_count = max(0, math.floor((end_time - playback_start) / BLOCK_SECONDS))
        times = self.arrival_times + ([] if self.status else [math.inf] * due_count)
        return [
            arrival_time <= playback_start + (index + 1) * BLOCK_SECONDS
            for index, arrival_time in enumerate(times[:due_count])
        ]


class StreamGroup(Protocol):
    """Opens picklable streams, which run from `start` until the context exits."""

    def open_streams(
        self, stream_indices: range, records: list[ResponseRecord]
    ) -> AbstractAsyncContextManager[Callable[[int], None]]:
        """Yield a function that starts the stream with an index. Commits append to `records`."""


class TrialTiming(NamedTuple):
    # About one turn's period, so that the streams' commits are not synchronized.
    ramp_up_seconds: float = 5
    seconds: float = 10


@dataclass(frozen=True)
class TrialResult:
    """Deadlines and rejections cover the whole trial. Rates and CPU time exclude the ramp-up."""

    stream_count: int
    records: list[ResponseRecord]
    start_time: float
    end_time: float
    cpu_seconds: dict[str, float]  # by role

    @property
    def block_count(self) -> int:
        times = (arrival for record in self.records for arrival in record.arrival_times)
        return sum(self.start_time <= arrival < self.end_time for arrival in times)

    @property
    def block_rate(self) -> float:
        return self.block_count / (self.end_time - self.start_time)

    @property
    def reply_rate(self) -> float:
        """Responses completed per second."""
        times = (r.ended_at for r in self.records if r.status in ("completed", "incomplete"))
        count = sum(self.start_time <= ended_at < self.end_time for ended_at in times)
        return count / (self.end_time - self.start_time)

    @property
    def first_block_latencies(self) -> list[float]:
        records = (r for r in self.records if r.committed_at >= self.start_time)
        return [r.arrival_times[0] - r.committed_at for r in records if r.arrival_times]

    @property
    def has_passed(self) -> bool:
        is_lossless = not (self.count_status("rejected") or self.count_status("failed"))
        return is_lossless and self.compute_on_time_fraction() >= _MIN_ON_TIME_FRACTION

    def count_status(self, status: str) -> int:
        return sum(record.status == status for record in self.records)

    def compute_on_time_fraction(self, limits_startup: bool = True) -> float:
        """Without `limits_startup`, playback starts at the first block, however late that is."""
        on_time: list[bool] = []
        for record in self.records:
            if limits_startup or record.arrival_times:
                start = record.playback_start if limits_startup else record.arrival_times[0]
                on_time += record.check_deadlines(start, self.end_time)
        return sum(on_time) / max(1, len(on_time))

    def compute_block_microseconds(self, role: str) -> float:
        return 1e6 * self.cpu_seconds[role] / max(1, self.block_count)

    def format_summary(self) -> str:
        costs = (
            f"{role} {self.compute_block_microseconds(role):,.0f}" for role in self.cpu_seconds
        )
        return (
            f"{self.stream_count} streams: {self.compute_on_time_fraction():.1%} on time, "
            f"{self.count_status('rejected')} commits rejected, {self.count_status('failed')} "
            f"failed, {self.reply_rate:.0f} replies/s, {self.block_rate:,.0f} blocks/s; "
            f"first block {format_percentiles(self.first_block_latencies)}; "
            f"CPU µs per block: {', '.join(costs)}"
        )


def get_cpu_seconds(processes: Sequence[psutil.Process]) -> float:
    """Includes each process's descendants."""
    trees = ([process, *process.children(recursive=True)] for process in processes)
    return sum(sum(process.cpu_times()[:2]) for tree in trees for process in tree)


def run_trial(
    streams: StreamGroup,
    stream_count: int,
    servers: Mapping[str, Sequence[psutil.Process]],
    timing: TrialTiming,
    process_count: int = 1,
) -> TrialResult:
    """Divide the streams among `process_count` processes, and time the `servers` of each role."""
    max_open_files = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (max_open_files, max_open_files))
    with multiprocessing.Manager() as manager, ProcessPoolExecutor(process_count) as pool:
        barrier = manager.Barrier(process_count + 1, timeout=_SETUP_TIMEOUT_SECONDS)
        futures = [
            pool.submit(
                _run_process, streams, range(i, stream_count, process_count), barrier, timing
            )
            for i in range(process_count)
        ]
        try:
            barrier.wait()
            time.sleep(timing.ramp_up_seconds)
            start_time = time.monotonic()
            initial = {role: get_cpu_seconds(processes) for role, processes in servers.items()}
            time.sleep(timing.seconds)
            end_time = time.monotonic()
            cpu_seconds = {role: get_cpu_seconds(servers[role]) - initial[role] for role in servers}
            barrier.wait()
        finally:
            records = [record for future in futures for record in future.result()]
    result = TrialResult(stream_count, records, start_time, end_time, cpu_seconds)
    print(f"  {result.format_summary()}", file=sys.stderr)
    return result


def _run_process(
    streams: StreamGroup, stream_indices: range, barrier: Barrier, timing: TrialTiming
) -> list[ResponseRecord]:
    records: list[ResponseRecord] = []

    async def run_streams() -> None:
        async with streams.open_streams(stream_indices, records) as start_stream:
            await asyncio.to_thread(barrier.wait)
            for index in stream_indices:
                delay_seconds = timing.ramp_up_seconds * index / stream_indices.stop
                asyncio.get_running_loop().call_later(delay_seconds, start_stream, index)
            await asyncio.to_thread(barrier.wait)

    # A garbage collection pause would be measured as the server's latency.
    gc.disable()
    try:
        uvloop.run(run_streams())
    except BaseException:
        barrier.abort()
        raise
    return records


def find_max_streams(
    is_passing: Callable[[int], bool], initial_count: int, step_factor: float = 1.5
) -> int:
    """Return the largest stream count that passed, in a geometric search from `initial_count`."""
    count, max_passed, min_failed = initial_count, 0, math.inf
    for _ in range(_MAX_SEARCH_TRIALS):
        if is_passing(count):
            max_passed = count
        else:
            min_failed = count
        if min_failed <= max(max_passed + 1, _SEARCH_PRECISION * max_passed):
            break
        if min_failed == math.inf:
            count = math.ceil(count * step_factor)
        elif max_passed:
            count = round(math.sqrt(max_passed * min_failed))
        else:
            count = max(1, int(count / step_factor))
    return max_passed
