"""The `signavox-train tune-signs` command."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option, echo

from signavox.cli.common import LexiconOption
from signavox_starter import LEXICON_DIR
from signavox_training.lexicon_fit.command import validate_output_path


def tune_signs(
    indexes: Annotated[
        list[Path], Argument(help="CSV indexes of isolated signs, as for `import`.")
    ],
    output: Annotated[Path, Option("--output", "-o", help="The .signs file to write.")],
    signs: Annotated[
        list[str] | None, Option("--sign", help="Tune only this gloss. Repeatable.")
    ] = None,
    lexicon: LexiconOption = None,
    min_signers: Annotated[int, Option(min=1, help="Signers who must use an entry's form.")] = 2,
    steps: Annotated[int, Option(min=10, help="Training steps of the classifier.")] = 4000,
) -> None:
    """Adjust entries so that a classifier of the recordings tells them apart."""
    import torch

    from signavox.errors import SignavoxError
    from signavox.lexicon.glosses import get_citation_form, normalize_gloss
    from signavox.lexicon.lexicon import Lexicon
    from signavox_training.lexicon_fit.proposals import save_entries
    from signavox_training.lexicon_fit.tuning import selection
    from signavox_training.tasks.recognition.recorded_clips import list_recordings

    validate_output_path(output)
    current = Lexicon.from_directories([LEXICON_DIR, *(lexicon or [])])
    labels = selection.read_labels(list_recordings(indexes), current)
    recorded = {label.gloss for label in labels}
    available = [gloss for gloss in current.entries if get_citation_form(gloss) in recorded]
    glosses = list(dict.fromkeys(map(normalize_gloss, signs))) if signs else available
    if missing := ", ".join(sorted(set(glosses) - set(available))):
        raise SignavoxError("unknown_gloss", f"There is no entry or no recording of {missing}.")
    changes = []
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(0)
        classifier = selection.train_on_labels(labels, steps)
        results = selection.tune_entries(current, glosses, labels, classifier, min_signers)
        for entry, result in results:
            comment = f"{'tuned' if result.sign else 'unchanged'}: {result.detail}"
            echo(f"{entry.gloss} {comment}")
            changes += [(entry, result.sign.written, comment)] if result.sign else []
    save_entries(changes, current, output)
    echo(f"{len(changes)} tuned, {len(glosses) - len(changes)} unchanged")
