"""The commands that train, export and evaluate the conversation model."""

import shlex
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import BadParameter, Context, Option, echo

from signavox.cli.common import LexiconOption
from signavox.errors import SignavoxError
from signavox.licenses import UNSTATED_LICENSE, join_licenses
from signavox_starter import DIALOGUES_DIR
from signavox_training.command_options import PresetOption, RunDirectoryOption

if TYPE_CHECKING:
    from signavox.dialogue.spec import DialogueSpec
    from signavox.models.bundle import Bundle
    from signavox.translate import Translator

DialoguesOption = Annotated[
    Path | None, Option(help="Dialogue TOML file or directory. Default: the starter's.")
]
BundleDirectoryOption = Annotated[Path, Option("--output", "-o", help="Output bundle directory.")]
StepsOption = Annotated[int | None, Option(min=1, help="Overrides the preset.")]
LicenseOption = Annotated[
    str, Option("--licence", "--license", help="Of your data. Recorded in the bundle's provenance.")
]

BraidOption = Annotated[
    Path | None,
    Option(help="A bundle whose BRAID composes the targets of a second set of flow heads."),
]

# For each category that `all` evaluates.
_MAX_PIPELINE_PROMPTS = 100
_DEFAULT_RUN_DIRECTORY = Path("runs/signavox")


def _load_dialogue_spec(
    path: Path | None, lexicon_directories: list[Path] | None, braid_bundle: Bundle | None = None
) -> tuple[DialogueSpec, Translator]:
    from signavox.translate import Translator
    from signavox_training.data.dialogues.gloss_cache import load_dialogue_spec

    spec = load_dialogue_spec(path or DIALOGUES_DIR, lexicon_directories or [])
    return spec, Translator(lexicon_directories or [], braid_bundle=braid_bundle)


def train_model(
    preset: Annotated[
        str | None,
        Option(help="starter, blocks, paper, small (the default with --corpus), or a TOML file."),
    ] = None,
    dialogues: DialoguesOption = None,
    lexicon: LexiconOption = None,
    run: RunDirectoryOption = _DEFAULT_RUN_DIRECTORY,
    steps: StepsOption = None,
    corpus: Annotated[
        Path | None, Option(help="Corpus directory built by `signavox-train dialogues`.")
    ] = None,
    batch_size: Annotated[int | None, Option(min=1, help="Overrides the preset.")] = None,
    scale_warmups: Annotated[
        bool, Option(help="Scale warmups and loss weight schedules in proportion to --steps.")
    ] = False,
    licence: LicenseOption = UNSTATED_LICENSE,
    braid: BraidOption = None,
) -> None:
    """Train the conversation model. Rerun it to resume."""
    if corpus and (dialogues or lexicon):
        message = "a corpus already contains motion, so --dialogues and --lexicon do not apply"
        raise BadParameter(message, param_hint="--corpus")
    if corpus and licence != UNSTATED_LICENSE:
        message = "a corpus records its own licenses: pass it to `signavox-train dialogues`"
        raise BadParameter(message, param_hint="--licence")

    from signavox.models.bundle import Bundle, Provenance
    from signavox_training.data.corpus.dataset import StoredCorpus
    from signavox_training.data.dialogues.dataset import SyntheticCorpus
    from signavox_training.data.licenses import STARTER_LICENSE, list_added_sign_licenses
    from signavox_training.presets.planning import PlanningPreset, load_model_preset
    from signavox_training.tasks.signavox import train
    from signavox_training.tasks.signavox.train_planning import train_planning_model

    config = load_model_preset(preset or ("small" if corpus else "starter"))
    config = config.apply_overrides(steps, batch_size, scale_warmups)
    command = shlex.join(["signavox-train", *sys.argv[1:]])
    braid_bundle = Bundle.from_directory(braid) if braid else None
    braid_metadata = braid_bundle.manifest.braid if braid_bundle else None
    if braid and not (braid_metadata and isinstance(config, PlanningPreset)):
        raise BadParameter(
            "expected a bundle with BRAID, and a preset with planning", param_hint="--braid"
        )
    if corpus:
        if isinstance(config, PlanningPreset):
            message = "a preset with planning cannot train on --corpus. Use small, blocks or paper"
            raise BadParameter(message, param_hint="--preset")
        stored_corpus = StoredCorpus(corpus)
        provenance = stored_corpus.manifest.build_provenance(command)
        train.train_autoregressive_model(stored_corpus, config, provenance, run)
        return

    spec, translator = _load_dialogue_spec(dialogues, lexicon, braid_bundle)
    licenses = [STARTER_LICENSE, *list_added_sign_licenses(translator.lexicon, licence)]
    description = "Model-written dialogues, signed from the model-written starter lexicon."
    if dialogues or lexicon:
        description = "The trainer's own dialogues or signs, over the starter's."
    license_text = join_licenses([*licenses, licence] if dialogues else licenses)
    provenance = Provenance(command=command, data=description, licence=license_text)
    if not isinstance(config, PlanningPreset):
        train.train_autoregressive_model(SyntheticCorpus(spec, translator), config, provenance, run)
        return
    heads_provenance = None
    if braid_metadata:
        heads_provenance = Provenance(
            command=command,
            data=f"Sentences composed by BRAID, whose data is: {braid_metadata.provenance.data}",
            licence=join_licenses([provenance.licence, braid_metadata.provenance.licence]),
        )
    train_planning_model(spec, translator, config, provenance, heads_provenance, run)


def export_bundle(
    output: BundleDirectoryOption,
    run: RunDirectoryOption = _DEFAULT_RUN_DIRECTORY,
    name: str = "starter",
) -> None:
    """Export a finished run to a bundle for `signavox serve --bundle`.

    --run is a conversation model run or a BRAID run. The bundle's other model is preserved.
    """
    from signavox_training.tasks.braid.trainer import BraidRun
    from signavox_training.tasks.export import bundle, format_2_run
    from signavox_training.tasks.signavox.distillation import load_served_model
    from signavox_training.tasks.signavox.runs import AutoregressiveRun, PlanningRun

    if BraidRun.has_record(run):
        braid_record = BraidRun.load_record(run)
        model = braid_record.load_trained_model(run)
        bundle.write_braid_bundle(model, braid_record.provenance, output)
    elif PlanningRun.has_record(run):
        bundle.write_planning_bundle(run, output, name)
    elif format_2_run.PlannedRun.has_record(run):
        format_2_run.write_planned_bundle(run, output, name)
    elif AutoregressiveRun.has_record(run):
        bundle.write_autoregressive_bundle(*load_served_model(run), output, name)
    else:
        message = f"--run {run} has no training run. Train a model there first."
        raise SignavoxError("invalid_run", message)


def evaluate_responses(
    context: Context,
    bundle: Annotated[Path | None, Option(help="Bundle directory. Default: the starter.")] = None,
    dialogues: DialoguesOption = None,
    lexicon: LexiconOption = None,
    repetition_count: Annotated[int, Option("--takes", min=1, help="Trials per prompt.")] = 1,
    max_prompts: Annotated[
        int | None, Option("--most", min=1, help="Maximum number of prompts per category.")
    ] = None,
) -> None:
    """Evaluate a bundle's responses to the dialogues that it was trained on."""
    if context.invoked_subcommand is None:
        _print_response_metrics(bundle, dialogues, lexicon, repetition_count, max_prompts)


def _print_response_metrics(
    bundle: Path | None,
    dialogues: Path | None,
    lexicon: list[Path] | None,
    repetition_count: int = 1,
    max_prompts: int | None = None,
) -> None:
    from signavox_training.data.dialogues.sampler import DialogueSampler
    from signavox_training.evaluate.local_server import serve_bundle
    from signavox_training.evaluate.responses.scripted import ResponseEvaluator

    spec, translator = _load_dialogue_spec(dialogues, lexicon)
    sampler = DialogueSampler(spec, list(translator.lexicon.entries))
    with serve_bundle(bundle, lexicon) as client:
        evaluator = ResponseEvaluator(client, translator.composer, sampler)
        metrics = evaluator.compute_metrics(repetition_count, max_prompts)
    for name, value in metrics.items():
        echo(f"{name}: {value:.4g}")


def run_pipeline(
    output: BundleDirectoryOption,
    preset: PresetOption = "starter",
    dialogues: DialoguesOption = None,
    lexicon: LexiconOption = None,
    run: RunDirectoryOption = _DEFAULT_RUN_DIRECTORY,
    steps: StepsOption = None,
    continuous: Annotated[
        Path | None, Option(help="Also train BRAID, on this CSV index of continuous signing.")
    ] = None,
    licence: LicenseOption = UNSTATED_LICENSE,
    braid: BraidOption = None,
) -> None:
    """Train, export and evaluate."""
    from signavox_training.braid_commands import train_braid_command
    from signavox_training.fit.distributed import is_main_process

    train_model(preset, dialogues, lexicon, run, steps, licence=licence, braid=braid)
    if continuous:
        train_braid_command(
            [continuous], lexicon=lexicon, run=run / "braid", fits=run / "fits", licence=licence
        )
    if is_main_process():
        for run_directory in [run, run / "braid"] if continuous else [run]:
            export_bundle(output, run_directory, Path(preset).stem)
        _print_response_metrics(output, dialogues, lexicon, max_prompts=_MAX_PIPELINE_PROMPTS)
