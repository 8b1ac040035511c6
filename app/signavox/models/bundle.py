"""The bundle format: a directory of weights and graphs, with a manifest that describes them."""

import hashlib
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal

import orjson
from pydantic import BaseModel, Field, PositiveFloat, StringConstraints, ValidationError

from signavox.errors import SignavoxError, format_validation_error
from signavox.models.braid.config import BraidConfig
from signavox.models.sequence import ContextWindow
from signavox.models.signavox.config import RecognizerConfig
from signavox.models.signavox.gloss_sequence import PlannerVocabulary
from signavox.motion.skeleton import JOINT_COUNT

# Each version is a superset of the one before: 2 adds `planning`, and 3 adds `dialogue`.
FORMAT_VERSIONS = (1, 2, 3)
MANIFEST_FILE = "manifest.json"
PREFILL_GRAPH_FILE = "signavox-advance.onnx"
SAMPLE_GRAPH_FILE = "signavox-sample.onnx"
WEIGHTS_FILE = "signavox.safetensors"
PLAN_GRAPH_FILE = "signavox-plan.onnx"
# A model with `dialogue` has its script, its prompts and, optionally, heads trained on BRAID.
SCRIPT_FILE = "signavox-script.json"
PROMPT_INDEX_FILE = "signavox-prompts.npz"
BRAID_SAMPLE_GRAPH_FILE = "signavox-sample-braid.onnx"
BRAID_HEADS_FILE = "signavox-braid-heads.safetensors"
# A format 2 model with `planning` has these files instead of `PREFILL_GRAPH_FILE`.
PROTOTYPES_FILE = "signavox-prototypes.npz"
RECOGNIZER_GRAPH_FILE = "reader.onnx"
RECOGNIZER_WEIGHTS_FILE = "reader.safetensors"
TEMPLATES_FILE = "reader-templates.npz"

type BraidNetworkName = Literal["pair", "sentence", "denoiser"]
BRAID_GRAPH_FILES: dict[BraidNetworkName, str] = {
    "pair": "braid-pair-durations.onnx",
    "sentence": "braid-sentence-durations.onnx",
    "denoiser": "braid-denoiser.onnx",
}
BRAID_WEIGHTS_FILE = "braid.safetensors"


class FrameConvention(BaseModel, frozen=True, extra="forbid"):
    """The only supported frame layout. A bundle with other values fails validation."""

    size: Literal[206] = 206
    fps: Literal[25] = 25
    block_frames: Literal[8] = 8
    rotations: Literal["smplx-axis-angle"] = "smplx-axis-angle"
    hands: Literal["flat"] = "flat"


class Provenance(BaseModel, frozen=True, extra="forbid"):
    command: str
    data: str
    licence: str


class NormalizationStats(BaseModel, frozen=True, extra="forbid"):
    """Applied inside the graphs, whose inputs and outputs are unnormalized frames."""

    mean: list[float]
    scale: list[float]


class PlannerMetadata(BaseModel, frozen=True, extra="forbid"):
    vocabulary: PlannerVocabulary
    # Below this sequence probability, the response is the fallback `vocabulary.otherwise`.
    least_probability: float
    reader: RecognizerConfig
    reader_provenance: Provenance


class DialogueMetadata(BaseModel, frozen=True, extra="forbid"):
    words: list[str]  # the decoder's input vocabulary, after the special words
    # A part of a turn whose best exchange is less probable than this is not understood.
    min_probability: float
    braid_heads_provenance: Provenance | None = None


class ConversationModelMetadata(BaseModel, frozen=True, extra="forbid"):
    provenance: Provenance
    precision: Literal["float32", "int8"]
    window: ContextWindow
    dimensions: dict[str, Any]
    # The autoregressive model's sentence-end and turn-end logits, also applied inside the graphs.
    boundary_thresholds: tuple[float, float] | None = None
    planning: PlannerMetadata | None = None
    dialogue: DialogueMetadata | None = None
    # Example English prompts from the training data.
    suggestions: list[str]
    # Response labels and recognition labels by index. The blank label is "".
    glosses: list[str]
    readings: list[str]
    normalisation: NormalizationStats


class BraidMetadata(BaseModel, frozen=True, extra="forbid"):
    provenance: Provenance
    config: BraidConfig
    # Maximum speed of each joint in the training data, in radians per frame.
    joint_speeds: list[PositiveFloat] = Field(min_length=JOINT_COUNT, max_length=JOINT_COUNT)


class BundleManifest(BaseModel, frozen=True, extra="forbid"):
    format_version: Literal[1, 2, 3] = 3
    name: str
    frame: FrameConvention = FrameConvention()
    sha256: dict[Annotated[str, StringConstraints(pattern=r"^\w[\w.-]*$")], str]  # by file name
    signavox: ConversationModelMetadata
    braid: BraidMetadata | None = None


def compute_checksum(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


@dataclass(frozen=True)
class Bundle:
    directory: Path
    manifest: BundleManifest

    @classmethod
    def from_directory(cls, directory: Path) -> Bundle:
        path = directory / MANIFEST_FILE
        return cls(directory, read_manifest_file(path, BundleManifest, FORMAT_VERSIONS))

    def verify_file(self, file_name: str) -> Path:
        """Return the path of `file_name` after checking its SHA-256 against the manifest."""
        return verify_checksum(self.directory / file_name, self.manifest.sha256.get(file_name))


def read_manifest_file[ManifestT: BaseModel](
    path: Path, manifest_type: type[ManifestT], format_versions: tuple[int, ...]
) -> ManifestT:
    try:
        fields = orjson.loads(path.read_bytes())
        version = fields.get("format_version") if isinstance(fields, dict) else None
        if version not in format_versions:
            reason = f"has format version {version}, expected 1 to {format_versions[-1]}"
            raise _make_bundle_error(path, reason)
        return manifest_type.model_validate(fields)
    except OSError as error:
        raise _make_bundle_error(path, f"cannot be read: {error.strerror}") from error
    except orjson.JSONDecodeError as error:
        raise _make_bundle_error(path, f"is not JSON: {error}") from error
    except ValidationError as error:
        reason = f"is invalid at {format_validation_error(error.errors())}"
        raise _make_bundle_error(path, reason) from error


def verify_checksum(path: Path, expected_sha256: str | None) -> Path:
    if not path.is_file():
        raise _make_bundle_error(path, "is missing")
    if compute_checksum(path) != expected_sha256:
        raise _make_bundle_error(path, "does not match the manifest's checksum")
    return path


def _make_bundle_error(path: Path, reason: str) -> SignavoxError:
    return SignavoxError("invalid_bundle", f"Bundle file {path} {reason}.")
