"""`recognizers.json`, which describes a bundle's streaming recognizers.

It is separate from the bundle's manifest, whose checksum identifies the conversation model: a
stored session stays valid when only a recognizer changes.
"""

from functools import lru_cache
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, PositiveFloat

from signavox.models.bundle import Provenance, read_manifest_file, verify_checksum
from signavox.models.recognizer.config import SignEncoderConfig

RECOGNIZERS_FILE = "recognizers.json"


class RecognizerMetadata(BaseModel, frozen=True, extra="forbid"):
    provenance: Provenance
    allows_commercial_use: bool
    config: SignEncoderConfig  # of the streaming encoder
    segment_config: SignEncoderConfig
    # Divides the logits. It is fitted to validation recordings.
    temperature: PositiveFloat = 1.0
    sha256: dict[str, str] = {}  # by file name
    labels: list[str]  # by row of the prototypes file

    @property
    def file_names(self) -> tuple[str, str, str]:
        """The two encoders' graphs, which hold the weights, and the prototypes."""
        stem = "recognizer-commercial" if self.allows_commercial_use else "recognizer"
        return f"{stem}.onnx", f"{stem}-segments.onnx", f"{stem}-prototypes.npz"

    def verify_files(self, directory: Path) -> list[Path]:
        """Return the paths of `file_names` in `directory`, after checking their SHA-256."""
        return [verify_checksum(directory / n, self.sha256.get(n)) for n in self.file_names]


class RecognizerManifest(BaseModel, frozen=True, extra="forbid"):
    format_version: Literal[1] = 1
    recognizers: list[RecognizerMetadata]  # in order of preference


def list_recognizers(directory: Path) -> list[RecognizerMetadata]:
    """Return the recognizers of the bundle in `directory`. It may have none."""
    if not (path := directory / RECOGNIZERS_FILE).exists():
        return []
    status = path.stat()
    return list(
        _load_manifest(path, (status.st_ino, status.st_size, status.st_mtime_ns)).recognizers
    )


@lru_cache(maxsize=2)
def _load_manifest(path: Path, _file_version: tuple[int, ...]) -> RecognizerManifest:
    return read_manifest_file(path, RecognizerManifest, (1,))
