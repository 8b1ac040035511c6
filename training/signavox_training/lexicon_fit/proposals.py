"""Fits every sign of an index, and writes the accepted entries as a `.signs` file."""

import logging
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from signavox.atomic_write import write_atomically
from signavox.errors import SignavoxError
from signavox.lexicon.lexicon import Lexicon
from signavox.lexicon.notation import NOTATION_FORMAT_VERSION, parse_entry
from signavox.lexicon.recorded import RecordedEntry
from signavox.lexicon.review import add_default_entries, format_heading
from signavox.lexicon.sign import LexiconEntry, WrittenSign
from signavox_training.lexicon_check.asl_citizen import get_base_name
from signavox_training.lexicon_check.asl_lex import AslLexCoding
from signavox_training.lexicon_check.contact_sheet import FrameStrip
from signavox_training.lexicon_check.landmark_track import LandmarkTrack
from signavox_training.lexicon_fit.fitter import Proposal, SignFitter
from signavox_training.lexicon_fit.formatting import format_sign
from signavox_training.lexicon_fit.targets import FitTarget
from signavox_training.lexicon_fit.tracks import HandTrack, build_recorded_track
from signavox_training.lexicon_fit.variants import SignerTrack
from signavox_training.tasks.recognition.recorded_clips import read_keypoints

logger = logging.getLogger(__name__)

type FitResult = tuple[LexiconEntry, Proposal]

_WRITTEN_CELLS, _RECORDED_CELLS = 3, 4


def fit_targets(
    fitter: SignFitter,
    targets: Iterable[FitTarget],
    table: Mapping[str, AslLexCoding],
    rewrite: bool = False,
) -> Iterator[FitResult]:
    """With `rewrite`, a sign is written anew even if it has an entry."""
    codings_by_name = defaultdict(list)
    for name, coding in table.items():
        codings_by_name[get_base_name(name)].append(coding)
    for target in targets:
        entry = target.entry
        codings = codings_by_name[get_base_name(entry.gloss)]
        if reason := find_exclusion(entry):
            yield entry, Proposal("unchanged", reason)
        elif not (tracks := read_tracks(target)):
            yield entry, Proposal("rejected", "no recording has a tracked hand")
        elif entry.written.keys and not rewrite:
            yield entry, fitter.correct_entry(entry, tracks, codings)
        else:
            yield entry, fitter.write_entry(tracks, codings)


def find_exclusion(entry: LexiconEntry) -> str | None:
    if entry.gloss.startswith("fs-") or entry.gloss[:1].isdigit():
        return "letters and numbers are not fitted"
    if isinstance(entry, RecordedEntry) or entry.status == "reviewed":
        return "a recorded or reviewed sign is not fitted"
    if entry.written.aim:
        return "a sign with spatial agreement is not fitted"
    try:
        parse_entry(f"{format_heading(entry)}\n  status rejected", ())
    except SignavoxError as error:
        return f"invalid heading, {error.message}"
    return None


def read_tracks(target: FitTarget) -> list[SignerTrack]:
    """Skip unusable recordings. Each row without a `signer` counts as a different person."""
    tracks = []
    for path, row in target.recordings:
        try:
            track = build_recorded_track(read_keypoints((path, row)))
        except SignavoxError as error:
            logger.warning("Skipped %s: %s", row.file, error.message)
        else:
            tracks += [SignerTrack(row.signer or str(path), track)] if track else []
    return tracks


def save_proposals(results: Sequence[FitResult], lexicon: Lexicon, path: Path) -> None:
    changes = [
        (entry, proposal.candidate.written, f"{proposal.verdict}: {proposal.detail}")
        for entry, proposal in results
        if proposal.is_accepted and proposal.candidate
    ]
    save_entries(changes, lexicon, path)


def save_entries(
    changes: Iterable[tuple[LexiconEntry, WrittenSign, str]], lexicon: Lexicon, path: Path
) -> None:
    """Write each entry with a new form and a comment, but no status, to load after `lexicon`."""
    entries, comments = {}, {}
    for entry, written, comment in changes:
        lines = format_sign(replace(written, head=entry.written.head, face=entry.written.face))
        lines += [f"  recording {entry.recording}"] * bool(entry.recording)
        entries[entry.gloss] = replace(entry, source_lines=tuple(lines), status="described")
        comments[entry.gloss] = comment
    add_default_entries(lexicon, entries)
    blocks = [f"format {NOTATION_FORMAT_VERSION}"]
    for gloss, entry in entries.items():
        comment = comments.get(gloss, "unchanged: the default sign of a word in this file")
        status = [f"  status {entry.status}"] * (entry.status != "described")
        blocks.append(
            "\n".join([f"# {comment}", format_heading(entry), *status, *entry.source_lines])
        )
    try:
        with write_atomically(path) as temporary_path:
            temporary_path.write_text("\n\n".join(blocks) + "\n", encoding="utf-8")
    except OSError as error:
        raise SignavoxError("invalid_output", f"Cannot write {path}: {error}") from error


def format_summary(results: Sequence[FitResult]) -> str:
    counts = Counter(proposal.verdict for _, proposal in results)
    return ", ".join(f"{count} {verdict}" for verdict, count in sorted(counts.items()))


def build_frame_strips(results: Sequence[FitResult]) -> list[FrameStrip]:
    """Pair each fitted sign with the most typical of its recordings."""
    strips = []
    for entry, proposal in results:
        if proposal.candidate:
            views = {
                "written": _build_view(proposal.candidate.track, _WRITTEN_CELLS),
                "recorded": _build_view(proposal.tracks[0].stroke, _RECORDED_CELLS),
            }
            strips.append(FrameStrip(f"{entry.gloss} {proposal.verdict}: {proposal.detail}", views))
    return strips


def _build_view(track: HandTrack, cell_count: int) -> tuple[LandmarkTrack, list[int]]:
    points = track.outlines + np.pad(track.centers, ((0, 0), (0, 0), (0, 1)))[:, :, None]
    steps = np.linspace(0, len(track) - 1, cell_count).round().astype(int).tolist()
    return LandmarkTrack(points, track.activity > 0.5), steps
