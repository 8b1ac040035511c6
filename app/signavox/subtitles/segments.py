"""The motion of one sentence at speed 1, and the transition between two sentences."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from signavox.compose.composer import ComposeOptions, Composer
from signavox.lexicon.displacements import compute_transition_lengths
from signavox.lexicon.sentence import Sentence
from signavox.motion.clip import Clip
from signavox.motion.collision.transitions import resolve_timeline_collisions
from signavox.motion.interpolation import concatenate_with_transitions
from signavox.motion.kinematics import compute_forward_kinematics
from signavox.motion.rotations import FloatArray
from signavox.motion.timeline import Timeline

# Even if the hands are already in position, the head and torso need this long.
_MIN_TRANSITION_FRAMES = 4


@dataclass(frozen=True)
class SentenceMotion:
    """`clip` starts and ends in the rest pose. It signs from `first_index` to `last_index`."""

    clip: Clip
    first_index: int
    last_index: int
    warnings: list[str]

    def sample_face(self, name: str, indices: FloatArray) -> FloatArray:
        if (weights := self.clip.face.get(name)) is None:
            return np.zeros(len(indices), np.float32)
        return np.interp(indices, np.arange(len(weights)), weights).astype(np.float32)


def compose_sentence(
    composer: Composer, sentences: Sequence[Sentence], options: ComposeOptions
) -> SentenceMotion:
    composition = composer.compose_sentences(sentences, options)
    clip = composition.clip.mirror_sides() if options.dominant_hand == "left" else composition.clip
    # A blink starts in the last frame of the final hold, so the frame before it can be held.
    last_index = max(composition.sentence_ends[-1] - 1, clip.signs[-1].end - 1)
    return SentenceMotion(clip, clip.signs[0].start, last_index, composition.warnings)


def count_transition_frames(previous: SentenceMotion, motion: SentenceMotion) -> int:
    """Return the number of frames between the two sentences' signing."""
    poses = [previous.clip.frames[previous.last_index], motion.clip.frames[motion.first_index]]
    source, target = compute_forward_kinematics(np.array(poses)).fingertips
    displacement = np.linalg.norm(target - source, axis=-1).max(keepdims=True)
    return max(int(compute_transition_lengths(displacement)[0]), _MIN_TRANSITION_FRAMES)


def replace_preparation(previous: SentenceMotion, motion: SentenceMotion) -> SentenceMotion:
    """Return `motion` starting from the last pose of `previous`, instead of the rest pose."""
    signing = motion.clip.frames[motion.first_index :]
    ends = [previous.clip.frames[previous.last_index][None], signing[:1]]
    frames, _ = concatenate_with_transitions(ends, [count_transition_frames(previous, motion)])
    no_signs = np.empty(0, np.intp)
    timeline = Timeline(frames, no_signs, no_signs, no_signs)
    transition = resolve_timeline_collisions(timeline, timeline.compute_pinned_mask()).frames[:-1]

    steps = np.arange(len(transition), dtype=np.float32)
    signing_indices = motion.first_index + np.arange(len(signing), dtype=np.float32)
    face = {}
    for name in dict.fromkeys([*previous.clip.face, *motion.clip.face]):
        weights = previous.sample_face(name, previous.last_index + steps)
        if not name.startswith("eyeBlink"):
            next_weights = motion.sample_face(name, motion.first_index - len(steps) + steps)
            weights = weights + (next_weights - weights) * steps / len(steps)
        face[name] = np.concatenate([weights, motion.sample_face(name, signing_indices)])
    clip = Clip(np.concatenate([transition, signing]), face=face)
    last_index = len(transition) + motion.last_index - motion.first_index
    return SentenceMotion(clip, len(transition), last_index, motion.warnings)
