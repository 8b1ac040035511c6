"""Checks of written signs against recordings, and status updates in `.signs` files."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

from signavox.errors import SignavoxError
from signavox.lexicon.glosses import get_citation_form, normalize_gloss
from signavox.lexicon.notation import NOTATION_SUFFIX, Notation, load_notation
from signavox.lexicon.sign import NO_RECORDING, EntryStatus, LexiconEntry, Sign
from signavox.lexicon.synthesis import synthesize_sign
from signavox_starter import LEXICON_DIR
from signavox_training.lexicon_check import comparison, plausibility
from signavox_training.lexicon_check.asl_citizen import AslCitizenDataset, normalize_sign_name
from signavox_training.lexicon_check.asl_lex import AslLexCoding
from signavox_training.lexicon_check.contact_sheet import FrameStrip, save_contact_sheets
from signavox_training.lexicon_check.description import describe_recording, select_key_steps
from signavox_training.lexicon_check.landmark_track import TIME_STEP_COUNT, build_stroke_track
from signavox_training.lexicon_check.notation_terms import HandshapeMatcher

type Verdict = Literal["matched", "differs", "described"]
type AslLexTable = Mapping[str, AslLexCoding]

_STATUS_PATTERN = re.compile(r"\s+status\s")
_HEADING_PATTERN = re.compile(r"[^\s#]|#[A-Z]{2}")
_HANDSHAPES_PATH = LEXICON_DIR / f"handshapes{NOTATION_SUFFIX}"
# Time steps on contact sheets, for --describe and for a written sign.
_DESCRIBED_STEPS = range(1, TIME_STEP_COUNT, 4)
_WRITTEN_STEPS = comparison.QUERY_TIME_STEPS[[0, 5, -1]].tolist()
_UNUSABLE_LABEL = "dominant hand not tracked"


@dataclass(frozen=True)
class CheckOptions:
    sheet_path: Path | None
    failing_only: bool
    show_hints: bool
    update_statuses: bool
    reject_failing: bool


@dataclass(frozen=True)
class SignCheckResult:
    entry: LexiconEntry
    verdict: Verdict
    coding: AslLexCoding | None
    recording_name: str = ""
    rank: int = 0
    higher_ranked_names: Sequence[str] = ()
    track_comparison: comparison.TrackComparison | None = None

    def format_report(self, matcher: HandshapeMatcher, show_hints: bool) -> list[str]:
        """Return the report's lines. A matched sign has one line unless `show_hints` is set."""
        heading, lines = f"{self.entry.gloss} {self.verdict}", []
        is_verbose = show_hints or self.verdict == "differs"
        if self.track_comparison:
            heading += f" {self.recording_name} rank {self.rank}"
            if is_verbose and self.higher_ranked_names:
                heading += f" (behind {' '.join(self.higher_ranked_names)})"
            lines = self.track_comparison.format_hints(matcher) if is_verbose else []
        elif self.recording_name:
            heading += f" ({self.recording_name}: {_UNUSABLE_LABEL})"
        if self.coding and (mismatches := self.coding.find_mismatches(self.entry.written)):
            if is_verbose or not self.track_comparison:
                lines.append(f"ASL-LEX differs in {', '.join(mismatches)}: {self.coding}")
            else:
                heading += f" (ASL-LEX differs in {', '.join(mismatches)})"
        return [heading, *(f"  {line}" for line in lines)]


def check_sign(
    entry: LexiconEntry, sign: Sign, dataset: AslCitizenDataset, table: AslLexTable
) -> SignCheckResult:
    """Compare `sign` with `entry.recording`, or else with the nearest variant of its gloss."""
    variants = dataset.find_by_entry(entry)
    usable_variants = [recording for recording in variants if recording.is_usable]
    if not usable_variants:
        name = variants[0].name if variants else ""
        table_key = normalize_sign_name(name or get_citation_form(entry.gloss))
        coding = None if entry.recording == NO_RECORDING else table.get(table_key)
        return SignCheckResult(entry, "described", coding, name)
    written = build_stroke_track(sign.frames)
    distances = dataset.gallery.compute_distances(written)
    recording = min(usable_variants, key=lambda variant: float(distances[variant.index].min()))
    recorded, coding = recording.track, table.get(normalize_sign_name(recording.name))
    if coding and coding.is_two_handed == written.is_two_handed != recorded.is_two_handed:
        if written.is_two_handed:
            # The recording's non-dominant hand is out of frame or occluded.
            written = written.to_one_handed()
            distances = dataset.gallery.compute_distances(written)
        else:
            # The recording's second hand is idle or a false detection.
            recorded = recorded.to_one_handed()
            gallery = comparison.TrackGallery(comparison.stack_track_features([recorded]))
            distances[recording.index] = gallery.compute_distances(written)[0]
    result = comparison.compare_tracks(written, recorded, distances[recording.index])
    if coding and coding.confirms_handshape(entry.written):
        result = replace(result, handshape_confirmed=True)
    ranking = distances.min(axis=1).argsort(kind="stable").tolist()
    rank, max_rank = ranking.index(recording.index) + 1, comparison.compute_max_rank(len(ranking))
    verdict: Verdict = "differs" if rank > max_rank or result.mismatched_parameters else "matched"
    higher_names = [dataset.names[index] for index in ranking[: min(rank - 1, 3)]]
    return SignCheckResult(entry, verdict, coding, recording.name, rank, higher_names, result)


def list_recordings(substrings: Sequence[str], dataset: AslCitizenDataset) -> None:
    keys = [normalize_sign_name(substring) for substring in substrings]
    for name in dataset.names:
        if not keys or any(key in normalize_sign_name(name) for key in keys):
            print(name if dataset[name].is_usable else f"{name} ({_UNUSABLE_LABEL})")


def describe_recordings(
    names: Sequence[str], dataset: AslCitizenDataset, table: AslLexTable, sheet_path: Path | None
) -> None:
    matcher, strips = HandshapeMatcher(load_notation([_HANDSHAPES_PATH]).handshapes), []
    for name in names:
        try:
            variants = dataset.find_by_name(name)
        except SignavoxError:
            if normalize_sign_name(name) not in table:
                raise
            print(f"{name} (no recording): {table[normalize_sign_name(name)]}")
            continue
        for recording in variants:
            coding = table.get(normalize_sign_name(recording.name))
            print(*describe_recording(recording, coding, matcher), sep="\n")
            views = {"recorded": (recording.track, _DESCRIBED_STEPS)}
            strips.append(FrameStrip(recording.name, views))
    if sheet_path:
        print(*save_contact_sheets(strips, sheet_path))


def check_entries(
    names: Sequence[str], dataset: AslCitizenDataset, table: AslLexTable, options: CheckOptions
) -> bool:
    """Check the files and glosses in `names`. Return whether every non-rejected sign passed."""
    notation, entries = _load_entries(names)
    shapes, matcher = notation.handshapes, HandshapeMatcher(notation.handshapes)
    signs = [synthesize_sign(entry.gloss, entry.written, shapes, "lexicon") for entry in entries]
    active_signs = [sign for sign in signs if sign.gloss in notation.entries]
    originals = {second: first for first, second in plausibility.find_duplicate_signs(active_signs)}
    results, statuses, strips, implausible_count, all_passed = [], [], [], 0, True
    for entry, sign in zip(entries, signs, strict=True):
        result = check_sign(entry, sign, dataset, table)
        violations = plausibility.find_violations(sign, entry.written)
        if entry.gloss in originals:
            violations.append(f"duplicates the motion of {originals[entry.gloss]}")
        has_failed = bool(violations) or result.verdict == "differs"
        status = _select_status(result, has_failed, options.reject_failing)
        all_passed &= not has_failed or status == "rejected"
        implausible_count += bool(violations)
        results.append(result)
        statuses.append((entry, status))
        if has_failed or not options.failing_only:
            report = result.format_report(matcher, options.show_hints)
            print(*report, *(f"  body!: {violation}" for violation in violations), sep="\n")
            views = {"written": (build_stroke_track(sign.frames), _WRITTEN_STEPS)}
            if result.track_comparison:
                recorded = result.track_comparison.recorded
                views["recorded"] = recorded, select_key_steps(recorded)
            strips.append(FrameStrip(report[0], views))
    counts = Counter(result.verdict for result in results)
    ranks = [result.rank for result in results if result.rank]
    print(
        f"{counts['matched']} matched, {counts['differs']} differ, {counts['described']} described;"
        f" {implausible_count} with plausibility violations; of {len(ranks)} compared,"
        f" {ranks.count(1)} rank first and {sum(rank <= 10 for rank in ranks)} in the top ten"
    )
    if options.update_statuses:
        _write_statuses(statuses)
    if options.sheet_path:
        print(*save_contact_sheets(strips, options.sheet_path))
    return all_passed


def _load_entries(names: Sequence[str]) -> tuple[Notation, list[LexiconEntry]]:
    """Load files in `names` with only the starter's handshapes, isolating them from other files."""
    is_file = {name: name.lower().endswith(NOTATION_SUFFIX) for name in names}
    paths = [Path(name) for name in names if is_file[name]]
    glosses = [normalize_gloss(name) for name in names if not is_file[name]]
    notation = load_notation([_HANDSHAPES_PATH, *paths] if paths else [LEXICON_DIR])
    rejected = {gloss: entry for gloss, entry in notation.rejected.items() if entry.written.keys}
    entries = notation.entries | rejected
    if unknown_glosses := ", ".join(gloss for gloss in glosses if gloss not in entries):
        raise SignavoxError("unknown_gloss", f"No sign is written for {unknown_glosses}.")
    return notation, [entries[gloss] for gloss in dict.fromkeys(glosses or entries)]


def _select_status(result: SignCheckResult, has_failed: bool, reject_failing: bool) -> EntryStatus:
    """Preserve `reviewed` and `rejected`, because a reviewer may have set either."""
    if result.entry.status in ("reviewed", "rejected"):
        return result.entry.status
    if has_failed and reject_failing and not result.entry.gloss.startswith("fs-"):
        return "rejected"
    return "matched" if result.verdict == "matched" and not has_failed else "described"


def _write_statuses(new_statuses: Iterable[tuple[LexiconEntry, EntryStatus]]) -> None:
    """Rewrite the `status` lines of changed entries, and preserve all other lines."""
    statuses_by_path: dict[Path, dict[int, EntryStatus]] = {}
    for entry, status in new_statuses:
        if status != entry.status:
            file_name, _, line_number = entry.source_location.rpartition(":")
            statuses_by_path.setdefault(Path(file_name), {})[int(line_number)] = status
    for path, statuses in statuses_by_path.items():
        lines, in_changed_entry = [], False
        for number, line in enumerate(path.read_text(encoding="utf-8-sig").split("\n"), start=1):
            if _HEADING_PATTERN.match(line):
                in_changed_entry = number in statuses
            if not (in_changed_entry and _STATUS_PATTERN.match(line)):
                lines.append(line)
            if statuses.get(number, "described") != "described":
                lines.append(f"  status {statuses[number]}")
        path.write_text("\n".join(lines), encoding="utf-8")
