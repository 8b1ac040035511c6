"""The `signavox-train check-signs` command."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option


def check_signs(
    recordings: Annotated[
        Path, Option(envvar="SIGNAVOX_ASL_CITIZEN", help="ASL Citizen landmark directory.")
    ],
    asl_lex: Annotated[Path, Option(envvar="SIGNAVOX_ASL_LEX", help="ASL-LEX 2.0 CSV table.")],
    names: Annotated[
        list[str] | None, Argument(help=".signs files and glosses. Default: the starter lexicon.")
    ] = None,
    describe: Annotated[bool, Option("--describe", help="Describe the named recordings.")] = False,
    list_recordings: Annotated[
        bool, Option("--list", help="List recordings whose name contains any of NAMES.")
    ] = False,
    sheet: Annotated[Path | None, Option(help="Render to NAME-1.png, NAME-2.png, ...")] = None,
    failing: Annotated[bool, Option("--failing", help="Show only failing signs.")] = False,
    hints: Annotated[bool, Option("--hints", help="Show hints for matched signs too.")] = False,
    write: Annotated[bool, Option("--write", help="Add or remove `status matched`.")] = False,
    reject: Annotated[
        bool, Option("--reject", help="Like --write, and mark failing signs `rejected`.")
    ] = False,
) -> None:
    """Compare written signs with recordings, and check their anatomical plausibility."""
    from signavox_training.lexicon_check import checker
    from signavox_training.lexicon_check.asl_citizen import AslCitizenDataset
    from signavox_training.lexicon_check.asl_lex import read_asl_lex_table

    dataset, names = AslCitizenDataset(recordings), names or []
    if list_recordings:
        checker.list_recordings(names, dataset)
    elif describe:
        checker.describe_recordings(names, dataset, read_asl_lex_table(asl_lex), sheet)
    else:
        options = checker.CheckOptions(sheet, failing, hints, write or reject, reject)
        if not checker.check_entries(names, dataset, read_asl_lex_table(asl_lex), options):
            raise Exit(1)
