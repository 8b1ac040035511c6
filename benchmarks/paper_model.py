"""The `paper` model as it is served, distilled, with random weights and endless responses."""

import hashlib
import shutil
from pathlib import Path

import torch
from cache_directory import CACHE_DIR

from signavox.models import layers
from signavox.models.bundle import MANIFEST_FILE, Bundle, Provenance
from signavox.models.sequence import BLANK_ID
from signavox.models.signavox import flow_matching, network
from signavox.models.signavox.network import AutoregressiveModel
from signavox_training.presets import load_preset
from signavox_training.tasks.export import bundle, onnx_graphs, quantization
from signavox_training.tasks.signavox.runs import AutoregressiveRun

_PRESET = load_preset("paper").signavox
TEACHER_FLOW_STEPS = _PRESET.model.flow_steps
SERVED_FLOW_STEPS = (_PRESET.distillation or _PRESET.model).flow_steps
_GLOSS_COUNT = 1000
_LARGE_LOGIT = 1e9


def build_paper_model(precision: str) -> tuple[AutoregressiveModel, AutoregressiveRun]:
    labels = ["", *map(str, range(1, _GLOSS_COUNT))]
    run = AutoregressiveRun(
        preset=_PRESET.model_copy(update={"precision": precision}),
        provenance=Provenance(command="", data="random weights", licence=""),
        data_sha256="",
        glosses=labels,
        readings=labels,
        suggestions=[],
    )
    torch.manual_seed(0)
    model = run.build_model(SERVED_FLOW_STEPS)
    model.boundary_thresholds.fill_(_LARGE_LOGIT)
    # Suppress sign onsets, or random glosses would emit a caption for nearly every frame.
    model.get_parameter("frame_head.3.bias").data[_GLOSS_COUNT] = -_LARGE_LOGIT
    # Likewise, a turn at rest would be recognized as several random signs per second.
    model.get_parameter("reader.3.bias").data[BLANK_ID] = _LARGE_LOGIT
    return model, run


def get_paper_bundle(precision: str = "int8") -> Bundle:
    """Export the bundle, cached by a hash of the preset and the model and export source files."""
    digest = hashlib.sha256(_PRESET.model_dump_json().encode())
    digest.update(Path(__file__).read_bytes())
    for module in (network, flow_matching, layers, onnx_graphs, quantization, bundle):
        digest.update(Path(str(module.__file__)).read_bytes())
    directory = CACHE_DIR / f"paper-{precision}" / digest.hexdigest()[:16]
    if (directory / MANIFEST_FILE).exists():
        return Bundle.from_directory(directory)
    shutil.rmtree(directory.parent, ignore_errors=True)
    return bundle.write_autoregressive_bundle(*build_paper_model(precision), directory, "paper")
