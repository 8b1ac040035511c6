"""Errors of composed signing against reference recordings, for built-in and external systems."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from statistics import fmean

import numpy as np

from signavox.compose.braid.durations import DurationPlan
from signavox.compose.braid.pipeline import BraidPipeline
from signavox.errors import SignavoxError
from signavox.formats.read import read_motion
from signavox.formats.write import write_motion
from signavox.motion.clip import Clip
from signavox.motion.frame import Frames
from signavox.motion.interpolation import resample_frames
from signavox.motion.rotations import FloatArray
from signavox_training.evaluate.braid.baselines import build_system_variants
from signavox_training.evaluate.motion_errors import (
    SkinnedMesh,
    compute_distances,
    compute_joint_positions,
    compute_motion_errors,
)
from signavox_training.tasks.braid.dataset import BraidExample, map_frame_times

type MetricsBySystem = dict[str, dict[str, float]]


def compute_transition_sums(
    frames: Frames, plan: DurationPlan, example: BraidExample
) -> FloatArray:
    """Return [3, 2] sums and frame counts of transition error, composed speed and reference speed.

    Transitions are aligned linearly, without DTW, so timing errors are penalized.
    """
    joints, reference = compute_joint_positions(frames), compute_joint_positions(example.frames)
    reference_plan = example.get_target_plan(bool(plan.transition_lengths.any()))
    spans = np.c_[example.plan.ends[:-1], example.plan.starts[1:]]
    indices = np.concatenate([np.arange(*span) for span in spans])
    times = map_frame_times(indices, reference_plan, plan)
    floors, weights = times.astype(np.intp), (times % 1)[:, None, None]
    aligned = (1 - weights) * joints[floors] + weights * joints.take(floors + 1, 0, mode="clip")
    errors = compute_distances(aligned, reference[indices]).mean(axis=1)
    edges = spans - [1, 0]
    path = _measure_hand_path(joints, map_frame_times(edges, reference_plan, plan))
    return np.array([(errors.sum(), len(errors)), path, _measure_hand_path(reference, edges * 1.0)])


def _measure_hand_path(joints: FloatArray, edges: FloatArray) -> tuple[float, float]:
    """Return the faster hand's path in meters, and the frame count, within `edges` [N, 2]."""
    steps = compute_distances(joints[1:, -30:], joints[:-1, -30:]).reshape(-1, 2, 15).mean(-1)
    path_lengths = np.interp(edges, np.arange(len(joints)), np.r_[0, np.cumsum(steps.max(-1))])
    return float(np.diff(path_lengths).sum()), float(np.diff(edges).sum())


def _average_metrics(rows: Sequence[dict[str, float]]) -> dict[str, float]:
    return {name: fmean(row[name] for row in rows) for name in rows[0]}


def evaluate_systems(
    braid: BraidPipeline, examples: Sequence[BraidExample], as_pairs: bool, mesh: SkinnedMesh
) -> MetricsBySystem:
    if as_pairs:
        examples = [pair for example in examples for pair in example.split_into_pairs()]
    errors, transition_sums = defaultdict(list), defaultdict(list)
    for example in examples:
        for name, compose_motion in build_system_variants(braid, example.clips, as_pairs).items():
            frames, plan = compose_motion()
            errors[name].append(compute_motion_errors(frames, example.frames, mesh))
            transition_sums[name].append(compute_transition_sums(frames, plan, example))
    metrics = {name: _average_metrics(rows) for name, rows in errors.items()}
    for name, rows in transition_sums.items():
        sums, counts = np.sum(rows, axis=0).T
        error, speed, reference_speed = (sums / np.maximum(counts, 1)).tolist()
        metrics[name]["transition error"] = 1000 * error
        metrics[name]["transition speed ratio"] = speed / reference_speed
    return metrics


def write_input_clips(examples: Sequence[BraidExample], output_directory: Path) -> None:
    """Write one subdirectory of numbered clips for each example."""
    for example in examples:
        (directory := output_directory / example.name).mkdir(parents=True, exist_ok=True)
        for index, frames in enumerate(example.clips):
            write_motion(Clip(frames), directory / f"{index:03}.npz")


def score_external_outputs(
    examples: Sequence[BraidExample], directory: Path, mesh: SkinnedMesh
) -> dict[str, float]:
    """Score the motion files in `directory`, whose stems are the names of `examples`."""
    paths, rows = {path.stem: path for path in directory.glob("*.*")}, []
    for example in examples:
        if example.name not in paths:
            raise SignavoxError("invalid_file", f"{directory} has no motion file {example.name}.*")
        clip = read_motion(paths[example.name])
        frames = resample_frames(clip.frames, clip.fps)
        rows.append(compute_motion_errors(frames, example.frames, mesh))
    return _average_metrics(rows)
