"""ASL Citizen landmark clips as tracks, preprocessed once into the user's cache directory."""

import csv
import hashlib
import os
import re
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from signavox.atomic_write import write_atomically
from signavox.errors import SignavoxError
from signavox.lexicon.glosses import get_citation_form
from signavox.lexicon.sign import NO_RECORDING, LexiconEntry
from signavox.motion.landmarks import layout
from signavox.motion.rotations import FloatArray
from signavox_training.data.recordings import trimming
from signavox_training.lexicon_check import comparison, landmark_track
from signavox_training.lexicon_check.landmark_track import TIME_STEP_COUNT, LandmarkTrack

# In meters, as a pose estimator measures the avatar. Heights are of shoulders, mouth and eyes.
_SHOULDER_WIDTH, REFERENCE_HEIGHTS = 0.34, np.array([0.08, 0.244, 0.311])
_MIN_DETECTED_FRACTION = 0.5  # of the stroke's frames, for the dominant hand
_INDEX_COLUMNS = ("file", "gloss", "fps", "width", "height")
_CACHED_ARRAYS = ("points", "raised", "detected_fractions", "features")
_TRACK_SHAPE = (TIME_STEP_COUNT, 2)
_EMPTY_TRACK = LandmarkTrack(np.zeros((*_TRACK_SHAPE, 21, 3)), np.zeros(_TRACK_SHAPE, bool))


def normalize_sign_name(name: str) -> str:
    """Map THANK-YOU, thank_you and thankyou to the same key."""
    return re.sub("[^a-z0-9]", "", name.lower())


def get_base_name(name: str) -> str:
    return normalize_sign_name(name).rstrip("0123456789")


@dataclass(frozen=True)
class ReferenceRecording:
    index: int
    name: str
    track: LandmarkTrack
    is_usable: bool


class AslCitizenDataset:
    def __init__(self, directory: Path) -> None:
        rows = _read_index(directory / "index.csv")
        self.names = [row["gloss"] for row in rows]
        self._indices = {normalize_sign_name(name): index for index, name in enumerate(self.names)}
        self._variants: dict[str, list[str]] = {}
        for name in self.names:
            self._variants.setdefault(get_base_name(name), []).append(name)
        arrays = _load_cached_arrays(directory, rows)
        self._points, self._raised, self._detected_fractions, features = arrays
        self.gallery = comparison.TrackGallery(np.asarray(features))

    def __getitem__(self, name: str) -> ReferenceRecording:
        index = self._indices.get(normalize_sign_name(name))
        if index is None:
            variants = ", ".join(self._variants.get(get_base_name(name), []))
            hint = f" Available variants: {variants}." if variants else ""
            raise SignavoxError("unknown_recording", f"No recording is named {name!r}.{hint}")
        points, raised = self._points[index], self._raised[index]
        track = LandmarkTrack(np.array(points, float), np.array(raised))
        is_usable = bool(self._detected_fractions[index] >= _MIN_DETECTED_FRACTION)
        return ReferenceRecording(index, self.names[index], track, is_usable)

    def find_by_name(self, name: str) -> list[ReferenceRecording]:
        """Return every variant of `name`, or only that variant if `name` ends in a digit."""
        return [self[variant] for variant in self._variants.get(normalize_sign_name(name), [name])]

    def find_by_entry(self, entry: LexiconEntry) -> list[ReferenceRecording]:
        if entry.recording:
            return [] if entry.recording == NO_RECORDING else [self[entry.recording]]
        variants = self._variants.get(normalize_sign_name(get_citation_form(entry.gloss)), [])
        return [self[name] for name in variants]


def _build_track(
    landmarks: FloatArray, fps: float, height_ratio: float
) -> tuple[LandmarkTrack, float] | None:
    """Align `landmarks` [T, 258] to the avatar by the shoulders, mouth and eyes, and trim them."""
    axis_scales = np.array([1, -height_ratio, -1])
    pose, hands = (points[..., :3] * axis_scales for points in layout.split_landmarks(landmarks))
    detected = hands.any(axis=(2, 3))
    is_signing = detected.any(axis=1) & pose.any(axis=(1, 2))
    if not is_signing.any():
        return None
    anchors = np.median(pose[is_signing], axis=0)[[layout.SHOULDERS, layout.MOUTH, layout.EYES], :2]
    scale = _SHOULDER_WIDTH / np.linalg.norm(anchors[0, 0] - anchors[0, 1])
    anchor_x, anchor_y = scale * anchors.mean(axis=1).T
    hands *= scale
    # Translate each hand rigidly, by the offset at its highest point, which contacts the face.
    top_y = hands[..., 1].max(axis=-1, keepdims=True)
    hands[..., 0] -= np.interp(top_y, anchor_y, anchor_x)
    hands[..., 1] -= np.interp(top_y, anchor_y, anchor_y - REFERENCE_HEIGHTS)
    return landmark_track.extract_stroke_track(hands, detected, fps)


def _read_index(path: Path) -> list[dict[str, str]]:
    try:
        with path.open(encoding="utf-8-sig", newline="") as file:
            rows = [row for row in csv.DictReader(file) if any(row.values())]
    except (OSError, UnicodeDecodeError) as error:
        raise SignavoxError("invalid_recordings", f"Cannot read {path}: {error}") from error
    if not rows or not all(row.get(column) for row in rows for column in _INDEX_COLUMNS):
        message = f"{path} must have rows that set {', '.join(_INDEX_COLUMNS)}."
        raise SignavoxError("invalid_recordings", message)
    return rows


def _read_track(path: Path, row: dict[str, str]) -> tuple[LandmarkTrack, float]:
    try:
        landmarks = np.nan_to_num(np.load(path).astype(float))
        if landmarks.shape[1:] != (258,):
            raise ValueError(f"expected shape [frames, 258], got {landmarks.shape}")
        height_ratio = float(row["height"]) / float(row["width"])
        return _build_track(landmarks, float(row["fps"]), height_ratio) or (_EMPTY_TRACK, 0.0)
    except (OSError, ValueError, EOFError, ZeroDivisionError) as error:
        raise SignavoxError("invalid_recordings", f"Cannot read {path}: {error}") from error


def _load_cached_arrays(directory: Path, rows: list[dict[str, str]]) -> list[np.ndarray]:
    """Memory-map `_CACHED_ARRAYS`. The cache key covers the clips and the preprocessing code."""
    clip_paths = [directory / row["file"] for row in rows]
    try:
        signatures = [(stat.st_size, stat.st_mtime_ns) for stat in map(Path.stat, clip_paths)]
    except OSError as error:
        raise SignavoxError("invalid_recordings", f"A clip is missing: {error}") from error
    digest = hashlib.sha256(repr((rows, signatures)).encode())
    for source in (__file__, landmark_track.__file__, comparison.__file__, trimming.__file__):
        digest.update(Path(source).read_bytes())
    cache_home = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    cache_directory = cache_home / "signavox" / f"recordings-{digest.hexdigest()[:16]}"
    paths = [cache_directory / f"{name}.npy" for name in _CACHED_ARRAYS]
    if not all(path.exists() for path in paths):
        tracks, fractions = zip(*map(_read_track, clip_paths, rows, strict=True), strict=True)
        arrays = (
            np.array([track.points for track in tracks], np.float16),
            np.array([track.raised for track in tracks]),
            np.array(fractions),
            np.ascontiguousarray(comparison.stack_track_features(tracks)),
        )
        cache_directory.mkdir(parents=True, exist_ok=True)
        for path, array in zip(paths, arrays, strict=True):
            # Another process may be reading the cache.
            with write_atomically(path) as temporary_path, temporary_path.open("wb") as file:
                np.save(file, array)
    return [np.load(path, mmap_mode="r") for path in paths]
