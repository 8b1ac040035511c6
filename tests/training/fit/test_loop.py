import json
import math
import runpy
import signal
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import Mock

import pytest
import torch
from PIL import Image
from safetensors.torch import load_file, save_file

from signavox.errors import SignavoxError
from signavox_training.fit import distributed
from signavox_training.fit.loop import BEST_WEIGHTS_FILE, CHECKPOINT_FILE, fit
from signavox_training.fit.metrics_logger import LOG_FILE, LOSS_PLOT_FILE

SCRIPT_PATH = Path(__file__).with_name("toy_run.py")
toy = SimpleNamespace(**runpy.run_path(str(SCRIPT_PATH)))


@pytest.fixture(autouse=True)
def _cpu_device(monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)


def train_toy_model(directory, **options):
    model = toy.build_model()
    fit(model, lambda seed: (toy.compute_loss(model, seed), {}), toy.CONFIG, directory, **options)
    return model


@pytest.mark.parametrize(
    ("capabilities", "expected_dtype"),
    [
        ({"avx2": True, "avx512_bf16": False}, torch.float32),
        ({"avx2": True, "avx512_bf16": True}, torch.bfloat16),
        ({"neon": True, "bf16": True}, torch.bfloat16),
    ],
)
def test_bfloat16_requires_native_cpu_support(tmp_path, monkeypatch, capabilities, expected_dtype):
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: capabilities)
    model, dtypes = torch.nn.Linear(2, 1), set()

    def compute_loss(_):
        output = model(torch.ones(1, 2))
        dtypes.add(output.dtype)
        return output.float().square().sum(), {}

    fit(model, compute_loss, toy.CONFIG.model_copy(update={"bfloat16": True}), tmp_path)
    assert dtypes == {expected_dtype}


@pytest.mark.parametrize(("device", "expected_enabled"), [("cpu", True), ("cuda", False)])
def test_triton_is_disabled_before_the_model_moves_to_a_gpu(
    tmp_path, monkeypatch, device, expected_enabled
):
    triton = torch.backends.python_native.triton
    monkeypatch.setattr(triton, "enabled", True)
    monkeypatch.setattr(distributed, "get_device", lambda: torch.device(device))
    model = Mock(**{"to.side_effect": InterruptedError})
    with pytest.raises(InterruptedError):
        fit(model, Mock(), toy.CONFIG, tmp_path)
    assert triton.enabled == expected_enabled


def test_resume_after_sigkill_reproduces_weights_and_log(tmp_path):
    killed_process = subprocess.run([sys.executable, SCRIPT_PATH, tmp_path, "9"], check=False)
    assert killed_process.returncode == -signal.SIGKILL
    resumed, expected = (
        toy.run_training(tmp_path / "0"),
        toy.run_training(tmp_path / "uninterrupted"),
    )
    assert 0 < len(resumed["seeds"]) < len(expected["seeds"])
    assert resumed["weights"] == expected["weights"]
    for file in (LOG_FILE, BEST_WEIGHTS_FILE, CHECKPOINT_FILE, LOSS_PLOT_FILE):
        assert (tmp_path / "0" / file).read_bytes() == (
            tmp_path / "uninterrupted" / file
        ).read_bytes()


def test_two_ranks_match_one_process_with_both_batches(tmp_path, monkeypatch):
    if sys.platform == "linux":
        monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2"]
    loopback_options = [
        "--rdzv-backend=c10d",
        "--rdzv-endpoint=127.0.0.1:0",
        "--local-addr=127.0.0.1",
    ]
    subprocess.run([*torchrun, *loopback_options, SCRIPT_PATH, tmp_path], check=True)
    rank_0, rank_1 = (json.loads((tmp_path / f"{rank}.json").read_text()) for rank in (0, 1))
    assert rank_0["seeds"] == [[2 * step, step] for step in range(12)]
    assert rank_1["seeds"] == [[2 * step + 1, step] for step in range(12)]
    assert rank_0["weights"] == rank_1["weights"]
    assert not (tmp_path / "1").exists()

    model = toy.build_model()

    def compute_two_batch_loss(step):
        losses = []
        for seed in (2 * step, 2 * step + 1):
            torch.manual_seed(seed)
            losses.append(toy.compute_loss(model, seed))
        return sum(losses) / 2, {}

    fit(
        model,
        compute_two_batch_loss,
        toy.CONFIG,
        tmp_path / "one",
        validate=lambda: toy.compute_loss(model, 1000),
    )
    expected_weights = toy.flatten_weights(model)
    assert rank_0["weights"] == pytest.approx(expected_weights, abs=1e-3)


def test_fit_restores_best_validation_weights(tmp_path):
    model, scores, validated_weights = toy.build_model(), iter([0.0, 3.0, 1.0, math.nan]), []

    def run_validation():
        assert not model.training
        validated_weights.append(model[0].weight.clone())
        return next(scores), {"other": 7.0}

    for _ in ("train", "reload the finished run"):
        fit(
            model,
            lambda seed: (toy.compute_loss(model, seed), {}),
            toy.CONFIG,
            tmp_path,
            validate=run_validation,
        )
        assert [torch.equal(model[0].weight, w) for w in validated_weights] == [
            False,
            False,
            True,
            False,
        ]
    rows = [json.loads(line) for line in (tmp_path / LOG_FILE).read_text().splitlines()]
    assert [row["step"] for row in rows] == [0, 2, 4, 6, 8, 10, 12]
    assert [row["validation_loss"] for row in rows[::2]] == [0, 3, 1, None]
    assert rows[2]["validation_other"] == 7
    with Image.open(tmp_path / LOSS_PLOT_FILE) as image:
        colors = {rgb for _, rgb in image.convert("RGB").getcolors(10**6)}
    assert {(31, 119, 180), (217, 95, 2)} <= colors


def test_validation_uses_ema_and_does_not_affect_training(tmp_path):
    scores = iter(range(0, -9, -1))
    validated_model = train_toy_model(
        tmp_path / "with", validate=lambda: next(scores) + torch.rand(1).item()
    )
    unvalidated_model = train_toy_model(tmp_path / "without")
    torch.testing.assert_close(
        validated_model.state_dict(), unvalidated_model.state_dict(), atol=0, rtol=0
    )


def test_checkpoint_without_best_score_loads_and_corrupt_checkpoint_raises(tmp_path):
    model, path = train_toy_model(tmp_path), tmp_path / CHECKPOINT_FILE
    save_file({key: x.clone() for key, x in load_file(path).items() if "best" not in key}, path)
    torch.testing.assert_close(
        train_toy_model(tmp_path).state_dict(), model.state_dict(), atol=0, rtol=0
    )
    path.write_bytes(path.read_bytes()[:100])
    with pytest.raises(SignavoxError, match="corrupt"):
        train_toy_model(tmp_path)


def test_divergence_error_reports_step(tmp_path):
    model = toy.build_model()
    with pytest.raises(SignavoxError, match="diverged at step 1"):
        fit(
            model, lambda seed: (toy.compute_loss(model, seed) * math.inf, {}), toy.CONFIG, tmp_path
        )
