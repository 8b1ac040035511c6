"""Measures completed replies per second at 1, 2 and 3 times a server's capacity, after a burst.

Capacity is the number of paced conversations whose turns would arrive at unpaced clients' rate.
Exits with 1 if a commit of the burst is rejected, a response fails, over 1% of admitted blocks are
late for a one-block buffer, or any load above capacity completes under 90% of the peak rate.
"""

import sys
from contextlib import ExitStack
from dataclasses import replace
from typing import Annotated

import numpy as np
import typer
from clients import BLOCK_SECONDS, format_percentiles
from load_generator import Conversations
from load_trial import TrialResult, TrialTiming, run_trial
from server_process import SIGNAVOX, Cluster, Process, read_metric
from varied_turns import load_turns

from signavox.motion.frame import FPS

_BURST_SIZE, _BURST_TIMING = 100, TrialTiming(ramp_up_seconds=0, seconds=7)
_UNPACED_CLIENT_COUNT, _UNPACED_TIMING = 96, TrialTiming(ramp_up_seconds=6, seconds=10)
_LOAD_FACTORS = 1, 2, 3
# About one turn and its response, so that the ramp-up is the same load.
_RAMP_UP_SECONDS = 10
_MIN_PEAK_FRACTION, _MIN_ON_TIME_FRACTION = 0.9, 0.99


def _print_startup_capacities(start_count: int) -> None:
    capacities = []
    for _ in range(start_count):
        with Process(SIGNAVOX, "serve") as server:
            capacities.append(read_metric(server.wait_until_ready().url, "signavox_reply_capacity"))
    print(f"reply_capacity in {start_count} starts: {', '.join(f'{c:.0f}' for c in capacities)}")


def _print_row(label: str, result: TrialResult, peak_rate: float) -> None:
    cpu_ms = 1000 * sum(result.cpu_seconds.values()) / (result.end_time - result.start_time)
    print(
        f"| {label} | {result.stream_count} | {result.reply_rate:.1f} "
        f"| {result.reply_rate / peak_rate:.0%} | {result.count_status('rejected')} "
        f"| {result.compute_on_time_fraction(limits_startup=False):.1%} "
        f"| {cpu_ms / result.reply_rate:.0f} ms "
        f"| {format_percentiles(result.first_block_latencies)} |"
    )


def main(
    redis: Annotated[bool, typer.Option(help="Use a separate gateway and worker.")] = False,
    seconds: Annotated[float, typer.Option(help="Measured time at each load.")] = 20,
    starts: Annotated[int, typer.Option(help="Only print the capacity of so many starts.")] = 0,
) -> None:
    if starts:
        return _print_startup_capacities(starts)
    load_turns()
    # Rejections must come from admission control, not from the session limits.
    settings = {"max_sessions": 100_000, "max_key_sessions": 100_000}
    settings["max_key_requests_per_minute"] = 10_000_000
    with ExitStack() as stack:
        if redis:
            cluster = stack.enter_context(Cluster(1, 1, (SIGNAVOX,), **settings))
            gateway, servers = cluster.gateways[0], cluster.get_processes()
        else:
            gateway = stack.enter_context(Process(SIGNAVOX, "serve", stderr=None, **settings))
            servers = {"server": [gateway.wait_until_ready().process]}
        paced = Conversations([gateway.port], commits_at_start=True)
        burst = run_trial(paced, _BURST_SIZE, servers, _BURST_TIMING)
        unpaced = replace(paced, is_paced=False)
        results = {"unpaced": run_trial(unpaced, _UNPACED_CLIENT_COUNT, servers, _UNPACED_TIMING)}
        signing_seconds = np.mean(list(map(len, load_turns()))) / FPS
        capacity = results["unpaced"].block_rate * BLOCK_SECONDS
        capacity += results["unpaced"].reply_rate * float(signing_seconds)
        timing = TrialTiming(_RAMP_UP_SECONDS, seconds)
        for factor in _LOAD_FACTORS:
            results[f"{factor}x"] = run_trial(paced, round(factor * capacity), servers, timing)
    peak_rate = max(result.reply_rate for result in results.values())
    print(f"A burst of {_BURST_SIZE} commits: {burst.count_status('rejected')} rejected.\n")
    print("| load | clients | replies/s | of peak | rejected | on time | CPU each | first block |")
    print("|---" * 8 + "|")
    for label, result in results.items():
        _print_row(label, result, peak_rate)
    sys.exit(
        bool(burst.count_status("rejected"))
        or any(result.count_status("failed") for result in results.values())
        or any(r.compute_on_time_fraction(False) < _MIN_ON_TIME_FRACTION for r in results.values())
        or any(results[f"{f}x"].reply_rate < _MIN_PEAK_FRACTION * peak_rate for f in (2, 3))
    )


if __name__ == "__main__":
    typer.run(main)
