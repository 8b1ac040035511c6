"""Sign preservation and transition quality in sentences of randomly sampled lexicon entries."""

from collections.abc import Iterator
from itertools import batched, pairwise
from statistics import fmean
from typing import get_args

import numpy as np
from scipy.signal import find_peaks
from scipy.spatial.distance import cdist

from signavox.compose.braid.pipeline import BraidPipeline
from signavox.compose.braid.rotation_deltas import compute_joint_angle_distances
from signavox.compose.composer import ComposeOptions, Composer, TransitionMethod
from signavox.lexicon.glosses import get_citation_form
from signavox.lexicon.lexicon import Lexicon
from signavox.lexicon.sentence import Sentence
from signavox.limits import Limits
from signavox.motion.clip import Clip
from signavox.motion.collision.clearances import compute_clearances
from signavox.motion.frame import FPS, Frames
from signavox.motion.kinematics import compute_forward_kinematics
from signavox.motion.landmarks.project import WIDE_CAMERA, project
from signavox.motion.rotations import FloatArray
from signavox.motion.skeleton import Side
from signavox.recognition.recognizer import SignRecognizer
from signavox.recognition.turn_recognizer import recognize_landmarks
from signavox_training.evaluate.braid.metrics import MetricsBySystem
from signavox_training.evaluate.judge import TemplateRecognizer
from signavox_training.lexicon_check.plausibility import sample_finger_bones

_SIGNS_PER_SENTENCE = 8
_MIN_REVERSAL_METERS = 0.02
_CONTACT_GAP_METERS = 0.005
# Distance between bone axes. Fingers in contact are 16 mm apart.
_PENETRATION_METERS = 0.009
_WRISTS = [side.get_joint_index("wrist") for side in Side]


def _sample_glosses(lexicon: Lexicon, count: int) -> list[str]:
    glosses = sorted(gloss for gloss in lexicon.entries if not gloss.startswith("fs-"))
    return list(np.random.default_rng(0).permutation(glosses)[:count].tolist())


def _compose_clips(
    braid: BraidPipeline, lexicon: Lexicon, glosses: list[str]
) -> Iterator[tuple[str, list[Clip]]]:
    """Yield each transition method with its clips, one for each sentence."""
    composer = Composer(lexicon, Limits(), braid)
    sentences = [Sentence(glosses=g) for g in batched(glosses, _SIGNS_PER_SENTENCE, strict=False)]
    for method in get_args(TransitionMethod):
        options = ComposeOptions(transition=method, posture=False)
        yield method, [composer.compose_sentences([s], options).clip for s in sentences]


def _extract_strokes(clips: list[Clip]) -> list[tuple[str, Frames]]:
    return [(s.gloss, clip.frames[s.start : s.end]) for clip in clips for s in clip.signs]


def _compute_fingertips(frames: Frames) -> FloatArray:
    return compute_forward_kinematics(frames).fingertips


def _compute_path_lengths(fingertips: FloatArray) -> FloatArray:
    return np.asarray(np.linalg.norm(np.diff(fingertips, axis=0), axis=-1).sum(axis=0))


def measure_sign_preservation(
    braid: BraidPipeline, lexicon: Lexicon, sign_count: int
) -> MetricsBySystem:
    """Score each transition method on `sign_count` entries, which are the recognizer's classes."""
    glosses = _sample_glosses(lexicon, sign_count)
    references = {gloss: lexicon.get_sign(gloss).frames for gloss in glosses}
    recognizer, metrics = TemplateRecognizer(references.items()), {}
    for method, clips in _compose_clips(braid, lexicon, glosses):
        strokes = _extract_strokes(clips)
        undershoots, path_ratios = np.array(
            [_compare_paths(references[g], f) for g, f in strokes]
        ).T
        frame_count = sum(clip.signs[-1].end - clip.signs[0].start for clip in clips)
        # `interpolate` copies each stroke, so its "recognised" is the isolated-sign accuracy.
        metrics[method] = {
            "recognised": fmean(recognizer.rank(frames)[0][0] == g for g, frames in strokes),
            "sentences read whole": fmean(
                list(recognizer.read(clip.frames)) == [span.gloss for span in clip.signs]
                for clip in clips
            ),
            "path missed, mm, 99th percentile": 1000 * float(np.percentile(undershoots, 99)),
            "path kept, 1st percentile": float(np.percentile(path_ratios, 1)),
            "contacts kept": _compute_contact_retention(references, strokes),
            "signs a second": FPS * len(strokes) / frame_count,
            "fastest joint at a seam, over its real top speed": max(
                _compute_max_speed_ratio(clip, braid.joint_speeds) for clip in clips
            ),
        }
    return metrics


def _compute_contact_retention(
    references: dict[str, Frames], strokes: list[tuple[str, Frames]]
) -> float:
    """Return the fraction of contacts with the head, torso or other arm that `strokes` keep."""
    reference_gaps, gaps = (
        np.array([np.hstack(compute_clearances(frames)) for frames in motions])
        for motions in ([references[g] for g, _ in strokes], [frames for _, frames in strokes])
    )
    is_kept = gaps[reference_gaps < _CONTACT_GAP_METERS] < 2 * _CONTACT_GAP_METERS
    return float(is_kept.mean()) if len(is_kept) else 1.0


def measure_recognizer_accuracy(
    braid: BraidPipeline, lexicon: Lexicon, sign_count: int, recognizer: SignRecognizer
) -> MetricsBySystem:
    """Score isolated signs and each transition method with `recognizer`, on projected landmarks."""
    glosses, composer, metrics = (
        _sample_glosses(lexicon, sign_count),
        Composer(lexicon, Limits()),
        {},
    )
    options = ComposeOptions(posture=False)
    isolated = [composer.compose_sentences([Sentence(glosses=(g,))], options).clip for g in glosses]
    for method, clips in (("alone", isolated), *_compose_clips(braid, lexicon, glosses)):
        is_found, is_exact = [], []
        for clip in clips:
            landmarks = project(clip.frames, WIDE_CAMERA)
            signs = recognize_landmarks(recognizer, landmarks, FPS, WIDE_CAMERA.aspect).signs
            actual, expected = (
                [get_citation_form(s.gloss) for s in x] for x in (signs, clip.signs)
            )
            is_found += [gloss in actual for gloss in expected]
            is_exact.append(actual == expected)
        metrics[method] = {"signs found": fmean(is_found), "sentences exact": fmean(is_exact)}
    return metrics


def _compare_paths(reference_frames: Frames, composed_frames: Frames) -> tuple[float, float]:
    """Return the maximum per-axis fingertip undershoot in meters, and the path length ratio."""
    reference, composed = map(_compute_fingertips, (reference_frames, composed_frames))
    undershoot = np.max([reference.max(0) - composed.max(0), composed.min(0) - reference.min(0)])
    # The added centimeter keeps the ratio defined for stationary signs.
    lengths = [float(_compute_path_lengths(track).max()) + 0.01 for track in (reference, composed)]
    return float(undershoot), lengths[1] / lengths[0]


def _compute_max_speed_ratio(clip: Clip, joint_speeds: FloatArray) -> float:
    in_transition = np.ones(len(clip.frames) - 1, bool)
    for span in clip.signs:
        in_transition[span.start : span.end - 1] = False
    speeds = compute_joint_angle_distances(clip.frames[:-1], clip.frames[1:])
    return float((speeds[in_transition] / joint_speeds).max())


def measure_transition_quality(
    braid: BraidPipeline, lexicon: Lexicon, sign_count: int
) -> MetricsBySystem:
    """Measure lost repetitions, hand collisions and acceleration for each transition method."""
    metrics: MetricsBySystem = {}
    for method, clips in _compose_clips(braid, lexicon, _sample_glosses(lexicon, sign_count)):
        row = metrics[method] = {}
        strokes = _extract_strokes(clips)
        counts = [_count_reversals(lexicon.get_sign(g).frames, frames) for g, frames in strokes]
        if is_preserved := [actual >= expected for expected, actual in counts if expected >= 2]:
            row["repeated signs that keep every reversal"] = fmean(is_preserved)
        measurements = [
            _measure_transition(clip.frames[first.end - 2 : second.start + 2])
            for clip in clips
            for first, second in pairwise(clip.signs)
        ]
        if measurements:
            distances, accelerations, speeds = np.array(measurements).T
            row["transitions with one hand in the other"] = fmean(distances < _PENETRATION_METERS)
            row["wrist jolt, mm, 95th percentile"] = 1000 * float(np.percentile(accelerations, 95))
            row["fastest fingertip, m/s"] = float(speeds.max())
    return metrics


def _measure_transition(frames: Frames) -> tuple[float, float, float]:
    """Return the minimum hand distance, and the peak wrist acceleration and fingertip speed.

    `frames` is a transition with two frames of each adjacent sign.
    """
    pose = compute_forward_kinematics(frames)
    left, right = (sample_finger_bones(pose, side)[2:-2] for side in Side)
    distance = min((cdist(a, b).min() for a, b in zip(left, right, strict=True)), default=np.inf)
    acceleration = np.linalg.norm(np.diff(pose.positions[:, _WRISTS], 2, axis=0), axis=-1).max()
    step = np.linalg.norm(np.diff(pose.fingertips[1:-1], axis=0), axis=-1).max()
    return float(distance), float(acceleration), FPS * float(step)


def _count_reversals(reference_frames: Frames, composed_frames: Frames) -> list[int]:
    """Count the reversals in both motions, along the most active fingertip's principal axis.

    A composed reversal counts at half the prominence of a reference one.
    """
    reference, composed = map(_compute_fingertips, (reference_frames, composed_frames))
    index = _compute_path_lengths(reference).argmax()
    reference, composed = reference[:, index], composed[:, index]
    axis = np.linalg.svd(reference - reference.mean(axis=0), full_matrices=False)[2][0]
    return [
        sum(len(find_peaks(sign * path @ axis, prominence=meters)[0]) for sign in (1, -1))
        for path, meters in (
            (reference, _MIN_REVERSAL_METERS),
            (composed, _MIN_REVERSAL_METERS / 2),
        )
    ]
