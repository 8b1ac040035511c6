"""On-disk cache of processed clips, for resuming an import and merging shards."""

import hashlib
import os
import zipfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import orjson

from signavox.atomic_write import write_atomically
from signavox.errors import SignavoxError
from signavox.formats.options import DurationLimitError
from signavox.motion.frame import Frames
from signavox.motion.mirror import mirror_frames
from signavox.motion.skeleton import Side
from signavox_training.data.recordings.extraction import (
    ExtractionConfig,
    StrokeAnalysis,
    extract_stroke,
)
from signavox_training.data.recordings.index import IndexRow, resolve_recording_path
from signavox_training.data.recordings.trimming import normalize_stance

CACHE_DIRECTORY_NAME = "work"
# Increment whenever the same file and options would produce a different result.
CACHE_VERSION = 4


@dataclass(frozen=True)
class AcceptedClip:
    """A clip that passed quality control, with its frames cached at `path`."""

    path: Path
    analysis: StrokeAnalysis
    is_cache_hit: bool
    dominant_side: Side = Side.RIGHT

    @property
    def is_mirrored(self) -> bool:
        return self.dominant_side is Side.LEFT

    def load_frames(self) -> Frames:
        """Return the untrimmed clip, mirrored to right-handed."""
        with np.load(self.path) as archive:
            frames: Frames = archive["frames"].astype(np.float32)
        return mirror_frames(frames) if self.is_mirrored else frames

    def load_stroke(self) -> Frames:
        stroke = self.load_frames()[self.analysis.start : self.analysis.end]
        return normalize_stance(stroke, self.analysis.is_idle[self.dominant_side.opposite])


@dataclass(frozen=True)
class RejectedClip:
    reason: str
    message: str


type ClipOutcome = AcceptedClip | RejectedClip


def process_clip(
    index_directory: Path,
    output_directory: Path,
    config: ExtractionConfig,
    clip: tuple[IndexRow, str],
) -> ClipOutcome:
    """Process a (row, gloss) pair unless it is cached. File errors return a `RejectedClip`."""
    row, gloss = clip
    try:
        path = resolve_recording_path(index_directory, row.file)
        cache_key = _compute_cache_key(path, row, gloss, config)
        cache_path = output_directory / CACHE_DIRECTORY_NAME / f"{cache_key}.npz"
        if (analysis := _load_analysis(cache_path)) and analysis.is_final:
            return AcceptedClip(cache_path, analysis, is_cache_hit=True)
        frames, analysis = extract_stroke(path, row, gloss, config)
    except SignavoxError as error:
        reason = "too_long" if isinstance(error, DurationLimitError) else error.code
        directory_prefix = f"{index_directory.resolve()}{os.sep}"
        return RejectedClip(reason, error.message.replace(directory_prefix, ""))
    except Exception as error:
        # Decoders raise arbitrary exception types, and one file must not abort the import.
        return RejectedClip("unreadable_file", f"{type(error).__name__}: {error}"[:300])
    with write_atomically(cache_path) as temporary_path, temporary_path.open("wb") as file:
        np.savez(file, frames=frames.astype(np.float16), analysis=np.array(orjson.dumps(analysis)))
    return AcceptedClip(cache_path, analysis, is_cache_hit=False)


def _compute_cache_key(path: Path, row: IndexRow, gloss: str, config: ExtractionConfig) -> str:
    """Hash the file's content, so that the key is portable and a re-recording invalidates it."""
    digest = hashlib.sha256()
    for member in sorted(path.glob("*.npz")) if path.is_dir() else [path]:
        # Reject a symlink that points outside a directory of fits.
        with resolve_recording_path(member.parent, member.name).open("rb") as file:
            digest.update(hashlib.file_digest(file, "sha256").digest())
    row_options = row.model_dump(
        exclude={"file", "gloss", "english", "signer", "source", "licence"}
    )
    inputs = [CACHE_VERSION, path.suffix, row_options, gloss, config]
    digest.update(orjson.dumps(inputs, default=str))
    return digest.hexdigest()[:32]


def _load_analysis(cache_path: Path) -> StrokeAnalysis | None:
    try:
        with cache_path.open("rb") as file, np.load(file) as archive:
            return StrokeAnalysis(**orjson.loads(archive["analysis"].item()))
    except OSError, ValueError, KeyError, EOFError, zipfile.BadZipFile:
        return None
