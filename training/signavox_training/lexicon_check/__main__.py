import sys

import typer

from signavox.errors import SignavoxError
from signavox_training.lexicon_check.command import check_signs

app = typer.Typer(add_completion=False, pretty_exceptions_enable=False)
app.command()(check_signs)
try:
    app()
except SignavoxError as error:
    print(error, file=sys.stderr)
    sys.exit(2)
