"""The `signavox-train encoders`, `evaluate corpus` and `evaluate ablations` commands."""

import shlex
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from signavox_starter import BUNDLE_DIR

if TYPE_CHECKING:
    from signavox.models.bundle import Provenance
    from signavox_training.data.corpus.dataset import StoredCorpus
    from signavox_training.evaluate.motion_errors import SkinnedMesh
    from signavox_training.evaluate.responses.encoders import EvaluationEncoders

CorpusArgument = Annotated[Path, typer.Argument(help="The output of `signavox-train dialogues`.")]
EncodersOption = Annotated[Path, typer.Option(help="The encoder directory. Trained if missing.")]
ResponseCountOption = Annotated[
    int | None, typer.Option(min=2, help="The sample size. Default: the entire test split.")
]
SeedOption = Annotated[int, typer.Option(min=0, help="The noise seed for response generation.")]
SmplxOption = Annotated[Path | None, typer.Option(help="SMPLX_NEUTRAL.npz, for MPVPE.")]

_PRESET_DIR = Path(__file__).parents[2] / "presets" / "evaluation"
_ENCODER_DIR, _ABLATION_DIR = Path("runs/encoders"), Path("runs/ablations")


def train_evaluation_encoders(
    corpus: CorpusArgument,
    run: Annotated[Path, typer.Option(help="The output directory, for --encoders.")] = _ENCODER_DIR,
    preset: Annotated[Path | None, typer.Option(help="A TOML file of encoder settings.")] = None,
) -> None:
    """Train the FGD autoencoder and the retrieval encoder. Run it again to resume."""
    from signavox.toml_file import read_toml
    from signavox_training.data.corpus.dataset import StoredCorpus
    from signavox_training.evaluate.responses import encoders
    from signavox_training.fit.distributed import is_main_process

    dataset = StoredCorpus(corpus)
    config = read_toml(preset or _PRESET_DIR / "encoders.toml", encoders.EncodersPreset)
    encoders.train_encoders(dataset, config, _build_provenance(dataset), run)
    if is_main_process():
        models = encoders.EvaluationEncoders.from_directory(run, dataset)
        typer.echo(f"The encoders are {models.fgd_name} and {models.retrieval_name}.", err=True)


def evaluate_corpus(
    corpus: CorpusArgument,
    bundle: Annotated[
        list[Path] | None,
        typer.Option(help="Default: the starter. Repeat it to compare bundles with the first."),
    ] = None,
    encoders: EncodersOption = _ENCODER_DIR,
    replies: ResponseCountOption = None,
    seed: SeedOption = 0,
    smplx: SmplxOption = None,
) -> None:
    """Evaluate a bundle's responses on a corpus's test split: the paper's Tables 6 and 12."""
    from signavox.models.bundle import Bundle
    from signavox_training.data.corpus.dataset import StoredCorpus
    from signavox_training.evaluate.responses.report import generate_report

    dataset, mesh = StoredCorpus(corpus), _load_mesh(smplx)
    bundles = {str(path): path for path in bundle} if bundle else {"starter": BUNDLE_DIR}
    for path in bundles.values():
        Bundle.from_directory(path)  # Reject an invalid path before training the encoders.
    models = _load_or_train_encoders(encoders, dataset)
    for section in generate_report(dataset, bundles, models, mesh, replies, seed):
        typer.echo(section)


def evaluate_ablations(
    corpus: CorpusArgument,
    preset: Annotated[
        str | None, typer.Option(help="paper, small or a file. Default: a minimal model.")
    ] = None,
    steps: Annotated[
        int | None, typer.Option(min=1, help="Overrides the preset, and scales its warmups.")
    ] = None,
    run: Annotated[Path, typer.Option(help="The parent directory of the runs.")] = _ABLATION_DIR,
    encoders: EncodersOption = _ENCODER_DIR,
    replies: ResponseCountOption = None,
    seed: SeedOption = 0,
    smplx: SmplxOption = None,
) -> None:
    """Train and evaluate the five ablations of the paper's Table 6. Run it again to resume."""
    from signavox_training.data.corpus.dataset import StoredCorpus
    from signavox_training.evaluate.responses.ablations import ABLATIONS, train_ablation_bundle
    from signavox_training.evaluate.responses.report import generate_report
    from signavox_training.presets import load_preset

    dataset, mesh = StoredCorpus(corpus), _load_mesh(smplx)
    config = load_preset(preset or str(_PRESET_DIR / "ablations.toml")).signavox
    config = config.apply_overrides(steps, scale_warmups=True)
    models, provenance = _load_or_train_encoders(encoders, dataset), _build_provenance(dataset)
    bundles = {
        name: train_ablation_bundle(dataset, config, name, provenance, run) for name in ABLATIONS
    }
    for section in generate_report(dataset, bundles, models, mesh, replies, seed):
        typer.echo(section)


def _load_or_train_encoders(directory: Path, corpus: StoredCorpus) -> EvaluationEncoders:
    from signavox_training.evaluate.responses.encoders import EncodersRun, EvaluationEncoders

    if not (directory / EncodersRun.weights_file).exists():
        train_evaluation_encoders(corpus.directory, directory)
    return EvaluationEncoders.from_directory(directory, corpus)


def _build_provenance(corpus: StoredCorpus) -> Provenance:
    return corpus.manifest.build_provenance(shlex.join(["signavox-train", *sys.argv[1:]]))


def _load_mesh(smplx_path: Path | None) -> SkinnedMesh:
    from signavox_training.evaluate.motion_errors import SkinnedMesh

    return SkinnedMesh.from_smplx(smplx_path) if smplx_path else SkinnedMesh.from_avatar()
