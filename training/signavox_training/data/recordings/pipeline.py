"""The import pipeline, from an index of recordings to a lexicon."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from rich.console import Console
from rich.progress import track

from signavox.csv_table import TableRow
from signavox.errors import SignavoxError
from signavox.lexicon.recorded import RecordingSource, SignTake, StoredSign, write_store
from signavox.motion.frame import Frames
from signavox.motion.skeleton import Side
from signavox_training.data.process_pool import RestartingProcessPool
from signavox_training.data.recordings import clip_cache, labels, report
from signavox_training.data.recordings.clip_cache import AcceptedClip, ClipOutcome, RejectedClip
from signavox_training.data.recordings.extraction import ExtractionConfig
from signavox_training.data.recordings.handedness import HandEvidence, classify_clips
from signavox_training.data.recordings.index import is_asl_row, parse_row, read_index
from signavox_training.data.recordings.quality import check_hand_detection
from signavox_training.data.recordings.report import ImportItem, select_accepted
from signavox_training.data.recordings.take_ranking import rank_takes

_CRASH_OUTCOME: ClipOutcome = RejectedClip("unreadable_file", "The file crashed its worker.")


@dataclass(frozen=True)
class ImportPipeline:
    index_path: Path
    output_directory: Path
    default_source: RecordingSource  # for rows without `source` or `licence`
    extraction_config: ExtractionConfig
    shard: tuple[int, int] | None = None  # 1-based shard number, shard count
    json_directory: Path | None = None

    @property
    def report_path(self) -> Path:
        suffix = "-{}-of-{}".format(*self.shard) if self.shard else ""
        return self.output_directory / f"import-report{suffix}.csv"

    def run_import(self, process_count: int) -> list[ImportItem]:
        """Process the clips and write the report. Write the lexicon only if `shard` is None."""
        items = _parse_items(read_index(self.index_path))
        if self.shard:
            items = items[self.shard[0] - 1 :: self.shard[1]]
        (self.output_directory / clip_cache.CACHE_DIRECTORY_NAME).mkdir(parents=True, exist_ok=True)
        if self.json_directory:
            self.json_directory.mkdir(parents=True, exist_ok=True)
        with closing(RestartingProcessPool(process_count)) as pool:
            self._process_clips(items, pool)
            _assign_dominant_hands(items)
            if not self.shard and select_accepted(items):
                write_store(self.output_directory, self._build_signs(items, pool))
        report.write_report(self.report_path, items)
        return items

    def _process_clips(self, items: Sequence[ImportItem], pool: RestartingProcessPool) -> None:
        directories = self.index_path.parent, self.output_directory
        process_clip = partial(clip_cache.process_clip, *directories, self.extraction_config)
        clips = [(item.row, item.gloss) for item in items if item.row]
        outcomes = pool.map_items(process_clip, clips, _CRASH_OUTCOME)
        outcomes = _report_progress(outcomes, len(clips), "Clips")
        for item, outcome in zip((item for item in items if item.row), outcomes, strict=True):
            item.outcome = outcome

    def _build_signs(
        self, items: Sequence[ImportItem], pool: RestartingProcessPool
    ) -> Iterator[StoredSign]:
        groups = defaultdict(list)
        for item, clip in select_accepted(sorted(items, key=lambda item: item.gloss)):
            groups[item.gloss].append((item, clip))
        clip_lists = ([clip for _, clip in group] for group in groups.values())
        rankings = _report_progress(pool.map_items(_rank_clips, clip_lists), len(groups), "Glosses")
        for (gloss, group), ranking in zip(groups.items(), rankings, strict=True):
            takes: list[SignTake] = []
            english_cells = (item.table_row.cells.get("english", "") for item, _ in group)
            meaning = labels.resolve_meaning(gloss, english_cells)
            for index, is_dominant, stroke in ranking:
                item, clip = group[index]
                item.role = "shown" if not takes else "dominant" if is_dominant else "other"
                item.notes += [meaning.note] if meaning.note else []
                take = SignTake(stroke, self._get_source(item.table_row), is_dominant)
                takes.append(take)
                if self.json_directory:
                    report.write_take_json(self.json_directory, item, clip, take, meaning.english)
            yield StoredSign(gloss, meaning.english, meaning.provenance, takes)

    def _get_source(self, table_row: TableRow) -> RecordingSource:
        name = table_row.cells.get("source", self.default_source.name)
        return RecordingSource(name, table_row.cells.get("licence", self.default_source.licence))


def _parse_items(table_rows: Sequence[TableRow]) -> list[ImportItem]:
    # Other sign languages are rejected, and must not affect how the ASL labels are read.
    row_labels = [row.cells.get("gloss", "") for row in table_rows]
    glosses = labels.map_labels_to_glosses(
        row.cells.get("gloss", "") for row in table_rows if is_asl_row(row)
    )
    items = [
        ImportItem(row, glosses.get(label, label))
        for row, label in zip(table_rows, row_labels, strict=True)
    ]
    first_lines: dict[tuple[object, ...], int] = {}
    for item in items:
        try:
            row = parse_row(item.table_row)
            labels.validate_gloss(item.gloss, row.english or "")
            key = row.file, row.animation, row.time_range, item.gloss
            first_line = first_lines.setdefault(key, item.table_row.line_number)
            if first_line != item.table_row.line_number:
                # A duplicate would be its own nearest neighbor in `rank_takes`.
                raise SignavoxError("duplicate", f"Line {first_line} has the same file and gloss.")
            item.row = row
        except SignavoxError as error:
            item.outcome = RejectedClip(error.code, error.message)
    return items


def _assign_dominant_hands(items: Sequence[ImportItem]) -> None:
    accepted = select_accepted(items)
    evidence = [
        HandEvidence(
            clip.analysis.left_log_odds,
            item.table_row.cells.get("signer", "").lower(),
            clip.analysis.appearance,
        )
        for item, clip in accepted
    ]
    for (item, clip), is_left_handed in zip(accepted, classify_clips(evidence), strict=True):
        analysis, side = clip.analysis, Side.LEFT if is_left_handed else Side.RIGHT
        try:
            check_hand_detection(analysis.detected_counts[side], analysis.end - analysis.start)
            item.outcome = replace(clip, dominant_side=side)
        except SignavoxError as error:
            item.outcome = RejectedClip(error.code, error.message)


def _rank_clips(clips: Sequence[AcceptedClip]) -> list[tuple[int, bool, Frames]]:
    strokes = [clip.load_stroke() for clip in clips]
    return [(index, is_dominant, strokes[index]) for index, is_dominant in rank_takes(strokes)]


def _report_progress[Item](items: Iterable[Item], total: int, label: str) -> Iterator[Item]:
    """Yield `items` with a progress bar on a terminal, or else a log line every 10%."""
    console = Console(stderr=True)
    if console.is_terminal:
        yield from track(items, label, total, console=console)
        return
    for count, item in enumerate(items, start=1):
        if count * 10 // total > (count - 1) * 10 // total:
            console.print(f"{label}: {count} of {total}")
        yield item
