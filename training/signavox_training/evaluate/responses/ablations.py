"""The ablations of the paper's Table 6: one preset, trained with and without semantic grounding."""

import logging
from pathlib import Path

from signavox.errors import SignavoxError
from signavox.models.bundle import MANIFEST_FILE, WEIGHTS_FILE, Provenance
from signavox_training.data.corpus.dataset import StoredCorpus
from signavox_training.presets import AutoregressivePreset
from signavox_training.tasks.export.bundle import write_autoregressive_bundle
from signavox_training.tasks.signavox.runs import AutoregressiveRun
from signavox_training.tasks.signavox.train import train_autoregressive_model

logger = logging.getLogger(__name__)

# Maps each ablation name to the weights that it sets to 0.
ABLATIONS = {
    "full": (),
    "no-plan-to-flow": ("plan_to_flow",),
    "no-plan-loss": ("plan",),
    "no-post-or-landmark-loss": ("post", "landmark"),
    "no-grounding": ("plan_to_flow", "plan", "post", "landmark"),
}
# These heads are not in the paper. Their gloss supervision would confound `no-grounding`.
_PROTOCOL_LOSSES = ("frame_gloss", "frame_marks", "reading")


def apply_ablation(preset: AutoregressivePreset, ablation_name: str) -> AutoregressivePreset:
    if preset.model.frame_plan:
        message = "Table 6 ablates the paper's model, but this preset has `frame_plan = true`."
        raise SignavoxError("invalid_option", message)
    fields = preset.model_dump(exclude={"distillation"})
    fields["losses"] |= dict.fromkeys(_PROTOCOL_LOSSES, 0)
    for weight_name in ABLATIONS[ablation_name]:
        if weight_name == "plan_to_flow":
            fields["model"]["plan_weight"] = 0
        else:
            fields["losses"][weight_name]["weight"] = 0
    return AutoregressivePreset.model_validate(fields)


def train_ablation_bundle(
    corpus: StoredCorpus,
    preset: AutoregressivePreset,
    ablation_name: str,
    provenance: Provenance,
    directory: Path,
) -> Path:
    """Train and export one ablation, resuming if possible, and return its bundle directory."""
    preset, run_directory = apply_ablation(preset, ablation_name), directory / ablation_name
    bundle_directory = run_directory / "bundle"
    logger.info("%s", ablation_name)
    if (run_directory / WEIGHTS_FILE).exists() and (bundle_directory / MANIFEST_FILE).exists():
        # Raises if the stored run has a different preset or corpus.
        expected = {"preset": preset, "data_sha256": corpus.sha256}
        record = AutoregressiveRun.load_record(run_directory)
        record.model_copy(update=expected).claim_directory(run_directory)
    else:
        train_autoregressive_model(corpus, preset, provenance, run_directory)
        record = AutoregressiveRun.load_record(run_directory)
        model = record.load_trained_model(run_directory)
        write_autoregressive_bundle(model, record, bundle_directory, ablation_name)
    return bundle_directory
