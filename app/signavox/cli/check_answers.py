"""The `check-answers` command."""

from pathlib import Path
from typing import Annotated

import typer

from signavox.cli.common import LexiconOption, MemoryOption, suspend_gc


def print_answer_report(
    files: Annotated[list[Path], typer.Argument(help="CSV or dialogues TOML, as for --answers.")],
    lexicon: LexiconOption = None,
    memory: MemoryOption = None,
) -> None:
    """List the words that answers would fingerspell, and the questions that collide."""
    with suspend_gc():
        from signavox.responders.answer_files import read_answer_files
        from signavox.responders.answers import AnswerResponder
        from signavox.responders.check import list_collisions, list_spelled_words
        from signavox.settings import load_settings
        from signavox.translate import Translator

        settings = load_settings(lexicon=lexicon, memory=memory)
        translator = Translator(settings.lexicon, settings, settings.memory)
        responder = AnswerResponder(read_answer_files(files, translator), translator)
    for line in (*list_spelled_words(responder), *list_collisions(responder)):
        typer.echo(line)
    answers = responder.index.answers
    typer.echo(f"{len(answers)} answers, {sum(len(a.questions) for a in answers)} questions")
