"""Loads the recordings of a CSV index of continuous signing, with any gloss annotations."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property
from pathlib import Path
from typing import Literal

import numpy as np
from pydantic import BaseModel, NonNegativeFloat, PositiveFloat, PositiveInt, ValidationError

from signavox.atomic_write import write_atomically
from signavox.csv_table import TableSchema
from signavox.errors import SignavoxError, format_validation_error
from signavox.formats.options import ReadOptions
from signavox.formats.read import ArrayLayout, HandConvention, read_landmarks, read_motion
from signavox.gloss.memory.readers import TimedGloss, read_timed_glosses
from signavox.lexicon.lexicon import Lexicon
from signavox.models.bundle import compute_checksum
from signavox.models.recognizer.keypoints import Keypoints, extract_keypoints, project_keypoints
from signavox.motion.frame import Frames
from signavox.motion.interpolation import resample_frames
from signavox.recognition.recognizer import SignRecognizer, select_recognizer
from signavox_starter import BUNDLE_DIR, LEXICON_DIR
from signavox_training.tasks.braid.alignment import GlossAligner

# "all" is every row whose signer is not held out: "train" and "validation" together.
type Split = Literal["all", "train", "validation", "test"]

_ERROR_CODE = "invalid_index"
# Every n-th recording of the signers that are not held out is in the validation split.
_VALIDATION_INTERVAL = 8


class _IndexRow(BaseModel):
    file: Path
    signer: str = ""
    fps: PositiveFloat | None = None
    width: PositiveInt | None = None
    height: PositiveInt | None = None
    layout: ArrayLayout | None = None
    hands: HandConvention | None = None
    gloss: str | None = None
    annotations: Path | None = None
    utterance: PositiveInt = 1
    start: NonNegativeFloat = 0

    @property
    def image_size(self) -> tuple[int, int] | None:
        return (self.width, self.height) if self.width and self.height else None


@dataclass(frozen=True)
class ContinuousRecording:
    name: str
    frames: Frames
    glosses: list[TimedGloss] | None  # in seconds from the first frame
    is_force_aligned: bool = False
    speed: float = 1  # the playback speed of `frames` and `glosses` in examples


def load_continuous_recordings(
    index_paths: Sequence[Path],
    held_out_signers: Sequence[str],
    split: Split,
    fit_cache_directory: Path | None,
    *,
    signs_per_second: float | None = None,
    required: bool = True,
) -> list[ContinuousRecording]:
    """Load one `split` of each index. If `required`, the result must not be empty.

    A row with a `gloss` and no `annotations` is force-aligned by the starter's recognizer.
    `signs_per_second` sets the mean tempo of each index's force-aligned recordings.
    """
    indexes = {path: _read_index(path) for path in index_paths}
    names = ", ".join(map(str, index_paths))
    signers = {row.signer for rows in indexes.values() for row in rows.values()}
    if unknown := set(held_out_signers) - signers:
        raise SignavoxError(_ERROR_CODE, f"{names} has no signer {min(unknown)!r} to hold out.")
    reader, recordings = _RowReader(fit_cache_directory), []
    for path, rows in indexes.items():
        selected_rows = _select_split(rows, held_out_signers, split)
        loaded = [reader.read_recording(path, *item) for item in selected_rows.items()]
        if signs_per_second:
            loaded = _set_aligned_tempo(loaded, signs_per_second)
        recordings += loaded
    if required and not recordings:
        raise SignavoxError(_ERROR_CODE, f"{names} has no recording in its {split} split.")
    return recordings


def _select_split(
    rows: dict[int, _IndexRow], held_out_signers: Sequence[str], split: Split
) -> dict[int, _IndexRow]:
    included = [line for line, row in rows.items() if row.signer not in held_out_signers]
    line_numbers = {
        "all": included,
        "train": [line for count, line in enumerate(included, 1) if count % _VALIDATION_INTERVAL],
        "validation": included[_VALIDATION_INTERVAL - 1 :: _VALIDATION_INTERVAL],
        "test": [line for line, row in rows.items() if row.signer in held_out_signers],
    }[split]
    return {line_number: rows[line_number] for line_number in line_numbers}


class _RowReader:
    def __init__(self, fit_cache_directory: Path | None) -> None:
        self._fit_cache_directory = fit_cache_directory
        self._read_annotations = cache(read_timed_glosses)

    @cached_property
    def _aligner(self) -> GlossAligner:
        lexicon = Lexicon.from_directories([LEXICON_DIR])
        recognizer = SignRecognizer(*select_recognizer(BUNDLE_DIR, commercial_use=False), lexicon)
        return GlossAligner(recognizer, lexicon)

    def read_recording(
        self, index_path: Path, line_number: int, row: _IndexRow
    ) -> ContinuousRecording:
        path, name = index_path.parent / row.file, row.file.stem
        try:
            frames = _load_frames(path, row, self._fit_cache_directory)
            if row.annotations:
                utterances = self._read_annotations(index_path.parent / row.annotations)
                glosses = _select_glosses(utterances, row)
                return ContinuousRecording(f"{name}-{row.utterance}", frames, glosses)
            if not row.gloss:
                return ContinuousRecording(name, frames, None)
            keypoints = _read_keypoints(path, row) if row.image_size else project_keypoints(frames)
            glosses = self._aligner.align_sentence(row.gloss, keypoints, frames)
            return ContinuousRecording(name, frames, glosses, is_force_aligned=True)
        except (SignavoxError, OSError) as error:
            raise SignavoxError(_ERROR_CODE, f"{index_path}, line {line_number}: {error}") from None


def _set_aligned_tempo(
    recordings: list[ContinuousRecording], signs_per_second: float
) -> list[ContinuousRecording]:
    """Give the force-aligned `recordings` one `speed`, which preserves their relative tempos."""
    sentences = [r.glosses for r in recordings if r.is_force_aligned and r.glosses]
    if not sentences:
        return recordings
    seconds = sum(glosses[-1].end - glosses[0].start for glosses in sentences)
    speed = signs_per_second * seconds / sum(map(len, sentences))
    return [replace(r, speed=speed) if r.is_force_aligned else r for r in recordings]


def _read_keypoints(path: Path, row: _IndexRow) -> Keypoints:
    return extract_keypoints(*read_landmarks(path, ReadOptions(fps=row.fps, size=row.image_size)))


def _read_index(path: Path) -> dict[int, _IndexRow]:
    """Return the validated rows by line number."""
    rows = {}
    for row in TableSchema(_ERROR_CODE, ["file"], list(_IndexRow.model_fields)[1:]).read_rows(path):
        try:
            rows[row.line_number] = _IndexRow.model_validate(row.cells)
        except ValidationError as error:
            reason = format_validation_error(error.errors())
            raise SignavoxError(_ERROR_CODE, f"{path}, line {row.line_number}: {reason}") from None
    return rows


def _select_glosses(utterances: list[list[TimedGloss]], row: _IndexRow) -> list[TimedGloss]:
    if row.utterance > len(utterances):
        reason = (
            f"{row.annotations} has {len(utterances)} utterances, but utterance={row.utterance}."
        )
        raise SignavoxError(_ERROR_CODE, reason)
    glosses = utterances[row.utterance - 1]
    return [TimedGloss(gloss, start + row.start, end + row.start) for gloss, start, end in glosses]


def _load_frames(path: Path, row: _IndexRow, cache_directory: Path | None) -> Frames:
    """Read `path` at 25 fps. Landmark files, whose rows have an image size, use the fit cache."""
    size, cache_path = row.image_size, None
    if size and cache_directory:
        cache_path = cache_directory / f"{compute_checksum(path)}-{row.fps}-{size[0]}x{size[1]}.npy"
        if cache_path.exists():
            return np.asarray(np.load(cache_path), np.float32)
    clip = read_motion(path, layout=row.layout, fps=row.fps, hands=row.hands, size=size)
    frames = resample_frames(clip.frames, clip.fps)
    if cache_path:
        cache_path.parent.mkdir(parents=True, exist_ok=True)
        with write_atomically(cache_path) as temporary_path, temporary_path.open("wb") as file:
            np.save(file, frames)
    return frames
