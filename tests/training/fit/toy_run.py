"""Trains a toy model as a script: `toy_run.py OUTPUT_DIRECTORY [KILL_STEP]`."""

import json
import os
import signal
import sys
from pathlib import Path

import numpy as np
import torch

from signavox_training.fit import distributed
from signavox_training.fit.loop import fit, step_of
from signavox_training.presets import OptimizerConfig

CONFIG = OptimizerConfig(
    steps=12,
    batch_size=4,
    learning_rate=0.05,
    betas=(0.9, 0.99),
    weight_decay=0.1,
    warmup_steps=2,
    gradient_clip=1,
    bfloat16=False,
    ema_decay=0.9,
    muon=("0.*",),
    report_every=2,
    validate_every=4,
)


def build_model(seed=0):
    torch.manual_seed(seed)
    model = torch.nn.Sequential(torch.nn.Linear(3, 8), torch.nn.Dropout(), torch.nn.Linear(8, 1))
    model.unused = torch.nn.Parameter(torch.ones(1))
    return model


def compute_loss(model, batch_seed):
    inputs = torch.as_tensor(np.random.default_rng(batch_seed).standard_normal((4, 3), np.float32))
    return (model(inputs)[:, 0] - inputs.sum(1)).square().mean()


def flatten_weights(model):
    return torch.cat([*map(torch.ravel, model.parameters())]).tolist()


def run_training(directory, kill_step=None):
    model, seeds = build_model(distributed.get_rank()), []

    def compute_step_loss(batch_seed):
        if step_of(batch_seed) == kill_step:
            os.kill(os.getpid(), signal.SIGKILL)
        seeds.append([batch_seed, step_of(batch_seed)])
        return compute_loss(model, batch_seed), {}

    fit(
        model,
        compute_step_loss,
        CONFIG,
        directory,
        validate=lambda: compute_loss(model, 1000).item(),
    )
    return {"seeds": seeds, "weights": flatten_weights(model)}


if __name__ == "__main__":
    # One directory per rank, so that tests can check which ranks write files.
    directory = Path(sys.argv[1]) / str(distributed.get_rank())
    result = run_training(directory, *map(int, sys.argv[2:]))
    directory.with_suffix(".json").write_text(json.dumps(result))
