"""Times a runner's decode step (one decoder token, then the flow heads) without a server."""

import timeit
from collections.abc import Callable, Sequence
from statistics import median
from typing import Any

import numpy as np

from signavox.models.runner import GeneratedBlock, ModelRunner
from signavox.models.sequence import Boundary, Role, Tokens, generate_block_noise, tokenize_blocks

HISTORY_BLOCKS = 128
_ROUND_COUNT, _CALLS_PER_ROUND = 6, 10

type DecodeStep = Callable[[], list[GeneratedBlock]]


def make_random_tokens(count: int, seed: int = 0) -> Tokens:
    blocks = np.stack([generate_block_noise(seed, 1, index) for index in range(count)])
    return tokenize_blocks(blocks, [Boundary.NONE] * count, Role.ASSISTANT, 0)


def make_decode_step(runner: ModelRunner[Any], batch_size: int = 1) -> DecodeStep:
    """Return a function that samples `batch_size` blocks, each after `HISTORY_BLOCKS` tokens."""
    caches = [runner.create_cache() for _ in range(batch_size)]
    for seed, cache in enumerate(caches):
        runner.prefill_tokens([cache], [make_random_tokens(HISTORY_BLOCKS, seed)])
    new_tokens = [make_random_tokens(1)] * batch_size
    noise = np.stack([generate_block_noise(seed, 0, 0) for seed in range(batch_size)])

    def run_step() -> list[GeneratedBlock]:
        for cache in caches:
            runner.truncate_cache(cache, HISTORY_BLOCKS)
        runner.prefill_tokens(caches, new_tokens)
        return runner.sample_blocks(caches, noise)

    return run_step


def measure_median_ms(steps: Sequence[DecodeStep]) -> list[float]:
    """Interleaves `steps`, so that changes in system load affect all of them equally."""
    durations: list[list[float]] = [[] for _ in steps]
    for _ in range(_ROUND_COUNT):
        for step, samples in zip(steps, durations, strict=True):
            samples += timeit.repeat(step, "gc.enable()", repeat=_CALLS_PER_ROUND, number=1)
    return [1000 * median(samples) for samples in durations]
