"""Parsers for text dialogues: DailyDialog, chat `messages`, REALTALK, Synthetic-Persona-Chat."""

import hashlib
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby
from pathlib import Path
from typing import Annotated, Any, Literal, Self

import orjson
from pydantic import BaseModel, BeforeValidator, TypeAdapter, ValidationError

from signavox.csv_table import TableSchema
from signavox.errors import SignavoxError, format_validation_error
from signavox.models.sequence import Role
from signavox.text_file import read_utf8_file

Split = Literal["train", "validation", "test"]

# The other eight of the ten hash buckets are "train", as in the paper's Table 8.
_SPLIT_BY_HASH_BUCKET: dict[int, Split] = {8: "validation", 9: "test"}


@dataclass(frozen=True)
class TextDialogue:
    source_location: str  # within its file, such as "line 12"
    turns: tuple[tuple[Role, str], ...]

    @classmethod
    def from_messages(cls, location: str, messages: Iterable[tuple[Role, str]]) -> Self:
        """Merge consecutive messages with the same role into one turn, separated by blank lines."""
        messages = ((role, text.strip()) for role, text in messages if text.strip())
        groups = groupby(messages, key=lambda message: message[0])
        turns = ((role, "\n\n".join(text for _, text in group)) for role, group in groups)
        return cls(location, tuple(turns))

    @classmethod
    def from_speaker_messages(cls, location: str, messages: Iterable[tuple[str, str]]) -> Self:
        """`messages` are (speaker name, text) pairs. The first speaker gets the user role."""
        pairs = [(speaker, text) for speaker, text in messages if text.strip()]
        role_messages = ((Role(speaker != pairs[0][0]), text) for speaker, text in pairs)
        return cls.from_messages(location, role_messages)

    @cached_property
    def id(self) -> str:
        """Content hash for deduplication. It ignores case, whitespace and punctuation."""
        content = "\n".join(re.sub(r"\W", "", text.casefold()) for _, text in self.turns)
        return hashlib.sha256(content.encode()).hexdigest()[:16]

    @property
    def split(self) -> Split:
        """Depends only on `id`, so it is stable when other dialogues are added."""
        return _SPLIT_BY_HASH_BUCKET.get(int(self.id, 16) % 10, "train")


def _make_file_error(message: str) -> SignavoxError:
    return SignavoxError("invalid_file", message)


class _ContentPart(BaseModel):
    text: str = ""  # absent from image parts


class _ChatMessage(BaseModel):
    role: Annotated[
        Literal["user", "assistant", "system", "developer", "tool"],
        BeforeValidator(lambda role: str(role).strip().lower()),
    ]
    content: str | list[_ContentPart] | None

    @property
    def text(self) -> str:
        content = self.content or ""
        return content if isinstance(content, str) else "\n".join(part.text for part in content)


class _ChatRecord(BaseModel):
    messages: list[_ChatMessage]


class _RealtalkMessage(BaseModel):
    speaker: str
    clean_text: str | None


_ROLES = {"user": Role.USER, "assistant": Role.ASSISTANT}
_SESSION_KEY_PATTERN = re.compile(r"session_[0-9]+")
_SESSIONS_ADAPTER = TypeAdapter(dict[str, list[_RealtalkMessage]])


def _read_json(path: Path) -> Iterator[TextDialogue]:
    """Read one record, an array of records, or JSON Lines."""
    text = read_utf8_file(path, "invalid_file")
    try:
        document = orjson.loads(text)
    except orjson.JSONDecodeError as error:
        return _parse_json_lines(path, text, error)
    return _parse_records(path, document if isinstance(document, list) else [document])


def _read_parquet(path: Path) -> Iterator[TextDialogue]:
    import pyarrow.parquet  # type: ignore[import-untyped]

    try:
        rows = pyarrow.parquet.read_table(path).to_pylist()
    except pyarrow.ArrowException as error:
        raise _make_file_error(f"{path} is not Parquet: {error}") from error
    return _parse_records(path, rows)


def _parse_json_lines(path: Path, text: str, document_error: Exception) -> Iterator[TextDialogue]:
    lines = [(number, line) for number, line in enumerate(text.split("\n"), 1) if line.strip()]
    for line_number, line in lines:
        try:
            record = orjson.loads(line)
        except orjson.JSONDecodeError as error:
            # If the first line does not parse, the file is a malformed document, not JSON Lines.
            is_first_line = line_number == lines[0][0]
            detail = document_error if is_first_line else f"line {line_number}: {error.msg}"
            raise _make_file_error(f"{path} is not JSON: {detail}.") from error
        yield from _parse_record(path, f"line {line_number}", record)


def _parse_records(path: Path, records: list[Any]) -> Iterator[TextDialogue]:
    for record_number, record in enumerate(records, 1):
        yield from _parse_record(path, f"record {record_number}", record)


def _parse_record(path: Path, location: str, record: Any) -> list[TextDialogue]:
    fields = record if isinstance(record, dict) else {}
    try:
        if "messages" in fields:
            messages = _ChatRecord.model_validate(fields).messages
            role_messages = [(_ROLES[m.role], m.text) for m in messages if m.role in _ROLES]
            return [TextDialogue.from_messages(location, role_messages)]
        if sessions := {key: fields[key] for key in fields if _SESSION_KEY_PATTERN.fullmatch(key)}:
            sessions = _SESSIONS_ADAPTER.validate_python(sessions)
            return [_parse_session(path, name, session) for name, session in sessions.items()]
        error_message = "the record has neither `messages` nor `session_1`"
    except ValidationError as error:
        error_message = format_validation_error(error.errors())
    raise _make_file_error(f"{path}, {location}: {error_message}.")


def _parse_session(path: Path, name: str, session: list[_RealtalkMessage]) -> TextDialogue:
    messages = [(m.speaker.strip().casefold(), m.clean_text or "") for m in session]
    if (speaker_count := len({speaker for speaker, _ in messages})) > 2:
        raise _make_file_error(f"{path}: {name} has {speaker_count} speakers, expected two.")
    return TextDialogue.from_speaker_messages(name, messages)


_PERSONA_COLUMN = "best generated conversation"
_PERSONA_TABLE = TableSchema("invalid_file", [_PERSONA_COLUMN], multiline_columns=[_PERSONA_COLUMN])
_SPEAKER_LINE_PATTERN = re.compile(r"[\s*]*user ?([12])[\s*]*:(.*)", re.IGNORECASE)
_STAGE_DIRECTION_PATTERN = re.compile(r"\[.*\]|\(.*\)|\*.*\*")
# The dataset's generator left placeholders such as "[user 1's name]", "(name)" and "[User 2]".
_NAME_PLACEHOLDER_PATTERN = re.compile(
    r"(?P<introduction>(?:I'm|I am|name is|name's|call me) )?"
    r"[\[(](?:user ?(?P<user>[12])(?:'s)?(?: name)?|(?:user|your|my|their|insert)? ?name)[\])]",
    re.IGNORECASE,
)
_SPEAKER_NAMES = {"1": "Alex", "2": "Sam"}


def _read_persona_chat(path: Path) -> Iterator[TextDialogue]:
    """Read a table that has each dialogue in one cell, as `User 1: ...` lines."""
    for row in _PERSONA_TABLE.read_rows(path):
        location = f"the row that ends on line {row.line_number}"
        if row.has_extra_cells:
            raise _make_file_error(f"{path}: {location} has more cells than the header.")
        messages = _parse_persona_messages(row.cells.get(_PERSONA_COLUMN, ""))
        yield TextDialogue.from_speaker_messages(location, messages)


def _parse_persona_messages(conversation: str) -> Iterator[tuple[str, str]]:
    """A line without a speaker prefix continues the previous speaker's turn."""
    speaker = None
    for line in map(str.strip, conversation.splitlines()):
        if match := _SPEAKER_LINE_PATTERN.fullmatch(line):
            speaker = match[1]
            yield speaker, _substitute_names(match[2].strip("* "), speaker)
        elif speaker and not _STAGE_DIRECTION_PATTERN.fullmatch(line):
            yield speaker, _substitute_names(line, speaker)


def _substitute_names(text: str, speaker: str) -> str:
    def replace_placeholder(match: re.Match[str]) -> str:
        listener = "2" if speaker == "1" else "1"
        referent = match["user"] or (speaker if match["introduction"] else listener)
        return (match["introduction"] or "") + _SPEAKER_NAMES[referent]

    return _NAME_PLACEHOLDER_PATTERN.sub(replace_placeholder, text)


_END_OF_TURN_PATTERN = re.compile("__eou__", re.IGNORECASE)


def _read_daily_dialog(path: Path) -> Iterator[TextDialogue]:
    for line_number, line in enumerate(read_utf8_file(path, "invalid_file").split("\n"), 1):
        location = f"line {line_number}"
        if len(texts := _END_OF_TURN_PATTERN.split(line)) > 1:
            messages = ((Role(index % 2), text) for index, text in enumerate(texts))
            yield TextDialogue.from_messages(location, messages)
        elif line.strip():
            raise _make_file_error(f"{path}, {location}: each turn must end with __eou__.")


_READERS_BY_SUFFIX: dict[str, Callable[[Path], Iterator[TextDialogue]]] = {
    ".txt": _read_daily_dialog,
    ".csv": _read_persona_chat,
    ".tsv": _read_persona_chat,
    ".json": _read_json,
    ".jsonl": _read_json,
    ".parquet": _read_parquet,
}
_SUFFIX_LIST = ", ".join(_READERS_BY_SUFFIX)


def list_source_files(paths: Sequence[Path]) -> list[Path]:
    """Expand each directory in `paths`, non-recursively, to its dialogue files."""
    files = []
    for path in paths:
        matches = sorted(filter(_is_source_file, path.iterdir())) if path.is_dir() else [path]
        if not matches:
            raise _make_file_error(f"{path} has no file with a supported suffix: {_SUFFIX_LIST}.")
        files += matches
    return files


def _is_source_file(path: Path) -> bool:
    is_supported = path.suffix.lower() in _READERS_BY_SUFFIX
    return is_supported and path.is_file() and not path.name.startswith(".")


def read_dialogues(path: Path) -> list[TextDialogue]:
    if (reader := _READERS_BY_SUFFIX.get(path.suffix.lower())) is None:
        raise _make_file_error(f"{path}: unsupported suffix, expected one of {_SUFFIX_LIST}.")
    dialogues = list(reader(path))
    if not any(len(dialogue.turns) > 1 for dialogue in dialogues):
        raise _make_file_error(f"{path} has no dialogue with at least two turns.")
    return dialogues
