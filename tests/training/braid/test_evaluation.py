import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

from signavox.errors import SignavoxError
from signavox.formats.write import write_motion
from signavox.motion.clip import Clip
from signavox.motion.dtw import SYMMETRIC, accumulate_costs, backtrack_path
from signavox.motion.kinematics import compute_forward_kinematics
from signavox.motion.skeleton import REST_JOINTS
from signavox_training.evaluate.braid.command import evaluate_braid
from signavox_training.evaluate.braid.metrics import compute_transition_sums
from signavox_training.evaluate.motion_errors import (
    SkinnedMesh,
    align_procrustes,
    compute_motion_errors,
)
from signavox_training.tasks.braid.dataset import sample_examples
from signavox_training.tasks.braid.recordings import load_continuous_recordings
from support import make_random_frames


@given(st.integers(1, 7), st.integers(1, 7), st.integers(0, 1000))
def test_dtw_path_has_minimum_cost(row_count, column_count, seed):
    cost = np.random.default_rng(seed).random((row_count, column_count))
    min_costs = {(-1, -1): 0}
    for (r, c), cell_cost in np.ndenumerate(cost):
        predecessors = (r - 1, c), (r, c - 1), (r - 1, c - 1)
        min_costs[r, c] = cell_cost + min(min_costs.get(cell, np.inf) for cell in predecessors)
    path = backtrack_path(accumulate_costs(cost, SYMMETRIC), SYMMETRIC)
    assert cost[path].sum() == pytest.approx(min_costs[row_count - 1, column_count - 1])


@given(st.integers(0, 1000))
def test_procrustes_removes_similarity_transforms_but_not_reflections(seed):
    points = np.random.default_rng(seed).normal(size=(2, 9, 3))
    transformed = 3 * points @ Rotation.random(random_state=seed).as_matrix() + 1
    np.testing.assert_allclose(align_procrustes(transformed, points), points, atol=1e-9)
    assert np.abs(align_procrustes(-points, points) - points).max() > 0.1


def test_slowdown_changes_only_the_length_ratio():
    frames = make_random_frames(0)
    metrics = compute_motion_errors(frames.repeat(2, axis=0), frames, SkinnedMesh.from_avatar())
    assert metrics.pop("length ratio") == 2
    assert max(metrics.values()) < 0.01


def test_smplx_skinning_applies_blend_shapes(tmp_path):
    """The stub model has SMPL-X's arrays, with one vertex at each joint."""
    shapes = np.zeros((55, 3, 400))
    shapes[0, 0, 300] = 0.5
    arrays = {"weights": np.eye(55), "J_regressor": np.eye(55), "posedirs": np.zeros((55, 3, 486))}
    arrays["f"] = np.array([[0, 1, 2]])
    np.savez(tmp_path / "a.npz", v_template=REST_JOINTS + 1, shapedirs=shapes, **arrays)
    frames = make_random_frames(0)
    frames[:, 63] = 2
    expected = compute_forward_kinematics(frames).positions
    expected[:, 0, 0] += 1
    vertices = SkinnedMesh.from_smplx(tmp_path / "a.npz").compute_vertices(frames)
    np.testing.assert_allclose(vertices, expected, atol=1e-5)
    np.savez(tmp_path / "b.npz", **arrays)
    with pytest.raises(SignavoxError, match="v_template"):
        SkinnedMesh.from_smplx(tmp_path / "b.npz")


def test_command_reports_sign_preservation_and_recognizer_accuracy(capsys):
    evaluate_braid(signs=16)
    report = json.loads(capsys.readouterr().out)
    assert report["signs"]["braid"]["recognised"] == 1
    assert report["signs"]["braid"]["contacts kept"] == 1
    assert list(report["recognizer"]) == ["alone", "interpolate", "braid"]
    for metrics in report["recognizer"].values():
        assert metrics["signs found"] > 0.5


def test_command_scores_baselines_and_external_outputs(corpus, translator, tmp_path, capsys):
    index = corpus[0] / "glossed.csv"
    (example,) = sample_examples(
        load_continuous_recordings([index], ["b"], "test", None), translator.lexicon, 1
    )
    error, speed, reference_speed = compute_transition_sums(example.frames, example.plan, example)
    assert error[0] == 0
    np.testing.assert_allclose(speed, reference_speed)

    with pytest.raises(SignavoxError, match=example.name):
        evaluate_braid(index, ["b"], signs=0, write_inputs=tmp_path, outputs=[tmp_path])
    assert len(list((tmp_path / example.name).iterdir())) == 4
    write_motion(Clip(example.frames), tmp_path / f"{example.name}.npz")
    evaluate_braid(index, ["b"], signs=0, outputs=[tmp_path])
    metrics = json.loads(capsys.readouterr().out)
    assert metrics["mesh"] == "the SignaVox avatar"
    assert metrics["sentences"][str(tmp_path)]["MPVPE overall"] < 0.01
    # These recordings were made with minimum-jerk transitions.
    for level in (metrics["sentences"], metrics["pairs"]):
        errors = [
            level[f"plan, {n}"]["transition error"] for n in ("minimum jerk", "concatenation")
        ]
        assert errors[0] < errors[1] / 3
