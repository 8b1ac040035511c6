"""The `signavox-train fit-signs` command."""

from pathlib import Path
from typing import Annotated

from typer import Argument, BadParameter, Option, echo

from signavox.cli.common import LexiconOption
from signavox_starter import LEXICON_DIR


def validate_output_path(output: Path) -> None:
    from signavox.lexicon.notation import NOTATION_SUFFIX

    if output.suffix.lower() != NOTATION_SUFFIX or not output.parent.is_dir():
        message = f"{output} must be a {NOTATION_SUFFIX} file in an existing directory"
        raise BadParameter(message, param_hint="--output")


def fit_signs(
    indexes: Annotated[
        list[Path], Argument(help="CSV indexes of isolated signs, as for `import`.")
    ],
    output: Annotated[Path, Option("--output", "-o", help="The .signs file to write.")],
    signs: Annotated[
        list[str] | None, Option("--sign", help="Fit only this gloss. Repeatable.")
    ] = None,
    lexicon: LexiconOption = None,
    asl_lex: Annotated[
        Path | None, Option(envvar="SIGNAVOX_ASL_LEX", help="ASL-LEX 2.0 CSV table.")
    ] = None,
    min_signers: Annotated[int, Option(min=1, help="Signers who must agree on a form.")] = 3,
    rewrite: Annotated[
        bool, Option("--rewrite", help="Write new entries even for existing signs.")
    ] = False,
    sheet: Annotated[Path | None, Option(help="Render to NAME-1.png, NAME-2.png, ...")] = None,
) -> None:
    """Correct lexicon entries, and write new ones, to match what most signers do."""
    from signavox.errors import SignavoxError
    from signavox.lexicon.glosses import normalize_gloss
    from signavox.lexicon.lexicon import Lexicon
    from signavox_training.lexicon_check.asl_lex import read_asl_lex_table
    from signavox_training.lexicon_check.contact_sheet import save_contact_sheets
    from signavox_training.lexicon_fit import proposals
    from signavox_training.lexicon_fit.fitter import SignFitter
    from signavox_training.lexicon_fit.targets import group_recordings
    from signavox_training.tasks.recognition.recorded_clips import list_recordings

    validate_output_path(output)
    current = Lexicon.from_directories([LEXICON_DIR, *(lexicon or [])])
    targets = group_recordings(list_recordings(indexes), current)
    glosses = list(dict.fromkeys(map(normalize_gloss, signs)) if signs else targets)
    if missing := ", ".join(gloss for gloss in glosses if gloss not in targets):
        raise SignavoxError("unknown_gloss", f"The indexes have no recording of {missing}.")
    table = read_asl_lex_table(asl_lex) if asl_lex else {}
    fitter, results = SignFitter(current, min_signers), []
    for entry, proposal in proposals.fit_targets(
        fitter, map(targets.__getitem__, glosses), table, rewrite
    ):
        echo(f"{entry.gloss} {proposal.verdict}: {proposal.detail}")
        results.append((entry, proposal))
    proposals.save_proposals(results, current, output)
    echo(proposals.format_summary(results))
    if sheet:
        echo(" ".join(map(str, save_contact_sheets(proposals.build_frame_strips(results), sheet))))
