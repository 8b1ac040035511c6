"""Labeled landmark clips, selected from an index."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from random import Random

from signavox.formats.options import ReadOptions
from signavox.formats.read import read_landmarks
from signavox.lexicon.glosses import get_citation_form
from signavox.lexicon.lexicon import Lexicon
from signavox.motion.rotations import FloatArray
from signavox_training.data.recordings import index
from signavox_training.lexicon_check.asl_citizen import get_base_name


@dataclass(frozen=True, eq=False)
class LandmarkClip:
    landmarks: FloatArray  # [T, 258]
    fps: float
    aspect: float
    label: str = ""  # a gloss in citation form, or a sentence
    signer: str | None = None

    def count_frames(self, seconds: float) -> int:
        return max(round(seconds * self.fps), 1)


def load_sign_clips(
    index_path: Path, lexicon: Lexicon, skip_variants: bool = False, max_clips: int | None = None
) -> list[LandmarkClip]:
    """Load the clips whose label, ignoring case, punctuation and a final number, is a gloss.

    `skip_variants` omits a clip if its label ends in a number, as `cool2` does, or if the lexicon
    has a numbered variant of its gloss, such as GO_2.
    """
    glosses = {get_base_name(gloss): gloss for gloss in map(get_citation_form, lexicon.entries)}
    variant_names = {get_base_name(gloss) for gloss in lexicon.entries if gloss[-1].isdigit()}
    rows = [row for row in _read_rows(index_path) if get_base_name(row.gloss) in glosses]
    if skip_variants:
        rows = [row for row in rows if not row.gloss[-1].isdigit()]
        rows = [row for row in rows if get_base_name(row.gloss) not in variant_names]
    return [
        _load_clip(index_path, row, glosses[get_base_name(row.gloss)])
        for row in sample_items(rows, max_clips)
    ]


def load_sentence_clips(index_path: Path, max_clips: int | None = None) -> list[LandmarkClip]:
    rows = sample_items(_read_rows(index_path), max_clips)
    return [_load_clip(index_path, row, row.gloss) for row in rows]


def sample_items[Item](items: Sequence[Item], max_count: int | None) -> list[Item]:
    """Return a seeded sample of at most `max_count` of `items`, in their original order."""
    indices = list(range(len(items)))
    Random(0).shuffle(indices)
    return [items[item_index] for item_index in sorted(indices[:max_count])]


def _read_rows(index_path: Path) -> list[index.IndexRow]:
    return [index.parse_row(table_row) for table_row in index.read_index(index_path)]


def _load_clip(index_path: Path, row: index.IndexRow, label: str) -> LandmarkClip:
    path = index.resolve_recording_path(index_path.parent, row.file)
    landmarks, fps, aspect = read_landmarks(path, ReadOptions(fps=row.fps, size=row.image_size))
    return LandmarkClip(landmarks, fps, aspect, label, row.signer)
