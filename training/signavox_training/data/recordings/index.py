"""Parsing of the CSV index that lists each recording and its gloss."""

import math
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Annotated, Literal

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError

from signavox.csv_table import TableRow, TableSchema
from signavox.errors import SignavoxError, format_validation_error

# `fps` is below 1000, so a comma is a decimal separator.
_DecimalComma = BeforeValidator(lambda cell: str(cell).replace(",", "."))
_PixelCount = Annotated[int, Field(ge=16, le=16384)]
# A float accepts an exponent. Requiring a whole number rejects "2.720" for 2720.
_Milliseconds = Annotated[float, Field(ge=0, le=86_400_000, multiple_of=1)]
_ASL_CODES = ("ase", "asl")
_make_index_error = partial(SignavoxError, "invalid_index")


class IndexRow(BaseModel):
    model_config = ConfigDict(frozen=True)

    file: str
    gloss: str = Field(max_length=200)
    fps: Annotated[float, Field(ge=5, le=480), _DecimalComma] | None = None
    width: _PixelCount | None = None
    height: _PixelCount | None = None
    english: str | None = Field(None, max_length=2000)
    hand: Annotated[Literal["left", "right"], BeforeValidator(str.lower)] | None = None
    signer: str | None = None
    source: str | None = None
    licence: str | None = None
    animation: str | None = None
    start_ms: _Milliseconds | None = None
    end_ms: _Milliseconds | None = None  # 0 means the end of the file

    @property
    def time_range(self) -> tuple[float, float] | None:
        """The start and end in seconds, or None for the whole file."""
        if not (self.start_ms or self.end_ms):
            return None
        return (self.start_ms or 0) / 1000, (self.end_ms or math.inf) / 1000

    @property
    def image_size(self) -> tuple[int, int] | None:
        return (self.width, self.height) if self.width and self.height else None


_INDEX_SCHEMA = TableSchema(
    "invalid_index",
    required_columns=("file", "gloss"),
    optional_columns=[
        name for name, field in IndexRow.model_fields.items() if not field.is_required()
    ],
    multiline_columns=("licence",),
    column_aliases={"license": "licence"},
)


# The lexicon index of the `spoken-to-signed` package. Its `start` and `end` are milliseconds.
_SPOKEN_TO_SIGNED_SCHEMA = replace(
    _INDEX_SCHEMA,
    column_aliases={
        **_INDEX_SCHEMA.column_aliases,
        "path": "file", "glosses": "gloss", "words": "english", "start": "start_ms",
        "end": "end_ms",
    },
)  # fmt: skip


def read_index(path: Path) -> list[TableRow]:
    if (table_rows := _INDEX_SCHEMA.find_rows(path)) is None:
        table_rows = list(map(_resolve_words, _SPOKEN_TO_SIGNED_SCHEMA.read_rows(path)))
    if not table_rows:
        raise _make_index_error(f"{path} lists no recordings.")
    return table_rows


def _resolve_words(table_row: TableRow) -> TableRow:
    """Use a spoken-to-signed row's `words` for a missing gloss, and as English only if they are."""
    cells = dict(table_row.cells)
    if words := cells.pop("english", None):
        cells.setdefault("gloss", words)
        # Words that repeat the gloss name no sense, and a letter's name is not the word "a" or "I".
        is_label = words.casefold() == cells["gloss"].casefold()
        if not is_label and cells.get("spoken_language", "en").lower().startswith("en"):
            cells["english"] = words
    return replace(table_row, cells=cells)


def is_asl_row(table_row: TableRow) -> bool:
    return table_row.cells.get("signed_language", "ase").lower() in _ASL_CODES


def parse_row(table_row: TableRow) -> IndexRow:
    """Validate one row, so that an invalid row does not fail the whole index."""
    if table_row.has_extra_cells:
        raise _make_index_error("The row has more cells than the header. Quote cells with commas.")
    if not is_asl_row(table_row):
        language = table_row.cells["signed_language"]
        raise SignavoxError("other_language", f"signed_language is {language!r}, not 'ase' (ASL).")
    _INDEX_SCHEMA.check_cell_values(table_row)
    try:
        row = IndexRow.model_validate(table_row.cells)
    except ValidationError as error:
        raise _make_index_error(f"{format_validation_error(error.errors())}.") from error
    if (row.width is None) != (row.height is None):
        raise _make_index_error(
            f"Set both width and height, or neither; got width={row.width}, height={row.height}."
        )
    return row


def resolve_recording_path(index_directory: Path, relative_path: str) -> Path:
    """Resolve `relative_path`, which must be inside `index_directory` after following symlinks."""
    try:
        path = (index_directory / relative_path.replace("\\", "/")).resolve()
        if not path.is_relative_to(index_directory.resolve()):
            message = f"file {relative_path!r} resolves outside the index directory."
            raise SignavoxError("outside_folder", message)
        # A directory contains separate fits of one recording.
        if path.is_file() or path.is_dir():
            return path
    except (OSError, ValueError, RuntimeError) as error:
        raise SignavoxError("missing_file", f"Cannot resolve {relative_path!r}: {error}") from error
    raise SignavoxError("missing_file", f"file {relative_path!r} is not in the index directory.")
