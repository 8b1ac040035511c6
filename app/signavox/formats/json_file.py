"""JSON motion: the REST response format, and SignaVox-W annotations (the paper's appendix D.5)."""

import io
import json
from pathlib import Path
from typing import Any

import numpy as np
import orjson
from pydantic import BaseModel, StrictFloat

from signavox.errors import LimitError
from signavox.formats.metadata import ClipMetadata, build_metadata
from signavox.formats.options import BudgetExceededError, ReadOptions
from signavox.formats.recording import (
    InvalidFileError,
    MotionConvention,
    MotionRecording,
    RawMotion,
    check_blendshape_name,
    parse_float_array,
)
from signavox.motion.clip import Clip, SignSpan
from signavox.motion.frame import BODY, EXPRESSION, FPS, FRAME_SIZE, JAW, LEFT_HAND, RIGHT_HAND

PAPER_PART_COLUMNS = {
    "body": np.r_[BODY],
    "facial_expression": np.r_[EXPRESSION, JAW],
    "rhands": np.r_[RIGHT_HAND],
    "lhands": np.r_[LEFT_HAND],
}
# An empty list takes 2 bytes as JSON, and 30 times that in memory.
_MAX_CONTAINERS = 1_000_000
# Whitespace, and the other bytes of UTF-16, UTF-32 and byte order marks.
_PADDING_BYTES = b" \t\r\n\0\xef\xbb\xbf\xfe\xff"
_EDGE_BYTES = 4096


class _Segment(BaseModel):
    fps: StrictFloat | None = None


class _PaperMetadata(ClipMetadata):
    gloss: str | None = None
    segment: _Segment | None = None
    core_span: tuple[int, int] | None = None  # frame indices, both inclusive


def build_json_document(clip: Clip) -> dict[str, Any]:
    """Return `clip` with contiguous arrays, as `orjson.OPT_SERIALIZE_NUMPY` requires."""
    face = {name: np.ascontiguousarray(weights, np.float32) for name, weights in clip.face.items()}
    frames = np.ascontiguousarray(clip.frames, np.float32)
    return build_metadata(clip) | {"frames": frames, "face": face}


def encode_json(clip: Clip) -> bytes:
    return orjson.dumps(build_json_document(clip), option=orjson.OPT_SERIALIZE_NUMPY)


def parse_json(data: bytes) -> Any:
    if data.count(b"[") + data.count(b"{") > _MAX_CONTAINERS:
        raise LimitError(f"The JSON has more lists and objects than the limit, {_MAX_CONTAINERS}.")
    # Unlike orjson, json accepts a byte order mark and UTF-16, which Windows tools write.
    try:
        return json.loads(data)
    except (ValueError, RecursionError) as error:
        raise InvalidFileError(f"The JSON is truncated or malformed: {error}.") from None


def read_json(path: Path, options: ReadOptions) -> MotionRecording:
    try:
        options.bounds.check_budget(path.stat().st_size)
    except BudgetExceededError:
        _check_outer_braces(path)
        raise
    document = parse_json(path.read_bytes())
    metadata = ClipMetadata.from_document(document)
    if "frames" not in document:
        if "body" in document:
            return parse_paper_json(document).to_recording(options)
        raise InvalidFileError('The JSON has no "frames".')
    if not isinstance(face := document.get("face") or {}, dict):
        raise InvalidFileError('"face" must map ARKit names to lists of weights.')
    for name in face:
        check_blendshape_name(name)
    return RawMotion(
        parse_float_array(document["frames"], '"frames"'),
        MotionConvention(metadata.fps, "flat" if "format_version" in document else None),
        MotionConvention(hands="flat"),
        metadata.signs,
        {name: parse_float_array(weights, '"face"') for name, weights in face.items()},
    ).to_recording(options)


def _check_outer_braces(path: Path) -> None:
    """Reject a file that cannot be a JSON object, by its first and last `_EDGE_BYTES`."""
    with path.open("rb") as file:
        first = file.read(_EDGE_BYTES).lstrip(_PADDING_BYTES)[:1]
        file.seek(max(file.seek(0, io.SEEK_END) - _EDGE_BYTES, 0))
        last = file.read().rstrip(_PADDING_BYTES)[-1:]
    if first not in (b"", b"{") or last not in (b"", b"}"):
        raise InvalidFileError(
            'The JSON is truncated or malformed: expected an object, with "fps" and "frames".'
        )


def parse_paper_json(document: dict[str, Any]) -> RawMotion:
    """Parse a SignaVox-W annotation: one sign, with a flattened array for each body part."""
    # The paper prints its keys with spaces.
    document = {key.replace(" ", "_"): value for key, value in document.items()}
    metadata = _PaperMetadata.from_document(document)
    if missing_keys := [name for name in PAPER_PART_COLUMNS if name not in document]:
        raise InvalidFileError(f'The JSON has "body" but no "{missing_keys[0]}".')
    parts = {name: parse_float_array(document[name], f'"{name}"') for name in PAPER_PART_COLUMNS}
    frame_count = parts["rhands"].size // len(PAPER_PART_COLUMNS["rhands"])
    frames = np.empty((frame_count, FRAME_SIZE), np.float32)
    for name, columns in PAPER_PART_COLUMNS.items():
        if parts[name].size != frame_count * len(columns):
            raise InvalidFileError(
                f'"{name}" has {parts[name].size} values, expected {len(columns)} for each of the '
                f'{frame_count} frames in "rhands".'
            )
        frames[:, columns] = parts[name].reshape(frame_count, len(columns))
    gloss, span, segment = metadata.gloss, metadata.core_span, metadata.segment
    signs = (SignSpan(gloss, span[0], span[1] + 1, "lexicon"),) if gloss and span else ()
    fps = segment.fps if segment and segment.fps is not None else metadata.fps
    file_convention = MotionConvention(fps, "flat" if "format_version" in document else None)
    return RawMotion(frames, file_convention, MotionConvention(FPS, "flat"), signs)
