"""BRAID's examples: runs of continuous signing, paired with the isolated clips of their signs.

Glossed recordings take their clips from a lexicon. Unglossed recordings are segmented at speed
minima. Without glosses or a lexicon, each segment is augmented to resemble a dictionary clip.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import groupby, pairwise

import numpy as np
from numpy.random import Generator
from scipy.ndimage import find_objects, label

from signavox.compose.braid.durations import DurationPlan
from signavox.compose.braid.keyframes import (
    MIN_LEGIBLE_FRAMES,
    IntArray,
    find_speed_minima,
    retime_recorded_sign,
)
from signavox.compose.braid.rotation_deltas import ensure_continuous_rotations
from signavox.errors import SignavoxError
from signavox.lexicon.glosses import extract_fingerspelled_word, get_citation_form, split_loci
from signavox.lexicon.lexicon import Lexicon
from signavox.lexicon.numerals import is_numeral
from signavox.lexicon.recorded import RecordedEntry, RecordedSignStore
from signavox.lexicon.resolution import resolve_gloss
from signavox.lexicon.sign import Sign
from signavox.limits import Limits
from signavox.motion.frame import BODY, FPS, FRAME_SIZE, RIGHT_HAND, Frames, get_joint_columns
from signavox.motion.interpolation import resample_frames
from signavox.motion.kinematics import compute_forward_kinematics
from signavox.motion.mirror import mirror_rotations
from signavox.motion.rotations import FloatArray
from signavox.motion.skeleton import Side
from signavox_training.tasks.braid.recordings import ContinuousRecording

type _Span = tuple[int, int]
# The frame spans of consecutive signs, and their isolated clips.
type _Run = tuple[Sequence[_Span], Sequence[Frames]]

# Both hands are at rest when every fingertip is below this height, in meters.
_REST_HEIGHT = -0.33
_MIN_SIGN_FRAMES, _MAX_SIGN_FRAMES = 4, 25
_TRANSITION_FRAMES = range(2, 11)
# The true transitions are unknown, so log-normal noise varies their ranking between samples.
_RANKING_LOG_STD = 0.5

# The slowdown factor of a run, and the standard deviation of its logarithm between signs.
_SLOWDOWN_RANGE, _SLOWDOWN_LOG_STD = (1.3, 3.5), 0.15
_MAX_HOLD_FRAMES, _MAX_AMPLITUDE_GAIN = 2, 0.15
# Variation between takes, in radians: arms (about 1.5 cm at the hand), then fingers.
_OFFSET_STD = np.zeros(FRAME_SIZE, np.float32)
_OFFSET_STD[get_joint_columns(Side.LEFT.get_joint_index("shoulder")).start : BODY.stop] = 0.02
_OFFSET_STD[RIGHT_HAND.start :] = 0.05


class NoExamplesError(SignavoxError):
    """The recordings are valid, but contain no two consecutive usable signs."""


@dataclass(frozen=True, eq=False)
class BraidExample:
    name: str
    frames: Frames  # from the start of the first sign to the end of the last
    plan: DurationPlan  # ground-truth timing
    clips: list[Frames]

    def slice_signs(self, signs: slice) -> BraidExample:
        start, end = self.plan.starts[signs][0], self.plan.ends[signs][-1]
        frames = self.frames[start:end]
        transition_lengths = self.plan.transition_lengths[signs.start : signs.stop - 1]
        plan = DurationPlan(self.plan.lengths[signs], transition_lengths)
        return BraidExample(self.name, frames, plan, self.clips[signs])

    def split_into_pairs(self) -> list[BraidExample]:
        return [self.slice_signs(slice(index, index + 2)) for index in range(len(self.clips) - 1)]

    def get_target_plan(self, own_transitions: bool) -> DurationPlan:
        """Without `own_transitions`, each transition is split between its two adjacent signs."""
        if own_transitions:
            return self.plan
        transitions, halves = self.plan.transition_lengths, self.plan.transition_lengths // 2
        lengths = self.plan.lengths + np.r_[0, halves] + np.r_[transitions - halves, 0]
        return DurationPlan(lengths, np.zeros_like(transitions))


def map_frame_times(indices: IntArray, source: DurationPlan, target: DurationPlan) -> FloatArray:
    """Map frame `indices` from `source` to `target`, linearly within each sign and transition."""
    source_knots, target_knots = (np.c_[p.starts, p.ends - 1].ravel() for p in (source, target))
    return np.asarray(np.interp(indices, source_knots, target_knots))


def sample_examples(
    recordings: Sequence[ContinuousRecording],
    lexicon: Lexicon | None,
    samples_per_recording: int,
    perturbation: float = 1,
) -> list[BraidExample]:
    """Sample runs of at least two signs. Odd samples are mirrored, to cover both dominant hands."""
    examples = []
    for recording_index, recording in enumerate(recordings):
        frames, is_unglossed = recording.frames, recording.glosses is None
        if recording.speed != 1:
            frames = resample_frames(frames, FPS * recording.speed)
        fingertips = compute_forward_kinematics(frames).fingertips if is_unglossed else None
        for sample_index in range(samples_per_recording):
            rng = np.random.default_rng([recording_index, sample_index])
            if fingertips is None:
                runs = _sample_glossed_runs(recording, frames, lexicon, rng, perturbation)
            else:
                runs = _sample_unglossed_runs(frames, fingertips, rng, perturbation)
            for run_index, (spans, clips) in enumerate(run for run in runs if len(run[0]) > 1):
                starts, ends = np.array(spans).T
                motions = [frames[starts[0] : ends[-1]], *clips]
                target, *inputs = map(mirror_rotations, motions) if sample_index % 2 else motions
                name = f"{recording.name}-{run_index}-{sample_index}"
                plan = DurationPlan(ends - starts, starts[1:] - ends[:-1])
                examples.append(BraidExample(name, target, plan, inputs))
    if not examples:
        reason = "No recording has two consecutive signs. Glosses not in the lexicon are skipped."
        raise NoExamplesError("invalid_index", reason)
    return examples


def _sample_unglossed_runs(
    frames: Frames, fingertips: FloatArray, rng: Generator, perturbation: float
) -> Iterator[_Run]:
    """Resting hands, or a segment longer than `_MAX_SIGN_FRAMES`, end a run."""
    runs: list[list[_Span]] = []
    is_raised = fingertips[..., 1].max(axis=1) > _REST_HEIGHT
    for (active,) in filter(None, find_objects(label(is_raised)[0])):
        runs.append([])
        for start, end in _segment_signs(fingertips[active], rng):
            if end - start > _MAX_SIGN_FRAMES:
                runs.append([])
            else:
                runs[-1].append((active.start + start, active.start + end))
    for spans in runs:
        yield spans, _simulate_isolated_clips([frames[a:b] for a, b in spans], rng, perturbation)


def _segment_signs(fingertips: FloatArray, rng: Generator) -> list[_Span]:
    """Greedily label the largest movements as transitions, and return the spans between them."""
    if len(fingertips) <= 2 * _MIN_SIGN_FRAMES or len(minima := find_speed_minima(fingertips)) < 2:
        return []
    candidates = [(a, b) for a, b in pairwise(minima.tolist()) if b - a - 1 in _TRANSITION_FRAMES]
    meters = [np.linalg.norm(fingertips[b] - fingertips[a], axis=-1).mean() for a, b in candidates]
    # The preparation and the retraction count as transitions.
    transitions = [(0, int(minima[0])), (int(minima[-1]), len(fingertips))]
    for index in np.argsort(-np.array(meters) * rng.lognormal(0, _RANKING_LOG_STD, len(meters))):
        start, end = candidates[index]
        if all(max(start - b, a - end) >= _MIN_SIGN_FRAMES - 1 for a, b in transitions):
            transitions.append((start, end))
    return [(before[1], after[0] + 1) for before, after in pairwise(sorted(transitions))]


def _simulate_isolated_clips(
    segments: list[Frames], rng: Generator, perturbation: float
) -> list[Frames]:
    """Slow and ease `segments`. `perturbation` scales the random amplitude gain and offset."""
    slowdown = np.exp(rng.uniform(*np.log(_SLOWDOWN_RANGE)))
    clips = []
    for segment in map(ensure_continuous_rotations, segments):
        last = len(segment) - 1
        step_count = round(last * slowdown * rng.lognormal(0, _SLOWDOWN_LOG_STD))
        linear = np.linspace(0, 1, max(step_count, last) + 1)
        progress = linear + rng.random() * ((1 - np.cos(np.pi * linear)) / 2 - linear)
        holds = rng.integers(_MAX_HOLD_FRAMES + 1, size=2).tolist()
        times = np.pad(progress, holds, mode="edge") * last
        # Adjacent frames are close and unwrapped, so linear interpolation of axis-angle is valid.
        clip = np.maximum(1 - np.abs(times[:, None] - np.arange(len(segment))), 0) @ segment
        amplification = rng.uniform(0, _MAX_AMPLITUDE_GAIN) * (clip - segment.mean(axis=0))
        offset = rng.standard_normal(FRAME_SIZE) * _OFFSET_STD
        clips.append((clip + perturbation * (amplification + offset)).astype(np.float32))
    return clips


def _sample_glossed_runs(
    recording: ContinuousRecording,
    frames: Frames,
    lexicon: Lexicon | None,
    rng: Generator,
    perturbation: float,
) -> Iterator[_Run]:
    """A classifier, a gesture or a gloss that is not in `lexicon` ends a run.

    `frames` is `recording` at its `speed`.
    """
    spans, glosses, end, frame_count, fps = [], [], 0, len(frames), FPS / recording.speed
    for gloss, start_seconds, end_seconds in recording.glosses or []:
        if (start := max(round(start_seconds * fps), end)) >= frame_count:
            if recording.is_force_aligned:  # rounding at a higher `speed` left the sign no frame
                break
            reason = f"has a sign at {start_seconds:.2f} s, after the end of {frame_count} frames"
            raise SignavoxError("invalid_index", f"{recording.name} {reason}.")
        end = min(max(round(end_seconds * fps), start + 1), frame_count)
        spans.append((start, end))
        glosses.append(gloss)
    if lexicon is None:
        simulated = _simulate_isolated_clips([frames[a:b] for a, b in spans], rng, perturbation)
        clips = [clip if gloss else None for gloss, clip in zip(glosses, simulated, strict=True)]
    else:
        clips = [_sample_take(gloss, lexicon, rng) if gloss else None for gloss in glosses]
    for has_clips, group in groupby(zip(spans, clips, strict=True), lambda s: s[1] is not None):
        if has_clips:
            run_spans, run_clips = zip(*group, strict=True)
            yield run_spans, run_clips


def _sample_take(gloss: str, lexicon: Lexicon, rng: Generator) -> Frames | None:
    names = (gloss, get_citation_form(gloss), split_loci(gloss)[0])
    entry = next((lexicon.entries[name] for name in names if name in lexicon), None)
    if isinstance(entry, RecordedEntry) and not extract_fingerspelled_word(gloss):
        take_count = entry.store.signs[entry.sign_index][-1]
        return _read_retimed_take(entry.store, entry.sign_index, int(rng.integers(take_count)))
    if entry or is_numeral(gloss) or (extract_fingerspelled_word(gloss) or "").isalnum():
        return resolve_gloss(gloss, lexicon, Limits())[0].frames
    return None


@lru_cache(maxsize=4096)
def _read_retimed_take(store: RecordedSignStore, sign_index: int, take_index: int) -> Frames:
    """Return a take at the length at which composition passes it to the networks."""
    take = store.read_take(sign_index, take_index)
    # A take outside the dominant group is another variant, which the recording rarely has.
    frames = (take if take.dominant else store.read_take(sign_index)).frames
    if len(frames) <= MIN_LEGIBLE_FRAMES:
        return frames
    return retime_recorded_sign(Sign(store.signs[sign_index][0], frames, "lexicon")).frames
