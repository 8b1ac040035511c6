"""Corpus shards: SQLite files with random access to each turn's annotation and motion."""

import sqlite3
import zlib
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
from pydantic import BaseModel, ValidationError
from scipy.ndimage import find_objects, label

from signavox.atomic_write import write_atomically
from signavox.compose.composer import Composition
from signavox.errors import SignavoxError
from signavox.gloss.rules import GlossResult
from signavox.lexicon.sentence import NonManualMarker
from signavox.models.sequence import Role
from signavox.motion.clip import Clip, SignSource, SignSpan
from signavox.motion.frame import FPS, FRAME_SIZE, Frames
from signavox_training.data.corpus.manifest import CorpusTotals
from signavox_training.data.corpus.sources import TextDialogue
from signavox_training.data.labels import compute_landmark_block

# float16 rounding error is below 0.06 degrees for angles up to pi.
_STORAGE_DTYPE = np.dtype("<f2")


class _FrameSpan(BaseModel):
    """A frame range within a turn. `end` is exclusive."""

    start: int
    end: int


class SignedGloss(_FrameSpan):
    gloss: str
    source: SignSource
    landmark_block: int


class SignedSentence(_FrameSpan):
    text: str
    gloss: str  # with inline non-manual markers
    signs: list[SignedGloss]


class SignedMarker(_FrameSpan):
    kind: NonManualMarker


class TurnAnnotation(BaseModel):
    text: str
    engine: str
    sentences: list[SignedSentence]
    marks: list[SignedMarker]
    warnings: list[str]

    @property
    def frame_count(self) -> int:
        return self.sentences[-1].end

    @property
    def signs(self) -> list[SignedGloss]:
        return [sign for sentence in self.sentences for sign in sentence.signs]


@dataclass(frozen=True)
class SignedTurn:
    annotation: TurnAnnotation
    compressed_motion: bytes

    @classmethod
    def from_composition(
        cls, text: str, gloss_result: GlossResult, composition: Composition
    ) -> Self:
        annotation = TurnAnnotation(
            text=text,
            engine=gloss_result.engine,
            sentences=_annotate_sentences(gloss_result, composition),
            marks=[
                SignedMarker(kind=marker, start=span.start, end=span.stop)
                for marker, is_active in zip(NonManualMarker, composition.marks.T, strict=True)
                if is_active.any()
                for (span,) in filter(None, find_objects(label(is_active)[0]))
            ],
            warnings=gloss_result.warnings + composition.warnings,
        )
        motion_bytes = composition.clip.frames.astype(_STORAGE_DTYPE).tobytes()
        return cls(annotation, zlib.compress(motion_bytes, 1))

    def decode_frames(self) -> Frames:
        values = np.frombuffer(zlib.decompress(self.compressed_motion), _STORAGE_DTYPE)
        return values.reshape(-1, FRAME_SIZE).astype(np.float32)

    def to_composition(self) -> Composition:
        """Rebuild the composition, except face weights, which derive from markers and signs."""
        annotation = self.annotation
        markers = np.zeros((annotation.frame_count, len(NonManualMarker)), np.bool_)
        for marker in annotation.marks:
            markers[marker.start : marker.end, list(NonManualMarker).index(marker.kind)] = True
        signs = tuple(SignSpan(s.gloss, s.start, s.end, s.source) for s in annotation.signs)
        clip = Clip(self.decode_frames(), FPS, signs)
        sentence_ends = [sentence.end - 1 for sentence in annotation.sentences]
        return Composition(clip, [], markers, sentence_ends, annotation.warnings)


def _annotate_sentences(result: GlossResult, composition: Composition) -> list[SignedSentence]:
    """The sentences partition the turn, including its preparation and retraction."""
    signs = (
        SignedGloss(**vars(sign), landmark_block=compute_landmark_block(sign))
        for sign in composition.clip.signs
    )
    starts = [0, *(last_frame + 1 for last_frame in composition.sentence_ends[:-1])]
    ends = [*starts[1:], len(composition.clip.frames)]
    return [
        SignedSentence(
            start=start,
            end=end,
            text=sentence.text,
            gloss=sentence.format_inline(),
            signs=[next(signs) for _ in sentence.glosses],
        )
        for sentence, start, end in zip(result.sentences, starts, ends, strict=True)
    ]


# `contents` is separate from `turns`, so that listing turns reads no motion data.
_SCHEMA = """
PRAGMA journal_mode = OFF;
PRAGMA user_version = 1;
CREATE TABLE dialogues (id TEXT PRIMARY KEY, place TEXT);
CREATE TABLE turns (
    id INTEGER PRIMARY KEY, dialogue TEXT, number INT, role TEXT, sentences INT, frames INT
);
CREATE TABLE contents (turn INTEGER PRIMARY KEY, annotation TEXT, motion BLOB);
CREATE TABLE left_out (dialogue TEXT, number INT, text TEXT, reason TEXT);
CREATE TABLE signs (gloss TEXT, source TEXT, count INT);
"""
_TOTAL_QUERIES = {
    "dialogues": "count(*) FROM dialogues",
    "turns": "count(*) FROM turns",
    "turns_left_out": "count(*) FROM left_out",
    "sentences": "total(sentences) FROM turns",
    "signs": "total(count) FROM signs",
    "frames": "total(frames) FROM turns",
}

type SignCounts = Counter[tuple[str, SignSource]]


class TurnMetadata(NamedTuple):
    id: int  # unique in the shard, ordered by dialogue and turn
    dialogue_id: str
    turn_index: int  # in its dialogue, counting skipped turns
    role: Role
    sentence_count: int
    frame_count: int


def write_shard(
    path: Path, dialogues: Sequence[TextDialogue], sign_turn: Callable[[str], SignedTurn | str]
) -> None:
    """`sign_turn` maps text to a signed turn, or to the reason for skipping it."""
    counts: SignCounts = Counter()
    with write_atomically(path) as temporary_path:
        temporary_path.unlink(missing_ok=True)
        with closing(sqlite3.connect(temporary_path)) as database, database:
            database.executescript(_SCHEMA)

            def insert_row(table: str, *row: object) -> int | None:
                statement = f"INSERT INTO {table} VALUES ({', '.join('?' * len(row))})"
                return database.execute(statement, row).lastrowid

            for dialogue in dialogues:
                insert_row("dialogues", dialogue.id, dialogue.source_location)
                for turn_index, (role, text) in enumerate(dialogue.turns):
                    if isinstance(result := sign_turn(text), str):
                        insert_row("left_out", dialogue.id, turn_index, text, result)
                        continue
                    annotation, motion = result.annotation, result.compressed_motion
                    metadata = role.name.lower(), len(annotation.sentences), annotation.frame_count
                    turn_id = insert_row("turns", None, dialogue.id, turn_index, *metadata)
                    insert_row("contents", turn_id, annotation.model_dump_json(), motion)
                    counts.update((sign.gloss, sign.source) for sign in annotation.signs)
            for (gloss, source), count in counts.items():
                insert_row("signs", gloss, source, count)


class Shard:
    def __init__(self, database: sqlite3.Connection) -> None:
        self._database = database

    @classmethod
    @contextmanager
    def open_file(cls, path: Path) -> Iterator[Shard]:
        # `immutable=1` disables locking, which network file systems often do not support.
        uri = f"{path.absolute().as_uri()}?mode=ro&immutable=1"
        try:
            with closing(sqlite3.connect(uri, uri=True)) as database:
                yield cls(database)
        except (sqlite3.Error, zlib.error, ValidationError) as error:
            message = f"Shard {path} is missing or corrupt. Delete it and rebuild the corpus."
            raise SignavoxError("invalid_corpus", message) from error

    def compute_totals(self) -> CorpusTotals:
        totals = {name: self._select_rows(query)[0][0] for name, query in _TOTAL_QUERIES.items()}
        return CorpusTotals(**totals)

    def read_source_locations(self) -> dict[str, str]:
        """Map each dialogue id to its location in the source file."""
        return dict(self._select_rows("id, place FROM dialogues"))

    def read_sign_counts(self) -> SignCounts:
        rows = self._select_rows("* FROM signs")
        return Counter({(gloss, source): count for gloss, source, count in rows})

    def list_turns(self) -> list[TurnMetadata]:
        rows = (TurnMetadata(*row) for row in self._select_rows("* FROM turns ORDER BY id"))
        return [row._replace(role=Role[str(row.role).upper()]) for row in rows]

    def read_signed_turns(self, first_turn_id: int, last_turn_id: int) -> list[SignedTurn]:
        """Read the turns from `first_turn_id` to `last_turn_id`, inclusive."""
        query = "annotation, motion FROM contents WHERE turn BETWEEN ? AND ? ORDER BY turn"
        return [
            SignedTurn(TurnAnnotation.model_validate_json(annotation_json), motion)
            for annotation_json, motion in self._select_rows(query, first_turn_id, last_turn_id)
        ]

    def _select_rows(self, query: str, *parameters: int) -> list[Any]:
        return self._database.execute(f"SELECT {query}", parameters).fetchall()
