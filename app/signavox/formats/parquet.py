"""Landmarks in the Parquet layout of Kaggle's asl-signs. Requires the `parquet` extra."""

import io
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from signavox.errors import SignavoxError
from signavox.formats.landmark_arrays import join_landmark_parts
from signavox.formats.landmark_recording import fit_landmark_recording, resolve_camera
from signavox.formats.options import ReadBounds, ReadOptions
from signavox.formats.parquet_pages import iterate_page_sizes
from signavox.formats.recording import InvalidFileError, MotionRecording
from signavox.motion.landmarks.layout import HAND_LANDMARK_COUNT, POSE_LANDMARK_COUNT
from signavox.motion.rotations import FloatArray

_NUMERIC_COLUMNS = ("frame", "landmark_index", "x", "y", "z")
_COLUMNS = (*_NUMERIC_COLUMNS, "type")
_POINT_COUNTS = {
    "pose": POSE_LANDMARK_COUNT,
    "left_hand": HAND_LANDMARK_COUNT,
    "right_hand": HAND_LANDMARK_COUNT,
}
# As stored by Kaggle: two int16 columns, three float64 columns and a dictionary index.
_ROW_BYTES = 32
# Counting each page as at least this size also bounds the number of pages.
_MIN_PAGE_BYTES = 256
# The size of a parsed footer, relative to its serialized size.
_FOOTER_EXPANSION = 32


def read_parquet(path: Path, options: ReadOptions) -> MotionRecording:
    if not find_spec("pyarrow"):
        raise SignavoxError("missing_extra", 'Parquet requires an extra: pip install ".[parquet]"')
    import pyarrow  # type: ignore[import-untyped]

    try:
        landmarks = _convert_table(_read_table(path, options), options.bounds)
    except pyarrow.ArrowException, OSError, ValueError:
        raise InvalidFileError("The file is truncated, corrupt or not a Parquet file.") from None
    return fit_landmark_recording(landmarks, options, None, None)


def _read_table(path: Path, options: ReadOptions) -> Any:
    """Return the `_COLUMNS` of `path` as a `pyarrow.Table`, after checking their types and size."""
    from pyarrow import parquet, types

    options.bounds.check_budget(_read_footer_size(path))
    metadata = parquet.read_metadata(path)
    schema = metadata.schema.to_arrow_schema()
    if missing := [name for name in _COLUMNS if schema.names.count(name) != 1]:
        raise InvalidFileError(
            f"The table needs one column named {missing[0]!r}. Expected Kaggle's asl-signs layout, "
            "with one row per landmark: frame, type, landmark_index, x, y, z."
        )
    for name in _COLUMNS:
        column_type = schema.field(name).type
        is_number = types.is_integer(column_type) or types.is_floating(column_type)
        is_text = types.is_string(column_type) or types.is_large_string(column_type)
        if not (is_text or types.is_dictionary(column_type) if name == "type" else is_number):
            raise InvalidFileError(f"The column {name!r} cannot have type {column_type!s:.40}.")
    resolve_camera(options, None, None)
    _check_decoded_size(path, metadata, options.bounds)
    # A dictionary stores each `type` string once, however many rows repeat it.
    with parquet.ParquetFile(path, metadata=metadata, read_dictionary=["type"]) as file:
        return file.read(list(_COLUMNS), use_threads=False)


def _read_footer_size(path: Path) -> int:
    """Return 0 if the file does not end with Parquet's magic, which PyArrow then reports."""
    with path.open("rb") as file:
        file.seek(-8, io.SEEK_END)
        size, magic = file.read(4), file.read(4)
    return int.from_bytes(size, "little") if magic in (b"PAR1", b"PARE") else 0


def _check_decoded_size(path: Path, metadata: Any, bounds: ReadBounds) -> None:
    bounds.check_size(_FOOTER_EXPANSION * metadata.serialized_size, "The decoded footer")
    columns = [i for i in range(metadata.num_columns) if metadata.schema.column(i).path in _COLUMNS]
    byte_count = value_count = 0
    with path.open("rb") as file:
        for page in iterate_page_sizes(file, metadata, columns):
            byte_count += max(page.byte_count, _MIN_PAGE_BYTES)
            value_count += page.value_count
            row_bytes = _ROW_BYTES * value_count // len(_COLUMNS)
            bounds.check_size(max(byte_count, row_bytes), "The decompressed size")


def _match_rows(column: Any, value: str) -> NDArray[np.bool_]:
    """Compare a dictionary `column` with `value`, without decoding a string for each row."""
    from pyarrow import compute

    masks = [compute.equal(chunk.dictionary, value).take(chunk.indices) for chunk in column.chunks]
    return np.concatenate([mask.fill_null(False).to_numpy(zero_copy_only=False) for mask in masks])


def _convert_table(table: Any, bounds: ReadBounds) -> FloatArray:
    """Return landmarks [T, 258]. Rows may be in any order, and a missing row is undetected."""
    if not len(table):
        raise InvalidFileError("The file has no frames.")
    with np.errstate(all="ignore"):
        frame_numbers = table["frame"].to_numpy().astype(float)
        frame_indices = frame_numbers - frame_numbers.min()
        has_integers = (frame_indices % 1 == 0).all() and frame_indices.max() < 2.0**64
    if not has_integers:
        raise InvalidFileError("The column 'frame' must contain frame numbers, which are integers.")
    frame_count = int(frame_indices.max()) + 1
    bounds.check_size(4 * 3 * sum(_POINT_COUNTS.values()) * frame_count, "The range of 'frame'")
    parts = []
    for part_name, point_count in _POINT_COUNTS.items():
        mask = _match_rows(table["type"], part_name)
        rows, part = table.filter(mask), np.full((frame_count * point_count, 3), np.nan, np.float32)
        point_indices = rows["landmark_index"].to_numpy()
        if not np.isin(point_indices, np.arange(point_count)).all():
            raise InvalidFileError(f"A {part_name} landmark_index is not 0 to {point_count - 1}.")
        indices = (frame_indices[mask] * point_count + point_indices).astype(np.intp)
        if len(np.unique(indices)) < len(indices):
            raise InvalidFileError(
                f"A frame has the same {part_name} landmark twice. Store one recording per file."
            )
        with np.errstate(over="ignore", invalid="ignore"):
            part[indices] = np.column_stack([rows[axis].to_numpy() for axis in "xyz"])
        parts.append(part.reshape(frame_count, point_count, 3))
    return join_landmark_parts(parts[0], np.stack(parts[1:], axis=1))
