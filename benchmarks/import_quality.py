"""Nearest-template accuracy of imported signs, against untrimmed clips and raw landmarks.

python benchmarks/import_quality.py SMPLX_INDEX.csv LANDMARKS_INDEX.csv

The first index needs several takes per gloss. The second must have some of the same glosses.
"""

import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from signavox.errors import SignavoxError
from signavox.lexicon.glosses import get_citation_form
from signavox.motion import dtw
from signavox.motion.frame import Frames
from signavox.motion.mirror import mirror_frames
from signavox.motion.rotations import FloatArray
from signavox.motion.skeleton import Side
from signavox_training.data.recordings.extraction import ExtractionConfig, extract_stroke
from signavox_training.data.recordings.handedness import HandEvidence, classify_clips
from signavox_training.data.recordings.index import IndexRow, parse_row, read_index
from signavox_training.data.recordings.labels import map_labels_to_glosses
from signavox_training.data.recordings.trimming import normalize_stance
from signavox_training.evaluate.judge import extract_hand_features
from signavox_training.evaluate.tracking import templates_2d

STEP_COUNT, BAND_RADIUS = 12, 3
# Exceeds the cost of any path within the Sakoe-Chiba band.
OUT_OF_BAND_COST = 1e6

type LabeledHands = Sequence[tuple[str, FloatArray]]


@dataclass(frozen=True)
class ImportedClip:
    gloss: str
    row: IndexRow
    frames: Frames
    stroke: Frames


def import_clips(index_path: Path, selected_glosses: set[str] | None = None) -> list[ImportedClip]:
    rows = list(map(parse_row, read_index(index_path)))
    glosses = map_labels_to_glosses(row.gloss for row in rows)
    config, results = ExtractionConfig(), []
    for row in rows:
        gloss, path = get_citation_form(glosses[row.gloss]), index_path.parent / row.file
        if selected_glosses is None or gloss in selected_glosses:
            try:
                results.append((gloss, row, *extract_stroke(path, row, row.gloss, config)))
            except SignavoxError as error:
                print(f"{row.file} is skipped: {error}")
    clips = []
    left_flags = classify_clips(
        [HandEvidence(a.left_log_odds, "", a.appearance) for *_, a in results]
    )
    for (gloss, row, frames, analysis), is_left_handed in zip(results, left_flags, strict=True):
        right_handed = mirror_frames(frames) if is_left_handed else frames
        is_idle = analysis.is_idle[Side.RIGHT if is_left_handed else Side.LEFT]
        stroke = normalize_stance(right_handed[analysis.start : analysis.end], is_idle)
        clips.append(ImportedClip(gloss, row, right_handed, stroke))
    return clips


def find_nearest_neighbors(motions: Sequence[Frames]) -> NDArray[np.intp]:
    """Return each motion's nearest other motion, by banded DTW on resampled judge features."""
    indices = [np.linspace(0, len(clip) - 1, STEP_COUNT).round().astype(int) for clip in motions]
    pairs = zip(motions, indices, strict=True)
    resampled = [extract_hand_features(motion)[rows] for motion, rows in pairs]
    features = np.array(resampled, float)
    references = features.swapaxes(0, 1).reshape(-1, features.shape[-1])
    steps = np.arange(STEP_COUNT)
    distances = np.empty((len(motions), len(motions)))
    for index, query in enumerate(features):
        costs = dtw.compute_pairwise_distances(query, references)
        costs = costs.reshape(STEP_COUNT, STEP_COUNT, -1)
        costs[np.abs(steps[:, None] - steps) > BAND_RADIUS] = OUT_OF_BAND_COST
        distances[index] = dtw.accumulate_costs(costs, dtw.SYMMETRIC)[-1, -1]
    np.fill_diagonal(distances, np.inf)
    return distances.argmin(axis=1)


def format_accuracy(templates: LabeledHands, queries: LabeledHands) -> str:
    templates = [(gloss, stroke) for gloss, stroke in templates if len(stroke)]
    matcher = templates_2d.TemplateMatcher2D([stroke for _, stroke in templates])
    pairs = [(gloss, templates[matcher.compute_costs(clip).argmin()][0]) for gloss, clip in queries]
    return f"{sum(expected == actual for expected, actual in pairs)} of {len(queries)}"


def main(smplx_index: Path, landmarks_index: Path) -> None:
    takes = import_clips(smplx_index)
    glosses = np.array([take.gloss for take in takes])
    for name, field in (("untrimmed", "frames"), ("trimmed", "stroke")):
        neighbors = find_nearest_neighbors([getattr(take, field) for take in takes])
        print(f"leave-one-out accuracy, {name}: {(glosses[neighbors] == glosses).mean():.1%}")

    clips = import_clips(landmarks_index, set(glosses))
    raw_hands, raw_strokes = [], []
    for clip in clips:
        landmarks = np.load(landmarks_index.parent / clip.row.file).astype(np.float32)
        width, height = clip.row.image_size or (1, 1)
        hands = templates_2d.extract_detected_points(landmarks, width / height)[1]
        raw_hands.append((clip.gloss, hands))
        raw_strokes.append((clip.gloss, templates_2d.trim_to_stroke(hands)))
    project, gloss_set = templates_2d.project_front_view, {clip.gloss for clip in clips}
    imported = [(clip.gloss, project(clip.stroke)) for clip in clips]
    take_strokes = [(take.gloss, project(take.stroke)) for take in takes]
    take_clips = [(take.gloss, project(take.frames)) for take in takes if take.gloss in gloss_set]
    variants = ("raw landmarks", raw_hands, raw_strokes), ("imported", imported, imported)
    for name, queries, templates in variants:
        print(f"{name}, as queries against the takes: {format_accuracy(take_strokes, queries)}")
        print(f"{name}, as templates for the takes: {format_accuracy(templates, take_clips)}")


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
