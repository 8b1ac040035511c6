"""The training loop. Every seed derives from the step, so resuming is deterministic."""

import math
import time
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from statistics import fmean

import torch
from safetensors.torch import load_file
from torch import Tensor, nn

from signavox.errors import SignavoxError
from signavox.models.torch_device import has_native_bfloat16
from signavox_training.fit import distributed
from signavox_training.fit.checkpoints import TrainingState, save_tensors
from signavox_training.fit.metrics_logger import MetricsLogger
from signavox_training.presets import OptimizerConfig

CHECKPOINT_FILE = "checkpoint.safetensors"
BEST_WEIGHTS_FILE = "best.safetensors"
# Bounds checkpoint overhead, which would otherwise dominate for a large model on a fast GPU.
_MIN_TRAIN_TO_SAVE_TIME_RATIO = 20
_VALIDATION_SEED = 2**40

type Metrics = dict[str, float]
type LossOutput = tuple[Tensor, Metrics]
# Takes a batch seed that is unique to the step and rank. With one process it equals the step.
type StepLossFunction = Callable[[int], LossOutput]
# Returns a score (lower is better), optionally with metrics to log.
type ValidationFunction = Callable[[], float | tuple[float, Metrics]]


def step_of(batch_seed: int) -> int:
    """Return the training step of `batch_seed`, for losses with a weight schedule."""
    return batch_seed // distributed.get_world_size()


def compute_mean_loss(outputs: Sequence[LossOutput]) -> tuple[float, Metrics]:
    """Average per-batch losses and metrics into a `ValidationFunction` result."""
    means = {name: fmean(metrics[name] for _, metrics in outputs) for name in outputs[0][1]}
    return fmean(loss.item() for loss, _ in outputs), means


def compute_learning_rate(step: int, config: OptimizerConfig) -> float:
    if step < config.warmup_steps:
        return config.learning_rate * (step + 1) / config.warmup_steps
    progress = (step - config.warmup_steps) / (config.steps - config.warmup_steps)
    return config.learning_rate * (1 + math.cos(math.pi * progress)) / 2


def compute_ema_decay(step: int, config: OptimizerConfig) -> float:
    """Warm up `ema_decay`, so that the random initialization does not dominate a short run."""
    return min(config.ema_decay, (1 + step) / (10 + step))


def fit(
    model: nn.Module,
    step_loss: StepLossFunction,
    settings: OptimizerConfig,
    directory: Path,
    *,
    validate: ValidationFunction | None = None,
) -> None:
    """Train for `settings.steps` steps, resuming from the checkpoint in `directory` if it exists.

    Leaves `model` on the CPU with the best-scoring weights, or the final ones without `validate`.
    `step_loss` and `validate` run with the model's device as torch's default, so they should
    convert arrays with `torch.as_tensor`: `torch.from_numpy` always returns a CPU tensor.
    """
    device = distributed.get_device()
    if device.type == "cuda":
        _disable_triton_kernels()
    state = TrainingState(model.to(device).train(), settings)
    if (directory / CHECKPOINT_FILE).exists():
        state.load_checkpoint(directory / CHECKPOINT_FILE, device)
    distributed.broadcast_parameters(model)
    is_main = distributed.is_main_process()
    manager = _CheckpointManager(state, settings, directory, validate) if is_main else None
    while state.step < settings.steps:
        metrics = _run_step(state, step_loss, settings, device)
        if manager:
            manager.handle_step_end(metrics)
    model.load_state_dict(state.ema_weights, strict=False)
    if is_main and math.isfinite(state.best_score):
        model.load_state_dict(load_file(directory / BEST_WEIGHTS_FILE))
    distributed.broadcast_parameters(model)
    model.zero_grad()
    model.cpu().eval()


def _use_default_device(device: torch.device) -> AbstractContextManager[object]:
    # A device context adds overhead to every torch call, so skip it on the CPU.
    return nullcontext() if device.type == "cpu" else device


def _disable_triton_kernels() -> None:
    """Keep eager CUDA operators on their precompiled kernels.

    Torch dispatches a batched outer product, which single-token attention contains, to Triton.
    Triton builds its launcher with a C compiler, and the training image has none.
    """
    torch.backends.python_native.triton.enabled = False  # type: ignore[attr-defined]


def _run_step(
    state: TrainingState, step_loss: StepLossFunction, config: OptimizerConfig, device: torch.device
) -> Metrics:
    batch_seed = state.step * distributed.get_world_size() + distributed.get_rank()
    torch.manual_seed(batch_seed)
    use_bfloat16 = config.bfloat16 and has_native_bfloat16(device)
    with _use_default_device(device), torch.autocast(device.type, torch.bfloat16, use_bfloat16):
        loss, metrics = step_loss(batch_seed)
    state.model.zero_grad()
    loss.backward()
    distributed.average_gradients(state.model)
    if not nn.utils.clip_grad_norm_(state.model.parameters(), config.gradient_clip).isfinite():
        raise SignavoxError(
            "invalid_run",
            f"Training diverged at step {state.step + 1}: the gradient norm is not finite. "
            f"Try a learning_rate below {config.learning_rate}.",
        )
    state.optimizer.update_parameters(compute_learning_rate(state.step, config))
    state.update_ema(compute_ema_decay(state.step, config))
    state.step += 1
    return {"loss": loss.item()} | metrics


class _CheckpointManager:
    """Validates, logs and saves checkpoints between steps. Runs on rank 0 only."""

    def __init__(
        self,
        state: TrainingState,
        config: OptimizerConfig,
        directory: Path,
        validate: ValidationFunction | None,
    ) -> None:
        self._state, self._config, self._directory = state, config, directory
        self._validate, self._next_save_time = validate, -math.inf
        directory.mkdir(parents=True, exist_ok=True)
        self._logger = MetricsLogger(directory, state.step, config.steps)
        if validate and state.step == 0:
            self._logger.log_metrics(0, self._run_validation(validate))

    def handle_step_end(self, metrics: Metrics) -> None:
        step, config = self._state.step, self._config
        self._logger.record_metrics(step, metrics)
        is_last_step = step == config.steps
        if self._validate and (is_last_step or step % config.validation_interval == 0):
            self._logger.log_metrics(step, self._run_validation(self._validate))
        elif is_last_step or step % config.report_every == 0:
            self._logger.log_metrics(step, {})
        else:
            return
        start_time = time.monotonic()
        if is_last_step or start_time > self._next_save_time:
            self._logger.save_loss_plot()
            self._state.save_checkpoint(self._directory / CHECKPOINT_FILE)
            now = time.monotonic()
            self._next_save_time = now + (now - start_time) * _MIN_TRAIN_TO_SAVE_TIME_RATIO

    def _run_validation(self, validate: ValidationFunction) -> Metrics:
        state = self._state
        torch.manual_seed(_VALIDATION_SEED)
        with state.use_evaluation_weights():
            with torch.no_grad(), _use_default_device(distributed.get_device()):
                result = validate()
            score, metrics = result if isinstance(result, tuple) else (result, {})
            if state.step and score < state.best_score:
                state.best_score = float(score)
                save_tensors(state.model.state_dict(), self._directory / BEST_WEIGHTS_FILE)
        return {"loss": float(score)} | metrics
