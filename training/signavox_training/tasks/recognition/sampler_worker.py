"""The functions that sampler processes run. Each imports this module, so it must not need torch."""

import math

import numpy as np

from signavox_training.tasks.recognition.sequences import SequenceBatch, SequenceSampler

_worker_sampler: SequenceSampler


def set_sampler(sampler: SequenceSampler) -> None:
    global _worker_sampler
    _worker_sampler = sampler


def sample_batch(seed: int, batch_size: int) -> SequenceBatch:
    """Return each sequence twice, for the consistency loss."""
    batch = _worker_sampler.sample_batch(seed, math.ceil(batch_size / 2))
    return SequenceBatch._make(np.concatenate([values, values]) for values in batch)
