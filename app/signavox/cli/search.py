"""The `search` command."""

from typing import Annotated

import typer

from signavox.cli.common import LexiconOption, suspend_gc
from signavox.errors import SignavoxError


def print_matching_signs(
    query: Annotated[str, typer.Argument(help="An English word in any form, a gloss or a number.")],
    limit: Annotated[int, typer.Option(min=1, help="The maximum number of signs.")] = 20,
    lexicon: LexiconOption = None,
) -> None:
    """Search the dictionary. Prints each gloss and its English, best match first."""
    with suspend_gc():
        from signavox.lexicon.lexicon import Lexicon
        from signavox.lexicon.search import search_entries
        from signavox.settings import load_settings
        from signavox_starter import LEXICON_DIR

        directories = [LEXICON_DIR, *load_settings(lexicon=lexicon).lexicon]
        matches = search_entries(Lexicon.from_directories(directories), query)
    if not matches:
        raise SignavoxError("unknown_gloss", f"No sign matches {query!r}.")
    for entry in matches[:limit]:
        typer.echo(f"{entry.gloss}\t{', '.join(entry.english)}")
