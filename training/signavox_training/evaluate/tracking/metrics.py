"""The metrics of `evaluate fit`, defined in docs/evaluation.md#landmark-fit."""

import csv
import re
import time
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from numpy.linalg import norm

from signavox.errors import SignavoxError
from signavox.formats.read import read_motion
from signavox.lexicon.lexicon import Lexicon
from signavox.motion.frame import Frames
from signavox.motion.interpolation import resample_frames
from signavox.motion.kinematics import compute_forward_kinematics
from signavox.motion.landmarks import reference_body
from signavox.motion.landmarks.fit import LandmarkStream, fit_landmarks
from signavox.motion.landmarks.hand_position import align_points_to_face
from signavox.motion.landmarks.layout import FACE, check_landmarks
from signavox.motion.landmarks.normalize import FOCAL_LENGTH, measure_shoulder_widths
from signavox.motion.landmarks.project import compute_landmark_positions, get_hand_joints
from signavox.motion.rotations import FloatArray, from_matrix
from signavox.motion.skeleton import Side
from signavox_starter import LEXICON_DIR
from signavox_training.data.recordings.index import resolve_recording_path
from signavox_training.evaluate.landmark_noise import refit
from signavox_training.evaluate.tracking import templates_2d
from signavox_training.lexicon_check.landmark_track import compute_hand_landmarks

type TrackingMetrics = dict[str, Any]
type LabeledSigns = Sequence[tuple[str, Frames]]

_WRISTS = [side.get_joint_index("wrist") for side in Side]
_STREAMED_CLIPS, _REFITTED_SIGNS, _HOLD_FRAMES = 20, 150, 20
_PHONOLOGY_COLUMNS = {"handshape": "Handshape.2.0", "location": "MinorLocation.2.0"}
_NEIGHBOR_COUNT = 5
_VARIANTS = ("raw", "fitted")


@dataclass
class _LandmarkClip:
    gloss: str
    landmarks: FloatArray
    fps: float
    aspect: float

    @cached_property
    def raw_hands(self) -> FloatArray:
        return templates_2d.extract_detected_points(self.landmarks, self.aspect)[1]

    @cached_property
    def frames(self) -> Frames:
        return fit_landmarks(self.landmarks, self.fps, self.aspect)

    @cached_property
    def joints(self) -> FloatArray:
        return compute_hand_landmarks(self.frames)

    def get_hands(self, variant: str) -> FloatArray:
        return self.raw_hands if variant == "raw" else self.joints[..., :2]


def compute_tracking_metrics(
    index_path: Path, motion_index_path: Path | None, asl_lex_path: Path | None, clip_count: int
) -> TrackingMetrics:
    rows = _read_rows(index_path, "file", "fps", "width", "height")
    clips = [_read_clip(index_path.parent, row) for row in rows]
    sample = [clip for clip in _take_sample(clips, clip_count) if np.isfinite(clip.raw_hands).any()]
    if not sample:
        raise SignavoxError("invalid_index", f"No sampled clip in {index_path} contains a hand.")
    lexicon = Lexicon.from_directories([LEXICON_DIR])
    written_signs = [(gloss, lexicon.get_sign(gloss).frames) for gloss in lexicon.entries]
    sources = {"written": [sign for sign in written_signs if not sign[0].startswith("fs-")]}
    if motion_index_path:
        rows = _read_rows(motion_index_path, "file", "gloss")
        sources["motion"] = [_read_sign(motion_index_path.parent, row) for row in rows]
    metrics: TrackingMetrics = {
        "clips": len(sample),
        "reprojection_shoulder_widths": _measure_reprojection(sample),
        "jerk_mm_per_frame_cubed": {name: _measure_jerk(sample, name) for name in _VARIANTS},
        "times_real_time": _measure_speed(_take_sample(sample, _STREAMED_CLIPS)),
        "recognition": {
            name: _measure_recognition(clips, signs, trim=name == "motion")
            for name, signs in sources.items()
        },
        "refit": {name: _measure_refit_errors(signs) for name, signs in sources.items()},
        "held_sign_mm_per_frame": _measure_hold_jitter(written_signs),
    }
    if asl_lex_path:
        metrics["neighbours_agree"] = _measure_neighbor_agreement(clips, sample, asl_lex_path)
    return metrics


def _measure_reprojection(clips: Sequence[_LandmarkClip]) -> TrackingMetrics:
    errors = defaultdict(list)
    for clip in clips:
        width = np.nanmedian(measure_shoulder_widths(clip.landmarks, clip.aspect))
        distance = FOCAL_LENGTH * reference_body.SHOULDER_WIDTH / width
        centers = clip.joints.mean(axis=2, keepdims=True)
        scale = distance / np.maximum(distance - centers[..., 2:] + reference_body.ORIGIN[2], 0.05)
        magnified = (centers + scale * (clip.joints - centers))[..., :2]
        face, hands = templates_2d.extract_detected_points(clip.landmarks, clip.aspect)
        fitted_pose = compute_landmark_positions(compute_forward_kinematics(clip.frames))[0]
        face_aligned = align_points_to_face(hands, face, fitted_pose[:, FACE, :2])[0]
        for name, offsets in {
            "orthographic": clip.joints[..., :2] - hands,
            "magnified_hands": magnified - hands,
            "magnified_hands_own_face": magnified - face_aligned,
        }.items():
            errors[name].append(norm(offsets, axis=-1) / reference_body.SHOULDER_WIDTH)
    return {name: _summarize_errors(arrays) for name, arrays in errors.items()}


def _measure_jerk(clips: Sequence[_LandmarkClip], variant: str) -> TrackingMetrics:
    """Summarize the third difference, over frames with a detected hand for either `variant`."""
    tracks = (np.where(np.isnan(clip.raw_hands), np.nan, clip.get_hands(variant)) for clip in clips)
    return _summarize_errors(1000 * norm(np.diff(track, 3, axis=0), axis=-1) for track in tracks)


def _measure_speed(clips: Sequence[_LandmarkClip]) -> TrackingMetrics:
    """Return clip seconds per CPU second, for batch fitting and for 1 or 8 frames per push."""
    total_seconds = sum(len(clip.landmarks) / clip.fps for clip in clips)
    metrics = {}
    for name, chunk_size in (("whole", 0), ("pushed_1", 1), ("pushed_8", 8)):
        start_time = time.process_time()
        for clip in clips:
            if not chunk_size:
                fit_landmarks(clip.landmarks, clip.fps, clip.aspect)
                continue
            stream = LandmarkStream(clip.fps, clip.aspect)
            for start in range(0, len(clip.landmarks), chunk_size):
                stream.push(clip.landmarks[start : start + chunk_size])
            stream.finish()
        metrics[name] = round(total_seconds / (time.process_time() - start_time))
    return metrics


def _measure_recognition(
    clips: Sequence[_LandmarkClip], signs: LabeledSigns, trim: bool
) -> TrackingMetrics:
    strokes = [(gloss, templates_2d.project_front_view(frames)) for gloss, frames in signs]
    if trim:
        strokes = [(gloss, templates_2d.trim_to_stroke(hands)) for gloss, hands in strokes]
    labels = np.array([_strip_variant(gloss) for gloss, stroke in strokes if len(stroke)])
    queries = [clip for clip in clips if clip.gloss and _strip_variant(clip.gloss) in labels]
    metrics: TrackingMetrics = {"clips": len(queries), "glosses": len(set(labels))}
    if not queries:
        return metrics
    matcher = templates_2d.TemplateMatcher2D([stroke for _, stroke in strokes if len(stroke)])
    for variant in _VARIANTS:
        ranks = np.empty(len(queries), int)
        for index, clip in enumerate(queries):
            ranking = labels[matcher.compute_costs(clip.get_hands(variant)).argsort()]
            ranks[index] = list(dict.fromkeys(ranking)).index(_strip_variant(clip.gloss))
        metrics[variant] = {f"top_{k}": round(float((ranks < k).mean()), 3) for k in (1, 5)}
    return metrics


def _measure_neighbor_agreement(
    clips: Sequence[_LandmarkClip], sample: Sequence[_LandmarkClip], table_path: Path
) -> TrackingMetrics:
    """Return how often the nearest raw clips of other signs match in handshape and location."""
    codes = {
        _normalize_gloss(row["EntryID"]): [row[column] for column in _PHONOLOGY_COLUMNS.values()]
        for row in _read_rows(table_path, "EntryID", *_PHONOLOGY_COLUMNS.values())
    }
    strokes = [
        (name, stroke)
        for clip in clips
        if (name := _normalize_gloss(clip.gloss)) in codes
        and len(stroke := templates_2d.trim_to_stroke(clip.raw_hands))
    ]
    queries = [(name, clip) for clip in sample if (name := _normalize_gloss(clip.gloss)) in codes]
    metrics: TrackingMetrics = {"clips": len(queries), "templates": len(strokes)}
    if not (queries and strokes):
        return metrics
    matcher = templates_2d.TemplateMatcher2D([stroke for _, stroke in strokes])
    names = np.array([name for name, _ in strokes])
    template_codes = np.array([codes[name] for name in names])
    for variant in _VARIANTS:
        matches = []
        for name, clip in queries:
            costs = np.where(names == name, np.inf, matcher.compute_costs(clip.get_hands(variant)))
            matches.append(template_codes[costs.argsort()[:_NEIGHBOR_COUNT]] == codes[name])
        fractions = np.concatenate(matches).mean(axis=0).round(3).tolist()
        metrics[variant] = dict(zip(_PHONOLOGY_COLUMNS, fractions, strict=True))
    return metrics


def _measure_refit_errors(signs: LabeledSigns) -> TrackingMetrics:
    """Return raised hands' errors in position, palm orientation and palm-relative fingertips."""
    rng, errors = np.random.default_rng(0), defaultdict(list)
    for _, frames in _take_sample(signs, _REFITTED_SIGNS):
        poses = [compute_forward_kinematics(motion) for motion in (frames, refit(frames, rng))]
        expected, actual = joints = np.stack([get_hand_joints(pose) for pose in poses])
        palms = np.stack([pose.orientations[:, _WRISTS] for pose in poses])
        fingertips, wrists = joints[..., 4::4, :], joints[..., :1, :]
        tips = (fingertips - wrists) @ palms
        offsets_mm = 1000 * (actual - expected).mean(axis=2)
        for name, error in {
            "across_mm": norm(offsets_mm[..., :2], axis=-1),
            "depth_mm": np.abs(offsets_mm[..., 2]),
            "palm_degrees": np.degrees(norm(from_matrix(palms[0].mT @ palms[1]), axis=-1)),
            "fingertips_mm": 1000 * norm(tips[0] - tips[1], axis=-1).mean(axis=-1),
        }.items():
            errors[name].append(error[templates_2d.compute_hand_activity(expected) == 1])
    return {name: _summarize_errors(arrays) for name, arrays in errors.items()}


def _measure_hold_jitter(signs: LabeledSigns) -> TrackingMetrics:
    """Return the right hand's per-frame joint displacement when a static pose is refitted."""
    rng, signs = np.random.default_rng(0), _take_sample(signs, _STREAMED_CLIPS)
    holds = (refit(frames[-1:].repeat(_HOLD_FRAMES, axis=0), rng) for _, frames in signs)
    tracks = (compute_hand_landmarks(frames)[:, Side.RIGHT] for frames in holds)
    return _summarize_errors(1000 * norm(np.diff(track, axis=0), axis=-1) for track in tracks)


def _read_rows(path: Path, *required_columns: str) -> list[dict[str, str]]:
    try:
        # The ASL-LEX table has invalid UTF-8 in unused columns.
        with path.open(encoding="utf-8-sig", errors="replace", newline="") as file:
            rows = [row for row in csv.DictReader(file, restval="") if any(row.values())]
    except (OSError, csv.Error) as error:
        raise SignavoxError("invalid_index", f"Cannot read {path}: {error}") from None
    for column in required_columns:
        if not rows or column not in rows[0]:
            raise SignavoxError("invalid_index", f"{path} has no rows with the column {column!r}.")
    return rows


def _read_clip(directory: Path, row: dict[str, str]) -> _LandmarkClip:
    try:
        content = np.load(resolve_recording_path(directory, row["file"]))
        landmarks = content if isinstance(content, np.ndarray) else content["landmarks"]
        check_landmarks(landmarks)
        aspect = float(row["width"]) / float(row["height"])
        return _LandmarkClip(row.get("gloss", ""), landmarks, float(row["fps"]), aspect)
    except (SignavoxError, ValueError, KeyError, EOFError, ZeroDivisionError) as error:
        raise SignavoxError("invalid_file", f"{row['file']}: {error}") from None


def _read_sign(directory: Path, row: dict[str, str]) -> tuple[str, Frames]:
    path = resolve_recording_path(directory, row["file"])
    clip = read_motion(path, fps=float(row.get("fps") or 0) or None)
    return row["gloss"], resample_frames(clip.frames, clip.fps)


def _normalize_gloss(gloss: str) -> str:
    return re.sub(r"[\W_]", "", gloss.lower())


def _strip_variant(gloss: str) -> str:
    return _normalize_gloss(gloss).rstrip("0123456789") or gloss


def _take_sample[Item](items: Sequence[Item], count: int) -> list[Item]:
    return [items[index] for index in np.unique(np.linspace(0, len(items) - 1, count).astype(int))]


def _summarize_errors(arrays: Iterable[FloatArray]) -> TrackingMetrics:
    median, p90 = np.nanpercentile(np.concatenate([array.ravel() for array in arrays]), [50, 90])
    return {"median": float(f"{median:.3g}"), "p90": float(f"{p90:.3g}")}
