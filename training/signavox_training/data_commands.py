"""The `signavox-train synthesise` and `signavox-train dialogues` commands."""

from pathlib import Path
from typing import Annotated, Literal, get_args

from typer import Argument, Option, echo

from signavox.cli.common import LexiconOption, MemoryOption, print_warnings, suspend_gc
from signavox_starter import LEXICON_DIR


def synthesize_signs(
    directory: Annotated[
        Path, Argument(exists=True, file_okay=False, help="Directory of .signs files.")
    ],
) -> None:
    """Synthesize and cache a directory's notated signs, to avoid latency on their first use."""
    from signavox.lexicon.notation import load_notation
    from signavox.lexicon.synthesis import SignSynthesizer

    notation = load_notation([LEXICON_DIR, directory])
    signs = [*(entry.written for entry in notation.entries.values()), *notation.numbers.values()]
    if not directory.samefile(LEXICON_DIR):
        starter_synthesizer = SignSynthesizer(notation.handshapes, [LEXICON_DIR])
        signs = [sign for sign in signs if not starter_synthesizer.is_cached(sign)]
    # Cached signs are reused. To invalidate them, bump the synthesizer version or delete the cache.
    SignSynthesizer(notation.handshapes, [directory]).save_cache(signs, directory)
    echo(f"{len(signs)} signs")


def build_dialogue_corpus(
    sources: Annotated[
        list[Path],
        Argument(exists=True, help="Dialogue files or directories: see docs/training.md#corpus."),
    ],
    output_directory: Annotated[Path, Option("--output", "-o", help="Corpus directory.")],
    transition: Annotated[
        Literal["braid", "interpolate"], Option(help="Transition method between signs.")
    ] = "braid",
    lexicon: LexiconOption = None,
    memory: MemoryOption = None,
    bundle: Annotated[Path | None, Option(help="BRAID bundle. Default: the starter.")] = None,
    workers: Annotated[int | None, Option(min=1, help="Processes. Default: one per core.")] = None,
    json_directory: Annotated[
        Path | None, Option("--json", help="Also write the paper's JSON format to this directory.")
    ] = None,
    licence: Annotated[
        str | None, Option("--licence", "--license", help="Of the files that this run adds.")
    ] = None,
) -> None:
    """Build a training corpus from text dialogues. Rerun it to resume or to add files."""
    with suspend_gc():
        from signavox.models.devices import count_usable_cores
        from signavox_training.data.corpus.build import BuildOptions, build_corpus
        from signavox_training.data.corpus.sources import Split

    options = BuildOptions(transition, tuple(lexicon or ()), tuple(memory or ()), bundle, licence)
    manifest, new_hours, cpu_seconds = build_corpus(
        sources, output_directory, options, workers or count_usable_cores(), json_directory
    )
    totals_by_split = {split: manifest.compute_totals(split) for split in get_args(Split)}
    for split, totals in totals_by_split.items():
        echo(
            f"{split}: {totals.dialogues:,} dialogues, {totals.turns:,} turns, "
            f"{totals.sentences:,} sentences, {totals.signs:,} signs, {totals.hours:.2f} hours"
        )
    if cpu_seconds:
        echo(
            f"Synthesized {new_hours:.2f} hours in {cpu_seconds / 60:.2f} CPU minutes: "
            f"{new_hours / cpu_seconds * 60:.1f} hours per CPU minute."
        )
    skipped_turn_count = sum(totals.turns_left_out for totals in totals_by_split.values())
    skip_counts = {
        "duplicate dialogues": sum(source.repeated for source in manifest.sources),
        "dialogues with no response": sum(source.one_sided for source in manifest.sources),
        "unsignable turns, listed in each shard's left_out table": skipped_turn_count,
    }
    print_warnings([f"skipped {label}: {count:,}" for label, count in skip_counts.items() if count])
