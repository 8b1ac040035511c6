"""Writes the conversation model or BRAID to a bundle, preserving the bundle's other model."""

import shutil
from pathlib import Path
from typing import Any

import onnx
from safetensors.torch import save_file
from torch import nn

from signavox.models.bundle import (
    BRAID_GRAPH_FILES,
    BRAID_HEADS_FILE,
    BRAID_SAMPLE_GRAPH_FILE,
    BRAID_WEIGHTS_FILE,
    MANIFEST_FILE,
    PLAN_GRAPH_FILE,
    PREFILL_GRAPH_FILE,
    PROMPT_INDEX_FILE,
    SAMPLE_GRAPH_FILE,
    SCRIPT_FILE,
    WEIGHTS_FILE,
    BraidMetadata,
    Bundle,
    BundleManifest,
    ConversationModelMetadata,
    DialogueMetadata,
    NormalizationStats,
    Provenance,
    compute_checksum,
)
from signavox.models.sequence import ContextWindow
from signavox.models.signavox.network import AutoregressiveModel, BlockDecoder
from signavox.models.signavox.planned_network import PlannedModel
from signavox_starter import BUNDLE_DIR
from signavox_training.tasks.braid.trainer import BraidNetworks
from signavox_training.tasks.export import onnx_graphs
from signavox_training.tasks.export.quantization import quantize_graph
from signavox_training.tasks.export.recognizers import (
    copy_starter_recognizers,
    remove_starter_recognizers,
)
from signavox_training.tasks.signavox.runs import AutoregressiveRun, ConversationRun, PlanningRun

type _Graphs = dict[str, onnx.ModelProto]  # by file name

_BRAID_FILES = {*BRAID_GRAPH_FILES.values(), BRAID_WEIGHTS_FILE}
# The history's motion is needed only for the avatar's current pose. `DialogueState` has the rest.
_PLANNING_WINDOW = ContextWindow(context_turns=2, context_slots=768, reply_slots=384)


def write_autoregressive_bundle(
    model: AutoregressiveModel, run: AutoregressiveRun, output_directory: Path, name: str
) -> Bundle:
    graphs = {
        PREFILL_GRAPH_FILE: onnx_graphs.export_prefill_graph(model),
        SAMPLE_GRAPH_FILE: onnx_graphs.export_sample_graph(model),
    }
    if run.preset.precision == "int8":
        for graph in graphs.values():
            quantize_graph(graph)
    fields = {"precision": run.preset.precision, "window": run.preset.window}
    thresholds = model.boundary_thresholds.tolist()
    metadata = build_metadata(model, run, boundary_thresholds=thresholds, **fields)
    bundle = write_conversation_model(model, metadata, graphs, [], output_directory, name)
    # This model recognizes turns itself.
    remove_starter_recognizers(output_directory)
    return bundle


def write_planning_bundle(run_directory: Path, output_directory: Path, name: str) -> Bundle:
    run = PlanningRun.load_record(run_directory)
    model, assets = (
        run.load_trained_model(run_directory),
        [run_directory / SCRIPT_FILE, run_directory / PROMPT_INDEX_FILE],
    )
    assets[0].write_text(run.script.model_dump_json(exclude_defaults=True), "utf-8")
    graphs = {
        PLAN_GRAPH_FILE: onnx_graphs.export_plan_graph(model),
        PREFILL_GRAPH_FILE: onnx_graphs.export_prefill_graph(model),
        SAMPLE_GRAPH_FILE: onnx_graphs.export_departure_graph(model),
    }
    if run.braid_heads_provenance:
        assets.append(run_directory / BRAID_HEADS_FILE)
        braid_model = run.load_braid_model(run_directory)
        graphs[BRAID_SAMPLE_GRAPH_FILE] = onnx_graphs.export_departure_graph(braid_model)
    dialogue = DialogueMetadata(
        words=run.words,
        min_probability=run.preset.min_probability,
        braid_heads_provenance=run.braid_heads_provenance,
    )
    metadata = build_metadata(
        model, run, precision="float32", window=_PLANNING_WINDOW, dialogue=dialogue
    )
    bundle = write_conversation_model(model, metadata, graphs, assets, output_directory, name)
    copy_starter_recognizers(output_directory)
    return bundle


def build_metadata(
    model: BlockDecoder | PlannedModel, run: ConversationRun[Any, Any], **fields: Any
) -> ConversationModelMetadata:
    fields |= run.model_dump(include={"provenance", "suggestions", "glosses", "readings"})
    stats = NormalizationStats(mean=model.frame_mean.tolist(), scale=model.frame_scale.tolist())
    dimensions = model.config.model_dump()
    return ConversationModelMetadata(dimensions=dimensions, normalisation=stats, **fields)


def write_conversation_model(
    model: nn.Module,
    metadata: ConversationModelMetadata,
    graphs: _Graphs,
    assets: list[Path],
    directory: Path,
    name: str,
) -> Bundle:
    previous = _read_manifest(directory)
    sha256 = _write_model_files(model, WEIGHTS_FILE, graphs, assets, directory)
    for file_name, checksum in previous.sha256.items() if previous else []:
        if file_name in _BRAID_FILES:
            sha256[file_name] = checksum
        elif file_name not in sha256:  # a stale file of the other architecture
            (directory / file_name).unlink(missing_ok=True)
    braid = previous.braid if previous else None
    return _write_manifest(directory, name=name, sha256=sha256, braid=braid, signavox=metadata)


def write_braid_bundle(
    model: BraidNetworks, provenance: Provenance, output_directory: Path
) -> Bundle:
    """If `output_directory` has no manifest, the starter's other models are copied too."""
    assets = []
    if (previous := _read_manifest(output_directory)) is None:
        previous = Bundle.from_directory(BUNDLE_DIR).manifest
        assets = [BUNDLE_DIR / name for name in previous.sha256.keys() - _BRAID_FILES]
    graphs = {
        BRAID_GRAPH_FILES["pair"]: onnx_graphs.export_duration_graph(model.pair, 2),
        BRAID_GRAPH_FILES["sentence"]: onnx_graphs.export_duration_graph(model.sentence, None),
        BRAID_GRAPH_FILES["denoiser"]: onnx_graphs.export_denoiser_graph(model.denoiser),
    }
    for graph in graphs.values():
        # The exporter's optimizer can remove a constant that a node still references.
        onnx.checker.check_model(graph)
    checksums = _write_model_files(model, BRAID_WEIGHTS_FILE, graphs, assets, output_directory)
    if assets:
        copy_starter_recognizers(output_directory)
    sha256 = previous.sha256 | {name: checksums[name] for name in (*graphs, BRAID_WEIGHTS_FILE)}
    joint_speeds = model.joint_speeds.tolist()
    braid = BraidMetadata(provenance=provenance, config=model.config, joint_speeds=joint_speeds)
    return _write_manifest(
        output_directory, name=previous.name, sha256=sha256, braid=braid, signavox=previous.signavox
    )


def _write_model_files(
    model: nn.Module, weights_file: str, graphs: _Graphs, assets: list[Path], directory: Path
) -> dict[str, str]:
    """Write `graphs` and the weights, copy `assets`, and return the checksums by file name."""
    directory.mkdir(parents=True, exist_ok=True)
    for file_name, graph in graphs.items():
        onnx.save(graph, directory / file_name)
    for path in assets:
        shutil.copyfile(path, directory / path.name)
    save_file(model.state_dict(), directory / weights_file)
    file_names = [*graphs, *(path.name for path in assets), weights_file]
    return {file_name: compute_checksum(directory / file_name) for file_name in file_names}


def _read_manifest(directory: Path) -> BundleManifest | None:
    has_manifest = (directory / MANIFEST_FILE).exists()
    return Bundle.from_directory(directory).manifest if has_manifest else None


def _write_manifest(directory: Path, **fields: Any) -> Bundle:
    manifest = BundleManifest(**fields)
    (directory / MANIFEST_FILE).write_text(manifest.model_dump_json(indent=1) + "\n", "utf-8")
    return Bundle(directory, manifest)
