"""Compute resources for inference: GPU detection, the usable core count and a thread pool."""

import contextlib
import ctypes
import os
import sys
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from pathlib import Path, PurePosixPath

from signavox.errors import SignavoxError

_CUDA_ERROR_NO_DEVICE = 100
# A batch is too small to benefit from more threads.
_MAX_THREADS = 8


class CudaUnavailableError(SignavoxError):
    def __init__(self, reason: str) -> None:
        super().__init__("cuda_unavailable", f"CUDA cannot be used: {reason}.")
        self.reason = reason


class NoGpuError(CudaUnavailableError):
    """The host has no GPU, which automatic device selection treats as normal."""


def require_gpu() -> None:
    """Query the CUDA driver directly, so that a host without a GPU does not import torch."""
    try:
        driver = ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")
    except OSError:
        raise NoGpuError("no NVIDIA driver is installed") from None
    status = driver.cuInit(0)
    if status == _CUDA_ERROR_NO_DEVICE:
        raise NoGpuError("the NVIDIA driver sees no GPU")
    if status:
        raise CudaUnavailableError(f"the NVIDIA driver failed to initialize (CUDA error {status})")


def count_usable_cores(filesystem_root: Path = Path("/")) -> int:
    """Return the CPU affinity count, capped by the cgroup CPU quota.

    A fractional quota is rounded down, because exceeding it throttles all threads.
    """
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return max(1, min([cores or 1, *_read_cpu_quotas(filesystem_root)]))


def get_default_thread_count() -> int:
    return min(count_usable_cores(), _MAX_THREADS)


def _read_cpu_quotas(root: Path) -> Iterator[int]:
    """Yield the quota, in whole cores, of this process's cgroup and of each ancestor."""
    cgroup_file = root / "proc/self/cgroup"
    for line in cgroup_file.read_text("utf-8").splitlines() if cgroup_file.exists() else []:
        _, controllers, path = line.split(":", 2)
        if not controllers:
            mount, files = "sys/fs/cgroup", ["cpu.max"]
        elif "cpu" in controllers.split(","):
            mount, files = "sys/fs/cgroup/cpu", ["cpu.cfs_quota_us", "cpu.cfs_period_us"]
        else:
            continue
        cgroup = PurePosixPath(path.lstrip("/"))
        for directory in (root / mount / ancestor for ancestor in (cgroup, *cgroup.parents)):
            # In a container, the mount root may be the only directory that exists.
            with contextlib.suppress(OSError):
                quota, period = " ".join((directory / f).read_text("ascii") for f in files).split()
                if quota not in ("max", "-1"):
                    yield int(quota) // int(period)


class InferenceThreadPool:
    """Runs tasks that release the GIL on the calling thread and `thread_count - 1` workers."""

    def __init__(self, thread_count: int) -> None:
        self.thread_count = thread_count
        self._executor = ThreadPoolExecutor(max(1, thread_count - 1), "signavox-model")

    def map_tasks[Task, Result](
        self, function: Callable[[Task], Result], tasks: Sequence[Task]
    ) -> list[Result]:
        futures = [self._executor.submit(function, task) for task in tasks[1:]]
        try:
            return [function(tasks[0]), *(future.result() for future in futures)]
        finally:
            wait(futures)


def split_rows(row_count: int, max_chunks: int) -> list[slice]:
    """Split `row_count` rows into at most `max_chunks` contiguous slices of near-equal size."""
    count = min(row_count, max_chunks)
    return [slice(row_count * i // count, row_count * (i + 1) // count) for i in range(count)]
