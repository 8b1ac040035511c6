"""Flow-step distillation, on a minimal model and the small script."""

import shutil
from functools import cache

import numpy as np
import onnx
import pytest
import torch
from pydantic import ValidationError
from safetensors.torch import load_file

from signavox.dialogue.spec import DialogueSpec
from signavox.errors import SignavoxError
from signavox.models.bundle import WEIGHTS_FILE, Bundle, Provenance
from signavox.models.signavox.torch_model import load_model
from signavox.translate import Translator
from signavox_training.data.dialogues.dataset import SyntheticCorpus
from signavox_training.fit import loop
from signavox_training.fit.metrics_logger import MetricsLogger
from signavox_training.model_commands import export_bundle
from signavox_training.presets import AutoregressivePreset, load_preset
from signavox_training.tasks.export import onnx_graphs
from signavox_training.tasks.signavox.autoregressive_dataset import collate_conversations
from signavox_training.tasks.signavox.distillation import (
    DISTILLATION_DIRECTORY,
    compute_distillation_loss,
    load_served_model,
)
from signavox_training.tasks.signavox.runs import AutoregressiveRun
from signavox_training.tasks.signavox.train import train_autoregressive_model
from support import SMALL_SCRIPT, subsample_lexicon

PROVENANCE = Provenance(command="test", data="Test data.", licence="test")


def make_preset(student_steps):
    """With `student_steps=None`, the preset has no distillation."""
    fields = load_preset("small").signavox.apply_overrides(1, 1).model_dump()
    part = {"embedding": 8, "flow_width": 16, "flow_depth": 1}
    fields["model"] |= {"body": part, "face": part, "hands": part, "layers": 1, "flow_steps": 4}
    overrides = {"steps": 6, "warmup_steps": 0, "report_every": 2, "validate_every": 6}
    distillation = {"flow_steps": student_steps, "optimiser": fields["optimiser"] | overrides}
    fields["distillation"] = distillation if student_steps else None
    return AutoregressivePreset.model_validate(fields)


@pytest.fixture(scope="module")
def corpus():
    with subsample_lexicon():
        translator = Translator()
    corpus = SyntheticCorpus(DialogueSpec(SMALL_SCRIPT, translator), translator)
    corpus.collect_normalization_frames = cache(corpus.collect_normalization_frames)
    return corpus


@pytest.fixture(scope="module", autouse=True)
def skip_loss_plots():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(MetricsLogger, "save_loss_plot", lambda _: None)
        yield


@pytest.fixture(scope="module")
def run_directory(corpus, tmp_path_factory):
    directory = tmp_path_factory.mktemp("run")
    train_autoregressive_model(corpus, make_preset(1), PROVENANCE, directory)
    return directory


def test_student_approaches_the_teacher_and_changes_only_its_flow_heads(corpus, run_directory):
    student, run = load_served_model(run_directory)
    teacher, undistilled = run.load_trained_model(run_directory), run.build_model(1)
    undistilled.load_state_dict(weights := teacher.state_dict())
    changed = [name for name, x in student.state_dict().items() if not x.equal(weights[name])]
    assert {name.split(".")[0] for name in changed} == {"flow_heads"}
    rng = np.random.default_rng(1000)
    batch = collate_conversations(corpus.sample_conversations(4, rng, run.preset.window))

    def compute_loss(model):
        torch.manual_seed(0)
        return compute_distillation_loss(teacher, model, batch, None)[0].item()

    assert compute_loss(teacher) == pytest.approx(0, abs=1e-9)
    assert compute_loss(student) < 0.9 * compute_loss(undistilled)


def test_bundle_has_the_student_and_states_it(run_directory, tmp_path, monkeypatch):
    sampled_step_counts = []

    def export_sample_graph(model):
        sampled_step_counts.extend(flow.step_count for flow in model.flows)
        return onnx.ModelProto()

    monkeypatch.setattr(onnx_graphs, "export_sample_graph", export_sample_graph)
    monkeypatch.setattr(onnx_graphs, "export_prefill_graph", lambda _: onnx.ModelProto())
    export_bundle(tmp_path, run_directory)
    bundle = Bundle.from_directory(tmp_path)
    model = load_model(bundle)
    assert [flow.step_count for flow in model.flows] == sampled_step_counts == [1, 1, 1]
    expected = load_file(run_directory / DISTILLATION_DIRECTORY / WEIGHTS_FILE)
    torch.testing.assert_close(dict(model.state_dict()), expected, atol=0, rtol=0)
    description = bundle.manifest.signavox.provenance.data
    assert description == "Test data. The flow heads are distilled from 4 steps to 1."


def test_finished_run_gains_a_student_and_resumes_it(corpus, run_directory, tmp_path, monkeypatch):
    train_autoregressive_model(corpus, make_preset(None), PROVENANCE, tmp_path)
    record_path = tmp_path / AutoregressiveRun.record_file
    # As release 0.2 wrote it.
    record = AutoregressiveRun.load_record(tmp_path)
    record_path.write_text(record.model_dump_json(exclude={"preset": {"distillation"}}))
    assert load_served_model(tmp_path)[0].config.flow_steps == 4
    compute_learning_rate = loop.compute_learning_rate
    with monkeypatch.context() as patch:
        patch.setattr(
            loop, "compute_learning_rate", lambda i, c: compute_learning_rate(i, c) + 0 / (3 - i)
        )
        with pytest.raises(ZeroDivisionError):
            train_autoregressive_model(corpus, make_preset(1), PROVENANCE, tmp_path)
    with pytest.raises(SignavoxError, match="has not finished"):
        load_served_model(tmp_path)
    train_autoregressive_model(corpus, make_preset(1), PROVENANCE, tmp_path)
    for file_name in (WEIGHTS_FILE, f"{DISTILLATION_DIRECTORY}/{WEIGHTS_FILE}"):
        actual, expected = (load_file(run / file_name) for run in (tmp_path, run_directory))
        torch.testing.assert_close(actual, expected, atol=0, rtol=0)


@pytest.mark.parametrize(
    ("student_steps", "message"), [(2, "another distillation table"), (None, "contains a student")]
)
def test_other_distillation_is_rejected(corpus, run_directory, tmp_path, student_steps, message):
    shutil.copytree(run_directory, tmp_path, dirs_exist_ok=True)
    with pytest.raises(SignavoxError, match=message):
        train_autoregressive_model(corpus, make_preset(student_steps), PROVENANCE, tmp_path)


def test_student_must_have_fewer_steps():
    with pytest.raises(ValidationError, match=r"fewer than model\.flow_steps, 4"):
        make_preset(4)


def test_step_override_scales_the_distillation_of_paper():
    preset = load_preset("paper").signavox.apply_overrides(2000, 4)
    optimizer = preset.distillation.optimiser
    assert (preset.model.flow_steps, preset.distillation.flow_steps) == (8, 2)
    assert (optimizer.steps, optimizer.warmup_steps, optimizer.batch_size) == (400, 5, 4)
