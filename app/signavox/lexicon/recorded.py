"""Storage and loading of recorded signs: a manifest, a take index and memory-mapped frames."""

import mmap
import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal

import numpy as np
import orjson
from pydantic import BaseModel, ValidationError

from signavox.errors import SignavoxError, format_validation_error
from signavox.lexicon.sign import LexiconEntry, Sign
from signavox.lexicon.timeline import STATIC_SIGN_FRAMES
from signavox.motion.arm_ik import solve_arm_ik
from signavox.motion.clip import SignSource
from signavox.motion.frame import FRAME_SIZE, Frames, unwrap_frames, validate_frames
from signavox.motion.kinematics import compute_forward_kinematics
from signavox.motion.rotations import FloatArray
from signavox.motion.skeleton import Side

_FORMAT_VERSION = 1
_MANIFEST_FILE = "recorded.json"
_TAKES_FILE = "takes.bin"
_FRAMES_FILE = "frames.bin"
# float16 displaces a fingertip by at most about a millimeter.
_FRAME_DTYPE = np.dtype(("<f2", FRAME_SIZE))
_TAKE_DTYPE = np.dtype([("start", "<u8"), ("length", "<u4"), ("source", "<u4"), ("dominant", "?")])

# The origin of a sign's English: stated in the index, inferred from the gloss, or omitted
# because the gloss is polysemous.
EnglishProvenance = Literal["stated", "guessed", "ambiguous"]


@dataclass(frozen=True)
class RecordingSource:
    name: str
    licence: str


@dataclass(frozen=True, eq=False)
class SignTake:
    """The stroke of one recording: right-handed, at 25 fps."""

    frames: Frames
    source: RecordingSource
    dominant: bool = True


@dataclass(frozen=True)
class StoredSign:
    gloss: str
    english: tuple[str, ...]
    english_provenance: EnglishProvenance
    takes: Sequence[SignTake]  # the most representative first


class _Manifest(BaseModel):
    sources: list[RecordingSource]
    # Each sign's gloss, English, provenance and take count. Arrays parse faster than objects.
    signs: list[tuple[str, tuple[str, ...], EnglishProvenance, int]]


def has_recordings(directory: Path) -> bool:
    return (directory / _MANIFEST_FILE).is_file()


def read_store_index(directory: Path) -> bytes:
    """Return the files that identify a store's signs and takes, without reading its frames."""
    return b"".join((directory / name).read_bytes() for name in (_MANIFEST_FILE, _TAKES_FILE))


class RecordedSignStore:
    """Read-only store. `sign_index` indexes `signs`, and frames are loaded lazily."""

    def __init__(self, directory: Path) -> None:
        self.directory = directory
        try:
            document = orjson.loads((directory / _MANIFEST_FILE).read_bytes())
            if not isinstance(document, dict) or document.get("format") != _FORMAT_VERSION:
                raise self._make_error(f"{_MANIFEST_FILE} is not of format {_FORMAT_VERSION}")
            manifest = _Manifest.model_validate(document)
            self._takes = np.fromfile(directory / _TAKES_FILE, _TAKE_DTYPE)
            with (directory / _FRAMES_FILE).open("rb") as file:
                self._mmap = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
            self._frames = np.frombuffer(self._mmap, _FRAME_DTYPE)
        except ValidationError as error:
            details = format_validation_error(error.errors())
            raise self._make_error(f"{_MANIFEST_FILE}: {details}") from error
        except (OSError, ValueError) as error:
            raise self._make_error(f"a file is missing or truncated ({error})") from error
        self.signs, self._sources = manifest.signs, manifest.sources
        self._take_offsets = np.cumsum([0, *(sign[-1] for sign in self.signs)])
        if not self._is_consistent():
            raise self._make_error(
                f"{_MANIFEST_FILE}, {_TAKES_FILE} and {_FRAMES_FILE} do not match"
            )

    def get_source(self, sign_index: int) -> RecordingSource:
        """Return the source of the sign's first take."""
        return self._sources[int(self._takes["source"][self._take_offsets[sign_index]])]

    def read_take(self, sign_index: int, take_index: int = 0) -> SignTake:
        take = self._takes[self._take_offsets[sign_index] + take_index]
        start, length, source, dominant = take.item()
        frames = np.array(self._frames[start : start + length], np.float32)
        if hasattr(mmap, "MADV_DONTNEED"):
            # Readahead maps more pages than were read, and they would count toward the RSS.
            self._mmap.madvise(mmap.MADV_DONTNEED)
        try:
            validate_frames(frames)
        except SignavoxError as error:
            raise self._make_error(f"{self.signs[sign_index][0]} is corrupt ({error})") from error
        return SignTake(frames, self._sources[source], dominant)

    def _is_consistent(self) -> bool:
        takes = self._takes
        return bool(
            0 < len(takes) == self._take_offsets[-1]
            and np.diff(self._take_offsets).min() > 0
            and takes["length"].min() > 0
            and (takes["start"] + takes["length"]).max() == len(self._frames)
            and takes["source"].max() < len(self._sources)
        )

    def _make_error(self, cause: str) -> SignavoxError:
        message = f"{self.directory}: {cause}. Import the recordings again."
        return SignavoxError("invalid_lexicon", message)


def write_store(directory: Path, signs: Iterable[StoredSign]) -> None:
    """Stream `signs` to `directory`. A process with the previous store open is unaffected."""
    directory.mkdir(parents=True, exist_ok=True)
    file_names = (_FRAMES_FILE, _TAKES_FILE, _MANIFEST_FILE)
    temporary_paths = {name: directory / f".{name}.part" for name in file_names}
    sources: dict[RecordingSource, int] = {}
    rows, takes, start = [], [], 0
    with temporary_paths[_FRAMES_FILE].open("wb") as file:
        for sign in signs:
            rows.append((sign.gloss, sign.english, sign.english_provenance, len(sign.takes)))
            for take in sign.takes:
                file.write(take.frames.astype(_FRAME_DTYPE.base).tobytes())
                source = sources.setdefault(take.source, len(sources))
                takes.append((start, len(take.frames), source, take.dominant))
                start += len(take.frames)
        file.flush()
        os.fsync(file.fileno())
    np.array(takes, _TAKE_DTYPE).tofile(temporary_paths[_TAKES_FILE])
    manifest = {"format": _FORMAT_VERSION, "sources": list(sources), "signs": rows}
    temporary_paths[_MANIFEST_FILE].write_bytes(orjson.dumps(manifest))
    # The manifest is removed first and replaced last, so a crash cannot pair it with other frames.
    (directory / _MANIFEST_FILE).unlink(missing_ok=True)
    for name, temporary_path in temporary_paths.items():
        temporary_path.replace(directory / name)


_WRIST = Side.RIGHT.get_joint_index("wrist")


class RecordedSign(Sign):
    """A sign with recorded citation-form timing. Its key frames are only uniform samples."""


@dataclass(frozen=True, kw_only=True)
class RecordedEntry(LexiconEntry):
    """The sign at `sign_index` in `store`. `written` is the sign it overrides, or has no keys."""

    store: RecordedSignStore = field(repr=False)
    sign_index: int
    status: Literal["recorded"] = "recorded"  # type: ignore[assignment]  # invalid in notation

    @property
    def source(self) -> RecordingSource:
        return self.store.get_source(self.sign_index)

    def load_sign(self, source: SignSource) -> Sign:
        """Load the first take. A static letter, stored as one frame, is repeated."""
        # Recordings have no ARKit blendshape weights, so the written sign's are used.
        frames, face = self.store.read_take(self.sign_index).frames, super().written.face
        if len(frames) == 1:
            frames = frames.repeat(STATIC_SIGN_FRAMES, axis=0)
            return Sign(self.gloss, frames, source, face, (STATIC_SIGN_FRAMES // 2,))
        keys = sorted({0, len(frames) // 2, len(frames) - 1})
        return RecordedSign(self.gloss, frames, source, face, tuple(keys))


def compute_initial_wrist_position(sign: Sign) -> FloatArray:
    """Return the right wrist position in the first frame of `sign`."""
    return compute_forward_kinematics(sign.frames[0]).positions[_WRIST, :]


def relocate_sign(sign: Sign, wrist_position: FloatArray) -> Sign:
    """Translate the right wrist path to start at `wrist_position`, preserving its orientation."""
    pose, frames = compute_forward_kinematics(sign.frames), np.array(sign.frames)
    target = pose.positions[:, _WRIST] - pose.positions[0, _WRIST] + wrist_position
    solve_arm_ik(Side.RIGHT, target, pose.orientations[:, _WRIST]).write_to_frames(frames)
    return replace(sign, frames=unwrap_frames(frames))
