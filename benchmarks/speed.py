"""Benchmarks SignaVox against its baselines on the CPU."""

import asyncio
import gc
import math
import random
import sys
from dataclasses import dataclass
from enum import StrEnum
from functools import cached_property
from pathlib import Path
from statistics import median
from subprocess import DEVNULL
from typing import Annotated, Any

import numpy as np
import torch
import typer
from block_timing import HISTORY_BLOCKS, make_decode_step, measure_median_ms
from clients import BLOCK_SECONDS, time_first_block
from load_generator import Conversations
from load_trial import TrialTiming, find_max_streams, run_trial
from paper_model import SERVED_FLOW_STEPS, TEACHER_FLOW_STEPS, get_paper_bundle
from roofline import BlockCost, PeakThroughput, measure_block_cost, measure_peak_throughput
from server_process import SIGNAVOX, Process
from speed_report import Measurement, format_table, write_report
from torch_baselines import create_eager_runner, select_fastest_backend, select_fastest_dtype
from varied_turns import InputKind, load_turns

from compose import BASELINE_NAME, compare_with_baseline, install_baseline
from signavox.client import AsyncClient
from signavox.models.bundle import Bundle
from signavox.models.devices import get_default_thread_count
from signavox.models.runner import ModelRunner
from signavox.models.runner_factory import create_runner
from signavox.motion.frame import BLOCK_FRAMES, FPS, Frames
from signavox.motion.rest import rest_frame
from signavox.settings import Settings

_PAPER_FIRST_BLOCK_SAMPLES, _STARTER_FIRST_BLOCK_SAMPLES, _LONG_TURN_SAMPLES = 9, 41, 9
_PAPER_ESTIMATE_TIMING, _PAPER_TIMING = TrialTiming(4, 5), TrialTiming(4, 8)
# The ramp-up lasts about one turn and its response, so that the commits are not synchronized.
_STARTER_TRIALS: dict[InputKind, tuple[str, int, TrialTiming]] = {
    "smplx": ("SMPL-X", 600, TrialTiming(11, 20)),
    "landmarks": ("live 30 fps landmarks", 300, TrialTiming(11, 20)),
}
_WARM_UP_STREAM_COUNT, _WARM_UP_TIMING = 16, TrialTiming(1, 3)
# A pause of this fraction of a turn keeps the server idle, although turns are not sent live.
_PAUSE_FRACTION = 0.03
_SHORT_TURN_SECONDS, _LONG_TURN_SECONDS = (1.5, 2.5), 120


class Benchmark(StrEnum):
    BLOCK = "block"
    FIRST_BLOCK = "first-block"
    STREAMS = "streams"
    STARTER = "starter"
    STARTER_LANDMARKS = "starter-landmarks"
    STARTER_LATENCY = "starter-latency"
    COMPOSE = "compose"


def _start_paper_server(
    backend: str, bundle: Bundle, flow_steps: int = SERVED_FLOW_STEPS
) -> Process:
    script = str(Path(__file__).with_name("baseline_server.py"))
    settings: dict[str, Any] = {"bundle": bundle.directory, "device": "cpu", "max_sessions": 10_000}
    arguments = backend, f"--flow-steps={flow_steps}"
    # No timeout, since compilation with a cold cache takes minutes.
    return Process(sys.executable, script, *arguments, **settings).wait_until_listening(math.inf)


def _start_default_server(**settings: Any) -> Process:
    """Start `signavox serve` with default settings, including the log level. Logs are discarded."""
    settings["log_level"] = Settings.model_fields["log_level"].default
    return Process(SIGNAVOX, "serve", stderr=DEVNULL, **settings).wait_until_listening()


async def _measure_first_block_ms(
    turns: list[Frames], *targets: tuple[Process, bool]
) -> list[float]:
    """Return the median of interleaved requests for each (server, streamed) pair in `targets`."""

    async def time_request(turn: Frames, server: Process, streamed: bool) -> float:
        await asyncio.sleep(len(turn) / FPS * _PAUSE_FRACTION)
        async with AsyncClient(server.url) as client, client.converse() as conversation:
            return await time_first_block(conversation, turn, streamed)

    rounds = [[await time_request(turn, *pair) for pair in targets] for turn in turns]
    return [median(latencies) for latencies in zip(*rounds, strict=True)]


def _measure_starter_streams(input_kind: InputKind) -> list[Measurement]:
    input_name, initial_count, timing = _STARTER_TRIALS[input_kind]
    print(f"`starter`, default settings, from {input_name}", file=sys.stderr)
    load_turns(input_kind)

    def is_passing(stream_count: int) -> bool:
        # A new server for each trial, since caches and admission control adapt to earlier load.
        with _start_default_server() as server:
            servers = {"server": [server.process]}
            # This loads the common signs, and starts the planning process.
            warm_up_streams = Conversations([server.port], is_paced=False)
            run_trial(warm_up_streams, _WARM_UP_STREAM_COUNT, servers, _WARM_UP_TIMING)
            streams = Conversations([server.port], input_kind)
            return run_trial(streams, stream_count, servers, timing).has_passed

    label = f"conversations from {input_name}, `starter`, default settings"
    return [Measurement(label, "streams", find_max_streams(is_passing, initial_count, 1.25))]


@dataclass
class BenchmarkSuite:
    peak: PeakThroughput
    baseline_interpreter: Path | None

    @cached_property
    def bundle(self) -> Bundle:
        return get_paper_bundle()

    @cached_property
    def block_cost(self) -> BlockCost:
        return measure_block_cost(self.bundle)

    @property
    def latency_bounds_ms(self) -> list[float]:
        return [1000 * seconds for seconds in self.block_cost.compute_min_seconds(self.peak, 1)]

    def measure_block(self) -> list[Measurement]:
        runners = create_runner(self.bundle), create_eager_runner(self.bundle)
        latency_ms, eager_ms = measure_median_ms([make_decode_step(runner) for runner in runners])
        label, bounds = "one block, one session, `paper`", self.latency_bounds_ms
        return [Measurement(label, "ms", latency_ms, "eager PyTorch", eager_ms, bounds)]

    def measure_first_block(self) -> list[Measurement]:
        turns = [np.tile(rest_frame(), (15 * FPS, 1))] * _PAPER_FIRST_BLOCK_SAMPLES
        with (
            _start_paper_server("signavox", self.bundle) as server,
            _start_paper_server("eager", self.bundle) as eager_server,
        ):
            targets = (server, True), (eager_server, False)
            latency_ms, eager_ms = asyncio.run(_measure_first_block_ms(turns, *targets))
        label, bounds = "first block after a 15 s turn, `paper`", self.latency_bounds_ms
        return [Measurement(label, "ms", latency_ms, "eager PyTorch, at commit", eager_ms, bounds)]

    def measure_streams(self) -> list[Measurement]:
        turn = np.tile(rest_frame(), (HISTORY_BLOCKS * BLOCK_FRAMES, 1))
        batch_size = ModelRunner.max_batch_size

        def measure_server(server: Process) -> int:
            with server:
                streams = Conversations([server.port], "smplx", True, turn, server.process.pid)
                servers = {"server": [server.process]}

                def is_passing(count: int) -> bool:
                    """Blocks generated ahead during the ramp-up could hide too low a rate."""
                    result = run_trial(streams, count, servers, _PAPER_TIMING)
                    return result.has_passed and result.block_rate * BLOCK_SECONDS >= count

                # The responses are endless, and may run 20 s ahead, so this saturates the server.
                rate = run_trial(streams, batch_size, servers, _PAPER_ESTIMATE_TIMING).block_rate
                return find_max_streams(is_passing, max(1, int(rate * BLOCK_SECONDS)), 1.2)

        def measure_backend(backend: str, flow_steps: int) -> int:
            print(f"`paper` on {backend}, {flow_steps} flow steps", file=sys.stderr)
            return measure_server(_start_paper_server(backend, self.bundle, flow_steps))

        label = f"real-time streams, `paper`, {SERVED_FLOW_STEPS} flow steps"
        stream_count = measure_backend("signavox", SERVED_FLOW_STEPS)
        print("`paper` with admission control", file=sys.stderr)
        admitted_count = measure_server(_start_default_server(bundle=self.bundle.directory))
        min_seconds = self.block_cost.compute_min_seconds(self.peak, batch_size)
        bounds = [BLOCK_SECONDS / seconds for seconds in min_seconds]
        dtype_name = str(select_fastest_dtype()).removeprefix("torch.")
        variants, baselines = {"compiled": f"compiled {dtype_name}", "int8": "int8"}, {}
        for flow_steps in (TEACHER_FLOW_STEPS, SERVED_FLOW_STEPS):
            backend = select_fastest_backend(self.bundle, flow_steps)
            name = f"PyTorch at {flow_steps} steps, batched, {variants[backend]}"
            baselines[name] = measure_backend(backend, flow_steps)
        measurements = [
            Measurement(label, "streams", stream_count, name, baseline_count, bounds)
            for name, baseline_count in baselines.items()
        ]
        label = "the same with admission control"
        return [*measurements, Measurement(label, "streams", admitted_count, "", None, bounds)]

    def measure_starter(self) -> list[Measurement]:
        return _measure_starter_streams("smplx")

    def measure_starter_landmarks(self) -> list[Measurement]:
        return _measure_starter_streams("landmarks")

    def measure_starter_latency(self) -> list[Measurement]:
        """No turn repeats. A long one is consecutive prompts."""
        turns, rng = load_turns(), random.Random(0)
        min_seconds, max_seconds = _SHORT_TURN_SECONDS
        short_turns = [turn for turn in turns if min_seconds <= len(turn) / FPS <= max_seconds]
        samples = {
            "2 s": rng.sample(short_turns, _STARTER_FIRST_BLOCK_SAMPLES),
            f"{_LONG_TURN_SECONDS} s": [
                np.concatenate(rng.sample(turns, 100))[: _LONG_TURN_SECONDS * FPS]
                for _ in range(_LONG_TURN_SAMPLES)
            ],
        }
        with _start_default_server() as server:
            return [
                Measurement(f"first block after a {duration} turn, `starter`", "ms", latency_ms)
                for duration, sample in samples.items()
                for latency_ms in asyncio.run(_measure_first_block_ms(sample, (server, True)))
            ]

    def measure_compose(self) -> list[Measurement]:
        assert self.baseline_interpreter is not None
        return [
            Measurement(label, "ms", latency_ms, BASELINE_NAME, baseline_ms)
            for label, latency_ms, baseline_ms in compare_with_baseline(self.baseline_interpreter)
        ]

    def format_roofline(self) -> str:
        text = (
            f"On {self.peak.thread_count} threads, the machine multiplied matrices at "
            f"{self.peak.float32_ops_per_second / 1e9:.0f} GFLOP/s in float32 and "
            f"{self.peak.int8_ops_per_second / 1e9:,.0f} GOP/s in int8, and read memory at "
            f"{self.peak.bytes_per_second / 1e9:.0f} GB/s."
        )
        if "block_cost" not in vars(self):
            return text
        return (
            f"{text}\nA `paper` block at {SERVED_FLOW_STEPS} flow steps is "
            f"{self.block_cost.operation_count / 1e9:.2f} G operations, "
            f"on {self.block_cost.weight_bytes / 1e6:.0f} MB of int8 graphs and "
            f"{self.block_cost.cache_bytes / 1e6:.1f} MB of cache."
        )


def main(
    only: Annotated[Benchmark | None, typer.Option(help="Run one, and write no files.")] = None,
    peer: Annotated[
        Path | None, typer.Option(help=f"Interpreter with {BASELINE_NAME}. Installed if omitted.")
    ] = None,
) -> None:
    """Benchmark SignaVox. A full run rewrites the table and plot in docs/benchmarks.md."""
    benchmarks, thread_count = [only] if only else list(Benchmark), get_default_thread_count()
    if Benchmark.COMPOSE in benchmarks:
        peer = peer or install_baseline()
    torch.set_num_threads(thread_count)
    # A full collection of torch's objects would pause the load generator and bunch its commits.
    gc.freeze()
    suite = BenchmarkSuite(measure_peak_throughput(thread_count), peer)
    measurements: list[Measurement] = []
    for benchmark in benchmarks:
        for measurement in getattr(suite, f"measure_{benchmark.name.lower()}")():
            measurements.append(measurement)
            print(measurement.format_row(), file=sys.stderr)
    report = f"{format_table(measurements)}\n\n{suite.format_roofline()}"
    print(report)
    if not only:
        write_report(report, measurements)
    # Triton reports its frozen objects as leaks at exit.
    gc.unfreeze()


if __name__ == "__main__":
    typer.run(main)
