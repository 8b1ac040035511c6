import os
import threading

import pytest
from hypothesis import given
from hypothesis import strategies as st

from signavox.models.devices import InferenceThreadPool, count_usable_cores, split_rows

CGROUP_V1 = "4:memory:/pod\n2:cpu,cpuacct:/pod\n0::/"


@pytest.mark.parametrize(
    ("cgroups", "files", "expected"),
    [
        (None, {}, 6),
        ("0::/", {"cpu.max": "max 100000"}, 6),
        ("0::/", {"cpu.max": "250000 100000"}, 2),
        ("0::/", {"cpu.max": "50000 100000"}, 1),
        ("0::/", {"cpu.max": "6400000 100000"}, 6),
        ("0::/pod/a:b", {"pod/a:b/cpu.max": "max 100000", "pod/cpu.max": "300000 100000"}, 3),
        (CGROUP_V1, {"cpu/cpu.cfs_quota_us": "400000", "cpu/cpu.cfs_period_us": "100000"}, 4),
        (CGROUP_V1, {"cpu/pod/cpu.cfs_quota_us": "-1", "cpu/pod/cpu.cfs_period_us": "100000"}, 6),
    ],
)
def test_core_count_follows_affinity_and_cgroup_quota(
    tmp_path, monkeypatch, cgroups, files, expected
):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: set(range(6)), raising=False)
    files = {f"sys/fs/cgroup/{name}": text for name, text in files.items()}
    for name, text in (files | ({"proc/self/cgroup": cgroups} if cgroups else {})).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text + "\n")
    assert count_usable_cores(tmp_path) == expected


@given(st.integers(1, 100), st.integers(1, 9))
def test_split_rows_covers_every_row_once_in_even_chunks(row_count, max_chunks):
    chunks = [list(range(row_count))[chunk] for chunk in split_rows(row_count, max_chunks)]
    assert [row for chunk in chunks for row in chunk] == list(range(row_count))
    assert len(chunks) == min(row_count, max_chunks)
    assert len(max(chunks, key=len)) - len(min(chunks, key=len)) <= 1


def test_pool_runs_concurrently_preserves_order_and_propagates_errors():
    barrier = threading.Barrier(3, timeout=30)
    results = InferenceThreadPool(3).map_tasks(lambda n: (barrier.wait(), n)[1], [5, 6, 7])
    assert results == [5, 6, 7]
    with pytest.raises(ZeroDivisionError):
        InferenceThreadPool(2).map_tasks(lambda n: 1 / n, [1, 0])
