"""Import outputs: the CSV report, its summary, and takes as JSON (appendix D.5 of the paper)."""

import csv
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

import orjson

from signavox.csv_table import TableRow
from signavox.formats.json_file import PAPER_PART_COLUMNS
from signavox.lexicon.recorded import SignTake
from signavox.motion.frame import FPS
from signavox_training.data.recordings.clip_cache import AcceptedClip, ClipOutcome, RejectedClip
from signavox_training.data.recordings.index import IndexRow

_COLUMNS = ("line", "file", "gloss", "result", "reason", "start", "end", "mirrored", "notes")
_TAKE_JSON_VERSION = 1


@dataclass
class ImportItem:
    """The processing state of one index row."""

    table_row: TableRow
    gloss: str
    row: IndexRow | None = None
    outcome: ClipOutcome | None = None
    role: str = "kept"  # after ranking: shown, dominant or other
    notes: list[str] = field(default_factory=list)


def select_accepted(items: Sequence[ImportItem]) -> list[tuple[ImportItem, AcceptedClip]]:
    return [(item, item.outcome) for item in items if isinstance(item.outcome, AcceptedClip)]


def write_report(path: Path, items: Sequence[ImportItem]) -> None:
    # Excel needs the byte order mark to detect UTF-8.
    with path.open("w", encoding="utf-8-sig", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(_COLUMNS)
        for item in items:
            cells = item.table_row.line_number, item.table_row.cells.get("file", ""), item.gloss
            writer.writerow(_escape_formula(str(cell)) for cell in cells + _format_outcome(item))


def format_summary(items: Sequence[ImportItem]) -> list[str]:
    accepted = select_accepted(items)
    rejected = [(item, item.outcome) for item in items if isinstance(item.outcome, RejectedClip)]
    lines = [
        f"Kept {len(accepted)} of {len(items)} clips, "
        f"for {len({item.gloss for item, _ in accepted})} glosses: "
        f"{sum(clip.is_mirrored for _, clip in accepted)} mirrored, "
        f"{sum(clip.is_cache_hit for _, clip in accepted)} from an earlier run."
    ]
    for reason, count in Counter(clip.reason for _, clip in rejected).most_common():
        item, clip = next(pair for pair in rejected if pair[1].reason == reason)
        line_number = item.table_row.line_number
        lines.append(f"Rejected {count} as {reason}, first on line {line_number}: {clip.message}")
    if failed_count := sum(not clip.analysis.is_final for _, clip in accepted):
        lines.append(f"The VideoLLM request failed for {failed_count} clips. Rerun to retry them.")
    if ambiguous_count := len({item.gloss for item in items if item.notes}):
        lines.append(f"{ambiguous_count} glosses have several meanings and need an 'english' cell.")
    return lines


def _format_outcome(item: ImportItem) -> tuple[object, ...]:
    assert item.outcome is not None
    if isinstance(item.outcome, RejectedClip):
        return "rejected", item.outcome.reason, "", "", "", item.outcome.message
    analysis, mirrored = item.outcome.analysis, "yes" if item.outcome.is_mirrored else "no"
    notes = " ".join([*analysis.notes, *item.notes])
    return item.role, "", analysis.start, analysis.end, mirrored, notes


def _escape_formula(cell: str) -> str:
    """Prevent a spreadsheet from evaluating `cell` (CSV injection)."""
    return f"'{cell}" if cell.startswith(("=", "+", "-", "@")) else cell


def write_take_json(
    directory: Path, item: ImportItem, clip: AcceptedClip, take: SignTake, english: Sequence[str]
) -> None:
    """Write the untrimmed clip and its stroke span. Span ends are inclusive, as in the paper."""
    frames, source, row = clip.load_frames(), take.source, item.table_row
    source_info = {"file": row.cells["file"], "source": source.name, "licence": source.licence}
    document = {
        "format_version": _TAKE_JSON_VERSION,
        "gloss": item.gloss,
        "source_info": source_info,
        "segment": {"start": 0, "end": len(frames) - 1, "fps": FPS, "mirrored": clip.is_mirrored},
        "enrichment": {"english": english},
        "is_dominant": take.dominant,
        "core_span": [clip.analysis.start, clip.analysis.end - 1],
    } | {name: frames[:, columns].ravel() for name, columns in PAPER_PART_COLUMNS.items()}
    file_name = f"{row.line_number:06}-{re.sub('[^A-Za-z0-9_-]', '_', item.gloss)[:60]}.json"
    (directory / file_name).write_bytes(orjson.dumps(document, option=orjson.OPT_SERIALIZE_NUMPY))
