"""Selects the isolated WLASL clips that BRAID pairs with MedASL's sentences.

After `tools.recognizer_splits`, `python -m tools.braid_clips WLASL_DIRECTORY MEDASL_DIRECTORY`
writes `braid-train.csv` and `braid-test.csv` in the first directory, for `signavox-train import`.
Their labels are the glosses that forced alignment gives MedASL's words.
"""

import csv
from collections import Counter
from pathlib import Path

import typer

from signavox.lexicon.lexicon import Lexicon
from signavox_starter import LEXICON_DIR
from signavox_training.data.recordings.index import read_index
from signavox_training.tasks.recognition.recorded_clips import LabelResolver, split_sentence

_MAX_CLIPS_PER_GLOSS = 5


def main(wlasl_directory: Path, medasl_directory: Path) -> None:
    resolver = LabelResolver(Lexicon.from_directories([LEXICON_DIR]))
    sentences = [row.cells["gloss"] for row in read_index(medasl_directory / "index.csv")]
    glosses = {resolver.resolve_sentence_word(w) for s in sentences for w in split_sentence(s)}
    for split in ("train", "test"):
        clip_counts, rows = Counter[str](), []
        with (wlasl_directory / f"{split}.csv").open(encoding="utf-8", newline="") as file:
            all_rows = list(csv.DictReader(file))
        # Clips with a fixed pose have the more accurate hands.
        for row in sorted(all_rows, key=lambda row: row["pose"] != "fixed"):
            gloss = resolver.list_candidates(row["gloss"])[0]
            if gloss in glosses and clip_counts[gloss] < _MAX_CLIPS_PER_GLOSS:
                clip_counts[gloss] += 1
                rows.append({**row, "gloss": gloss})
        path = wlasl_directory / f"braid-{split}.csv"
        with path.open("w", encoding="utf-8", newline="") as file:
            writer = csv.DictWriter(file, list(rows[0]))
            writer.writeheader()
            writer.writerows(rows)
        typer.echo(f"{path}: {len(rows)} clips of {len(clip_counts)} glosses")


if __name__ == "__main__":
    typer.run(main)
