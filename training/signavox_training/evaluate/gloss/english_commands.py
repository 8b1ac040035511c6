"""The `signavox-train evaluate round-trip` and `evaluate english` commands."""

import random
import time
from collections import Counter
from pathlib import Path
from typing import Annotated

import typer

from signavox.errors import SignavoxError
from signavox_training.evaluate.gloss import omissions
from signavox_training.evaluate.gloss.commands import OptionalPaths, read_turns


def evaluate_round_trip(
    file: Annotated[Path, typer.Argument(help="Turns delimited by __eou__ or newlines.")],
    lexicon: Annotated[OptionalPaths, typer.Option(help="Lexicon directory.")] = None,
    show: Annotated[int, typer.Option(min=0, help="Errors to list per check.")] = 0,
    sample: Annotated[int, typer.Option(min=0, help="Random turns to print for labeling.")] = 0,
    seed: Annotated[int, typer.Option(help="Selects the sample.")] = 0,
) -> None:
    """Translate English to gloss and back. Count lost negations, numbers, names and questions."""
    from signavox.gloss.english.renderer import load_inflection_tables, render_english
    from signavox.translate import Translator

    turns, translator = read_turns(file), Translator(lexicon or [])
    load_inflection_tables(translator.lexicon)
    names = omissions.find_proper_names(turns)
    outputs, durations = {}, []
    for turn in dict.fromkeys(turns):
        try:
            sentences = translator.gloss_text(turn).sentences
        except SignavoxError:
            sentences = []
        start_time = time.process_time()
        english = render_english(sentences, translator.lexicon)
        durations.append(1000 * (time.process_time() - start_time))
        outputs[turn] = ". ".join(sentence.format_inline() for sentence in sentences), english
    durations.sort()
    median, p99 = durations[len(durations) // 2], durations[len(durations) * 99 // 100]
    typer.echo(f"{len(turns)} turns. CPU ms to English: median {median:.2f}, p99 {p99:.2f}")

    def format_turn(turn: str) -> str:
        return "\n    ".join([turn, *outputs[turn]])

    turn_counts, lost_counts = Counter[str](), Counter[str]()
    errors: dict[str, list[str]] = {}
    for turn in turns:
        actual = omissions.list_critical_items(outputs[turn][1], names, is_output=True)
        for kind, expected in omissions.list_critical_items(turn, names).items():
            lost_items = expected - actual[kind]
            turn_counts[kind] += bool(expected)
            lost_counts[kind] += bool(lost_items)
            if lost_items:
                errors.setdefault(kind, []).append(f"  {list(lost_items)}: {format_turn(turn)}")
    for kind, turn_count in turn_counts.items():
        typer.echo(f"turns that lose a {kind}: {lost_counts[kind]} of {turn_count}")
        for error in errors.get(kind, [])[:show]:
            typer.echo(error)
    sampled_turns = random.Random(seed).sample(turns, min(sample, len(turns)))
    for number, turn in enumerate(sampled_turns, 1):
        typer.echo(f"{number}. {format_turn(turn)}")


def evaluate_english(
    files: Annotated[list[Path], typer.Argument(help="References: CSV, JSON Lines or XML.")],
    show: Annotated[bool, typer.Option(help="Print each sentence and its translation.")] = False,
) -> None:
    """Score gloss to English against references, with the lowercased glosses as a baseline."""
    from sacrebleu.metrics.bleu import BLEU
    from sacrebleu.metrics.chrf import CHRF

    from signavox.gloss.english.renderer import render_english
    from signavox.gloss.memory.normalization import map_to_lexicon, rewrite_glosses
    from signavox.lexicon.lexicon import Lexicon
    from signavox_starter import LEXICON_DIR
    from signavox_training.evaluate.gloss.metrics import format_for_scoring
    from signavox_training.evaluate.gloss.report import load_references

    lexicon, pairs = Lexicon.from_directories([LEXICON_DIR]), load_references(files, [], None)
    outputs: dict[str, list[str]] = {"glosses": [], "rules": []}
    for pair in pairs:
        sentences = rewrite_glosses(pair.sentences, lambda gloss: map_to_lexicon(gloss, lexicon))
        outputs["glosses"].append(format_for_scoring(pair.glosses))
        outputs["rules"].append(render_english(sentences, lexicon))
        if show:
            typer.echo(f"{pair.english}\n    {pair.gloss}\n    {outputs['rules'][-1]}")
    references = [[pair.english for pair in pairs]]
    typer.echo(f"{len(pairs)} sentences")
    for name, hypotheses in outputs.items():
        bleu = BLEU(lowercase=True, force=True).corpus_score(hypotheses, references).score
        chrf = CHRF(lowercase=True).corpus_score(hypotheses, references).score
        typer.echo(f"{name}: SacreBLEU {bleu:.1f}, chrF {chrf:.1f}")
