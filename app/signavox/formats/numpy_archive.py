"""A reader for untrusted .npy and .npz files: it validates sizes and never unpickles."""

import io
import math
import tokenize
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import IO, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from signavox.errors import LimitError, SignavoxError
from signavox.formats.options import HandConvention, ReadBounds
from signavox.formats.recording import InvalidFileError, check_numeric_dtype, parse_float_array

# NumPy and zipfile raise these for a corrupt or encrypted file, or an incorrect size field.
_LOAD_ERRORS = (
    ValueError, EOFError, MemoryError, OverflowError, RuntimeError, SyntaxError, TypeError,
    tokenize.TokenError, zipfile.BadZipFile, zlib.error,
)  # fmt: skip
_CORRUPT_MESSAGE = "The file is truncated, corrupt or not a NumPy file."
_PICKLE_MAGIC = b"\x80"
_PICKLE_MESSAGE = (
    "The file contains pickled Python objects, which can execute code and are never loaded. If you "
    "trust it, load it in Python with `data = {loader}`, and save its arrays with "
    "`numpy.savez('motion.npz', **data)`, or a single array with numpy.save."
)
_PICKLE_LOADERS = {
    "pickle": "pickle.load(open(path, 'rb'))",
    "torch": "torch.load(path, map_location='cpu')",
    "numpy": "numpy.load(path, allow_pickle=True).item()",
    "npz": "numpy.load(path, allow_pickle=True)[name].item()",
}
# zipfile decompresses the other methods in one call, regardless of the declared size.
_COMPRESSION_METHODS = {zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED}
_MAX_ARRAYS = 1000
# zipfile builds an object for each entry of the central directory, before any can be counted.
_MAX_DIRECTORY_BYTES = 1 << 20
# NumPy's limit on a header is 10,000 bytes, but it checks that only after reading the header.
_MAX_HEADER_BYTES = 1 << 14
_MAX_AXIS_LENGTH = 1 << 31
_ZIP_MAGIC = b"PK"
# SMPL-X has 300 shape coefficients.
_MAX_PER_FRAME_VALUES = 300
# The value of another file in an archive, such as the metadata that macOS adds.
_NON_ARRAY = np.asarray(b"")


class ArrayHeader(NamedTuple):
    shape: tuple[int, ...]
    dtype: np.dtype[Any]


def make_pickle_error(source: str) -> SignavoxError:
    """Return an error with conversion steps for `source`, a key of `_PICKLE_LOADERS`."""
    return SignavoxError("pickled_file", _PICKLE_MESSAGE.format(loader=_PICKLE_LOADERS[source]))


@contextmanager
def _translate_load_errors() -> Iterator[None]:
    try:
        yield
    except _LOAD_ERRORS:
        raise InvalidFileError(_CORRUPT_MESSAGE) from None


def _read_header(file: IO[bytes], byte_count: int, pickle_source: str) -> ArrayHeader:
    """Read the header of the .npy `file`, and check it against the file's size, `byte_count`."""
    header = io.BytesIO(file.read(_MAX_HEADER_BYTES))
    if np.lib.format.read_magic(header) == (1, 0):
        shape, _, dtype = np.lib.format.read_array_header_1_0(header)
    else:
        shape, _, dtype = np.lib.format.read_array_header_2_0(header)
    if dtype.hasobject:
        raise make_pickle_error(pickle_source)
    has_valid_axes = all(0 <= length <= _MAX_AXIS_LENGTH for length in shape)
    if not has_valid_axes or math.prod(shape) * max(dtype.itemsize, 1) > byte_count:
        raise InvalidFileError(_CORRUPT_MESSAGE)
    return ArrayHeader(shape, dtype)


class _NumpyFile(io.BufferedReader):
    _is_reading_directory = False

    def open_zip(self) -> zipfile.ZipFile:
        """Bound the size of the central directory, which zipfile reads in one call."""
        self._is_reading_directory = True
        archive = zipfile.ZipFile(self)
        self._is_reading_directory = False
        return archive

    def read(self, size: int | None = -1, /) -> bytes:
        if self._is_reading_directory and (size or 0) > _MAX_DIRECTORY_BYTES:
            message = f"The zip directory has {size} bytes; the limit is {_MAX_DIRECTORY_BYTES}."
            raise LimitError(message)
        return super().read(size)


def _list_members(archive: zipfile.ZipFile, bounds: ReadBounds) -> dict[str, zipfile.ZipInfo]:
    members = archive.infolist()
    bounds.check_size_limit(sum(member.file_size for member in members), "The decompressed size")
    if len(members) > _MAX_ARRAYS:
        raise LimitError(f"The file has {len(members)} arrays; the limit is {_MAX_ARRAYS}.")
    if {member.compress_type for member in members} - _COMPRESSION_METHODS:
        raise InvalidFileError("The compression method must be deflate or none.")
    if len({member.header_offset for member in members}) < len(members):
        raise InvalidFileError(_CORRUPT_MESSAGE)
    return {member.filename.removesuffix(".npy"): member for member in members}


class NumpyArchive:
    """Named arrays, loaded lazily because AMASS files include pickled arrays that are unused."""

    def __init__(self, file: _NumpyFile, bounds: ReadBounds) -> None:
        magic, byte_count = file.read(2), file.seek(0, io.SEEK_END)
        if magic.startswith(_PICKLE_MAGIC):
            raise make_pickle_error("pickle")
        file.seek(0)
        self._file, self._byte_count, self._bounds = file, byte_count, bounds
        self._archive: zipfile.ZipFile | None = None
        self._read_byte_counts: dict[str, int] = {}
        with _translate_load_errors():
            if magic == _ZIP_MAGIC:
                self._archive = file.open_zip()
                self._members = _list_members(self._archive, bounds)
                self.names = list(self._members)
            else:
                self.names = ["array"]
                _read_header(file, byte_count, "numpy")

    def find_name(self, *names: str) -> str | None:
        """Return the first of `names` that is present."""
        return next((name for name in names if name in self.names), None)

    def read_header(self, name: str) -> ArrayHeader:
        """Return the shape and dtype of `read_array(name)`, without reading its values."""
        with self._open_array(name, _MAX_HEADER_BYTES) as (_, header):
            return header or ArrayHeader((), _NON_ARRAY.dtype)

    def read_array(self, name: str) -> NDArray[Any]:
        with self._open_array(name, self._bounds.max_bytes) as (file, header):
            if header is None:
                return _NON_ARRAY
            return np.asarray(np.lib.format.read_array(file, allow_pickle=False))

    def read_float_shape(self, name: str) -> tuple[int, ...]:
        """Return the shape of `read_float_array(name)`, after the checks that need no values."""
        shape, dtype = self.read_header(name)
        self._bounds.check_size_limit(4 * math.prod(shape), f"As float32, {name}")
        check_numeric_dtype(dtype, name)
        return shape

    def read_float_array(self, name: str) -> NDArray[np.float32]:
        self._bounds.check_budget(4 * math.prod(self.read_float_shape(name)))
        return parse_float_array(self.read_array(name), name)

    def read_scalar(self, *names: str) -> float | None:
        """Return the value of the first of `names` that is present."""
        if (name := self.find_name(*names)) is None:
            return None
        if (value := self.read_float_array(name)).size != 1:
            raise InvalidFileError(f"{name} must be a scalar, but has {value.size} values.")
        return round(float(value.item()), 4)

    def read_per_frame_array(self, frame_count: int, *names: str) -> NDArray[np.float32] | None:
        """Return [`frame_count`, n] for an optional array with one row, or one row per frame."""
        name = self.find_name(*names)
        if name is None or (values := self.read_array(name)).dtype.kind != "f" or not values.size:
            return None
        rows = self.read_float_array(name).reshape(-1, values.shape[-1] if values.ndim else 1)
        rows = rows[:, :_MAX_PER_FRAME_VALUES]
        shape = frame_count, rows.shape[1]
        return np.broadcast_to(rows, shape) if len(rows) in (1, frame_count) else None

    def read_frame_rate(self) -> float | None:
        return self.read_scalar("mocap_frame_rate", "mocap_framerate", "fps")

    def read_flag(self, name: str) -> bool | None:
        if name not in self.names:
            return None
        flag = self.read_array(name)
        if flag.size != 1 or flag.dtype.kind not in "biu":
            raise InvalidFileError(f"{name} must be true or false.")
        return bool(flag.item())

    def read_hand_convention(self) -> HandConvention | None:
        if (is_flat := self.read_flag("flat_hand_mean")) is None:
            return None
        return "flat" if is_flat else "relaxed"

    @contextmanager
    def _open_array(
        self, name: str, max_read_bytes: int
    ) -> Iterator[tuple[IO[bytes], ArrayHeader | None]]:
        """Yield the .npy data of `name` and its validated header, or None if it is other data."""
        if name not in self.names:
            raise InvalidFileError(f"The file has no array named {name}.")
        file: IO[bytes] = self._file
        byte_count = self._members[name].file_size if self._archive else self._byte_count
        counts = self._read_byte_counts
        counts[name] = max(counts.get(name, 0), min(byte_count, max_read_bytes))
        self._bounds.check_budget(sum(counts.values()))
        with _translate_load_errors(), ExitStack() as stack:
            if self._archive:
                file = stack.enter_context(self._archive.open(self._members[name]))
            file.seek(0)
            is_array = file.read(len(np.lib.format.MAGIC_PREFIX)) == np.lib.format.MAGIC_PREFIX
            file.seek(0)
            header = _read_header(file, byte_count, "npz") if is_array else None
            file.seek(0)
            yield file, header


@contextmanager
def open_numpy_archive(path: Path, bounds: ReadBounds) -> Iterator[NumpyArchive]:
    with _NumpyFile(io.FileIO(path)) as file:
        yield NumpyArchive(file, bounds)
