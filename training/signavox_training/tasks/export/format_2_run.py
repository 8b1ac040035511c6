"""Exports a finished run of release 0.2.0's planned model, which can no longer be trained."""

from pathlib import Path

import onnx
import torch
from pydantic import BaseModel
from safetensors.torch import load_file

from signavox.models import bundle
from signavox.models.recognizer.decoding import FRAMES_PER_ENCODER_STEP, TOP_K
from signavox.models.recognizer.network import SignRecognizer
from signavox.models.sequence import ContextWindow
from signavox.models.signavox.config import PlannedModelConfig
from signavox.models.signavox.gloss_sequence import FRAME_CONDITIONING_SIZE
from signavox.models.signavox.planned_network import PlannedModel
from signavox.motion.frame import BLOCK_FRAMES, FRAME_SIZE
from signavox.motion.hand_features import HAND_VECTOR_COUNT
from signavox_training.tasks.export.bundle import build_metadata, write_conversation_model
from signavox_training.tasks.export.onnx_graphs import BATCH_AXIS, MethodModule, export_graph
from signavox_training.tasks.export.recognizers import copy_starter_recognizers
from signavox_training.tasks.signavox.runs import ConversationRun

# The decoder's context is the prompt and the preceding turn.
_CONTEXT_WINDOW = ContextWindow(context_turns=2, context_slots=768, reply_slots=384)
_ASSET_FILES = (bundle.RECOGNIZER_WEIGHTS_FILE, bundle.TEMPLATES_FILE, bundle.PROTOTYPES_FILE)


class _StoredPreset(BaseModel):
    model: PlannedModelConfig


class PlannedRun(ConversationRun[_StoredPreset, PlannedModel]):
    """Its directory also contains `_ASSET_FILES`."""

    record_file = "planned.json"

    planning: bundle.PlannerMetadata

    def build_model(self) -> PlannedModel:
        return PlannedModel(self.preset.model, self.planning.vocabulary)


def write_planned_bundle(run_directory: Path, output_directory: Path, name: str) -> None:
    run = PlannedRun.load_record(run_directory)
    model = run.load_trained_model(run_directory)
    recognizer = SignRecognizer(run.planning.reader, len(run.readings) - 1)
    recognizer.load_state_dict(load_file(run_directory / bundle.RECOGNIZER_WEIGHTS_FILE))
    graphs = {
        bundle.RECOGNIZER_GRAPH_FILE: _export_recognizer_graph(recognizer),
        bundle.PLAN_GRAPH_FILE: _export_plan_graph(model),
        bundle.SAMPLE_GRAPH_FILE: _export_sample_graph(model),
    }
    metadata = build_metadata(
        model, run, precision="float32", window=_CONTEXT_WINDOW, planning=run.planning
    )
    assets = [run_directory / file_name for file_name in _ASSET_FILES]
    write_conversation_model(model, metadata, graphs, assets, output_directory, name)
    copy_starter_recognizers(output_directory)


def _export_recognizer_graph(recognizer: SignRecognizer) -> onnx.ModelProto:
    example = (torch.zeros(5, FRAMES_PER_ENCODER_STEP, 2, HAND_VECTOR_COUNT, 3),)
    method = MethodModule(recognizer, "score_turn")
    outputs = ["signing", "log_chances", "right_handed"]
    return export_graph(method, example, ({0: "steps"},), ["tracks"], outputs)


def _export_plan_graph(model: PlannedModel) -> onnx.ModelProto:
    labels = torch.zeros(1, 5, TOP_K, dtype=torch.int64)
    example = labels, labels.float(), labels[..., 0].clone()
    inputs, outputs = ["labels", "weights", "places"], ["chances", "timing", "hidden"]
    method = MethodModule(model, "predict_next_token")
    return export_graph(method, example, ({1: "tokens"},) * 3, inputs, outputs)


def _export_sample_graph(model: PlannedModel) -> onnx.ModelProto:
    blocks = (torch.zeros(2, BLOCK_FRAMES, size) for size in (FRAME_CONDITIONING_SIZE, FRAME_SIZE))
    example = torch.zeros(2, model.config.width), *blocks
    method, inputs = MethodModule(model, "sample_block"), ["hidden", "cues", "noise"]
    return export_graph(method, example, (BATCH_AXIS,) * 3, inputs, ["frames"])
