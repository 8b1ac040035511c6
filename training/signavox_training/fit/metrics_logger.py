"""Training metrics: progress messages, a JSON Lines log and a plot of the loss curves."""

import logging
import math
import time
from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path
from statistics import fmean

import orjson
from matplotlib.figure import Figure

from signavox.atomic_write import write_atomically

LOG_FILE = "losses.jsonl"
LOSS_PLOT_FILE = "losses.png"
VALIDATION_PREFIX = "validation_"
_MAX_PROGRESS_INTERVAL_SECONDS = 60
_MAX_PLOT_COLUMNS = 3
_SPLIT_COLORS = {"training": "#1f77b4", "validation": "#d95f02"}

logger = logging.getLogger(__name__)


def plot_loss_curves(rows: Sequence[Mapping[str, float]], total_steps: int) -> Figure:
    """Plot each metric in `rows` against `step`, on the same axes as its validation metric."""
    curves: dict[str, dict[str, dict[float, float]]] = defaultdict(lambda: defaultdict(dict))
    for row in rows:
        for name, value in row.items():
            if name != "step" and value is not None and math.isfinite(value):
                split = "validation" if name.startswith(VALIDATION_PREFIX) else "training"
                curves[name.removeprefix(VALIDATION_PREFIX)][split][row["step"]] = value
    column_count = min(len(curves), _MAX_PLOT_COLUMNS)
    row_count = math.ceil(len(curves) / _MAX_PLOT_COLUMNS)
    figure = Figure((4.2 * column_count, 2.8 * row_count), layout="tight")
    for index, (name, splits) in enumerate(curves.items(), 1):
        axes = figure.add_subplot(row_count, column_count, index, title=name, xlabel="step")
        for split, curve in splits.items():
            axes.plot(list(curve), list(curve.values()), ".-", c=_SPLIT_COLORS[split], label=split)
        # A tenfold drop early in training would flatten all later changes on a linear axis.
        use_log_scale = 0 < 10 * axes.dataLim.ymin < axes.dataLim.ymax
        axes.set(xlim=(0, total_steps), yscale="log" if use_log_scale else "linear")
        axes.grid(alpha=0.3)
        axes.legend()
    return figure


class MetricsLogger:
    def __init__(self, directory: Path, start_step: int, total_steps: int) -> None:
        """Discards rows that an interrupted run logged after its checkpoint at `start_step`."""
        self._directory, self._start_step, self._total_steps = directory, start_step, total_steps
        log_path = directory / LOG_FILE
        lines = log_path.read_bytes().splitlines() if start_step and log_path.exists() else []
        self._rows = [row for row in map(orjson.loads, lines) if row["step"] <= start_step]
        self._pending_values: dict[str, list[float]] = defaultdict(list)
        self._start_time = self._last_progress_time = time.monotonic()

    def record_metrics(self, step: int, metrics: Mapping[str, float]) -> None:
        for name, value in metrics.items():
            self._pending_values[name].append(value)
        if time.monotonic() - self._last_progress_time > _MAX_PROGRESS_INTERVAL_SECONDS:
            self._log_progress(step, metrics)

    def log_metrics(self, step: int, validation_metrics: Mapping[str, float]) -> None:
        """Log `validation_metrics`, and each training metric's mean since the previous call."""
        means = {name: fmean(values) for name, values in self._pending_values.items()}
        means |= {VALIDATION_PREFIX + name: value for name, value in validation_metrics.items()}
        self._pending_values.clear()
        self._rows.append({"step": step} | {name: float(f"{x:.5g}") for name, x in means.items()})
        with write_atomically(self._directory / LOG_FILE) as temporary_path:
            temporary_path.write_bytes(b"".join(orjson.dumps(row) + b"\n" for row in self._rows))
        self._log_progress(step, means)

    def save_loss_plot(self) -> None:
        with write_atomically(self._directory / LOSS_PLOT_FILE) as temporary_path:
            plot_loss_curves(self._rows, self._total_steps).savefig(temporary_path, format="png")

    def _log_progress(self, step: int, metrics: Mapping[str, float]) -> None:
        self._last_progress_time = now = time.monotonic()
        prefix = f"step {step} of {self._total_steps}"
        if step > self._start_step:
            seconds_per_step = (now - self._start_time) / (step - self._start_step)
            prefix += f", {seconds_per_step * (self._total_steps - step) / 60:.0f} min left"
        logger.info("%s: %s", prefix, ", ".join(f"{name} {x:.4g}" for name, x in metrics.items()))
