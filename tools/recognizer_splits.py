"""Splits WLASL by signer, and MedASL by sentence, into the recognizer's three sets.

`python -m tools.recognizer_splits WLASL_DIRECTORY MEDASL_DIRECTORY` writes `train.csv`,
`validation.csv` and `test.csv` beside each `index.csv`. `novel.csv` has the training signers' clips
of a few words outside the lexicon, which measure recognition of imported signs.
"""

import csv
import re
import zlib
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
import typer
from scipy.sparse.csgraph import connected_components

from signavox.lexicon.lexicon import Lexicon
from signavox_starter import LEXICON_DIR
from signavox_training.tasks.recognition.recorded_clips import LabelResolver

type Row = dict[str, str]

_SPLITS = ("train", "validation", "test")
_VALIDATION_SIGNERS = {"6", "26", "39", "96", "115"}
_TEST_SIGNERS = {"20", "21", "32", "52", "56", "98", "118", "121"}
# Sentences whose sets of glosses have this Jaccard similarity are near repeats, and stay together.
_NEAR_REPEAT_SIMILARITY = 0.6
_VALIDATION_PERCENT, _TEST_PERCENT = 6, 12
_NOVEL_PERCENT = 12


def split_by_signer(rows: Sequence[Row]) -> list[str]:
    splits = dict.fromkeys(_VALIDATION_SIGNERS, "validation") | dict.fromkeys(_TEST_SIGNERS, "test")
    lexicon = Lexicon.from_directories([LEXICON_DIR])
    resolver = LabelResolver(lexicon)

    def is_novel(word: str) -> bool:
        gloss = resolver.list_candidates(word)[0]
        is_selected = zlib.crc32(gloss.encode()) % 100 < _NOVEL_PERCENT
        return is_selected and gloss.isalpha() and gloss not in lexicon

    return [splits.get(r["signer"], "novel" if is_novel(r["gloss"]) else "train") for r in rows]


def split_by_sentence(rows: Sequence[Row]) -> list[str]:
    gloss_sets = [set(re.findall(r"[\w'-]+", row["gloss"])) for row in rows]
    similarities = np.array([[len(a & b) / len(a | b) for b in gloss_sets] for a in gloss_sets])
    _, groups = connected_components(similarities >= _NEAR_REPEAT_SIMILARITY)
    percentiles = [zlib.crc32(str(group).encode()) % 100 for group in groups]
    bounds = [100 - _TEST_PERCENT - _VALIDATION_PERCENT, 100 - _TEST_PERCENT]
    return [_SPLITS[index] for index in np.digitize(percentiles, bounds)]


def write_splits(directory: Path, assign_splits: Callable[[Sequence[Row]], list[str]]) -> None:
    with (directory / "index.csv").open(encoding="utf-8", newline="") as file:
        rows = list(csv.DictReader(file))
    splits = assign_splits(rows)
    for name in sorted(set(splits)):
        with (directory / f"{name}.csv").open("w", encoding="utf-8", newline="") as file:
            writer = csv.DictWriter(file, list(rows[0]))
            writer.writeheader()
            writer.writerows(row for row, split in zip(rows, splits, strict=True) if split == name)
        typer.echo(f"{directory / name}.csv: {splits.count(name)} rows")


def main(wlasl_directory: Path, medasl_directory: Path) -> None:
    write_splits(wlasl_directory, split_by_signer)
    write_splits(medasl_directory, split_by_sentence)


if __name__ == "__main__":
    typer.run(main)
