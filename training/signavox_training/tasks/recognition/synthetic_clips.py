"""Labelled clips from the lexicon: its forms, and composed sentences with names and numbers."""

import re
import string
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from signavox.compose.composer import ComposeOptions, Composer
from signavox.lexicon.glosses import make_fingerspelled_gloss
from signavox.lexicon.sentence import Sentence
from signavox.models.recognizer.keypoints import (
    HAND_KEYPOINT_COUNT,
    PALM_POINTS,
    Keypoints,
    extract_keypoints,
    split_hands,
)
from signavox.motion.frame import FPS, Frames
from signavox.motion.landmarks.project import WIDE_CAMERA, project
from signavox.recognition.labels import SignForm, append_word, is_word_component, split_gloss
from signavox_training.data.augmentation import perturb_joints
from signavox_training.tasks.recognition.clips import LabelledClip, compute_palm_heights

_MAX_WORD_PAUSE_FRAMES = 8
_MAX_SENTENCE_LABELS = 16
# Frequent signs are short, and blend into their neighbors.
_FREQUENT_SIGN_PROBABILITY = 0.7
_MAX_JOINT_OFFSET_STRENGTH = 0.75
# Letters and digits differ only in handshape, so signers articulate them more precisely.
_MAX_SPELLING_OFFSET_STRENGTH = 0.25
# MediaPipe's bone lengths over the avatar's, from thumb to pinky and from the wrist outward.
# They are the means of Graudt's letters.
_TRACKED_BONE_RATIOS = np.array(
    [
        [1.01, 0.94, 1.18, 0.93],
        [0.99, 1.05, 1.14, 0.85],
        [0.98, 1.01, 1.13, 0.81],
        [0.99, 1.05, 1.08, 0.84],
        [1.00, 1.17, 1.02, 0.84],
    ]
)
# A tracked hand is also smaller than the avatar's, and flatter.
_TRACKED_HAND_SCALE = np.array([0.9, 0.9, 0.68])


def synthesize_takes(form: SignForm, take_count: int, seed: int) -> list[LabelledClip]:
    """Return `take_count` clips of `form`, each by another synthetic signer and camera."""
    rng = np.random.default_rng(seed)
    strengths = np.linspace(0, _MAX_JOINT_OFFSET_STRENGTH, take_count)
    if is_word_component(form.label):
        strengths *= 0.6
    return [
        LabelledClip("written", (form.label,), _simulate_camera(form.frames, strength, rng))
        for strength in strengths
    ]


def compose_random_sentence(
    composer: Composer, glosses: Sequence[str], frequent_glosses: Sequence[str], seed: int
) -> LabelledClip:
    """Return random `glosses`, fingerspelled words and numbers, as the avatar signs them.

    `frequent_glosses` repeats each gloss in proportion to its frequency in conversation.
    """
    rng = np.random.default_rng(seed)
    sign_probability = rng.choice([0.0, 0.0, 0.15, 0.4, 1.0, 1.0, 1.0, 1.0])
    words: list[str] = []
    labels: list[str] = []
    number_probability = rng.choice([0.1, 0.45, 0.9])
    for _ in range(rng.integers(1, 7)):
        if words and words[-1].isdigit() and len(words[-1]) < 3 and rng.random() < 0.7:
            # Phone numbers and dates are sequences of short numbers, which often repeat.
            word = words[-1] if rng.random() < 0.3 else str(rng.integers(rng.choice([10, 10, 32])))
        elif rng.random() < sign_probability:
            pool = frequent_glosses if rng.random() < _FREQUENT_SIGN_PROBABILITY else glosses
            word = pool[int(rng.integers(len(pool)))]
        else:
            is_number = rng.random() < number_probability
            word = _sample_number(rng) if is_number else _sample_spelled_word(glosses, rng)
        if words and len(labels) + len(split_gloss(word)) > _MAX_SENTENCE_LABELS:
            break
        words.append(word)
        append_word(labels, split_gloss(word))
    transition = composer.default_transition if rng.random() < 0.6 else "interpolate"
    options = ComposeOptions(transition=transition, seed=seed)
    clip = composer.compose_sentences([Sentence(glosses=tuple(words))], options).clip
    repeats = np.ones(len(clip.frames), int)
    for sign in clip.signs:
        repeats[sign.end - 1] += rng.integers(_MAX_WORD_PAUSE_FRAMES) * (rng.random() < 0.2)
    frames = np.repeat(clip.frames, repeats, axis=0)
    has_spelling = any(map(is_word_component, labels))
    max_strength = _MAX_SPELLING_OFFSET_STRENGTH if has_spelling else _MAX_JOINT_OFFSET_STRENGTH
    keypoints = _simulate_camera(frames, max_strength * rng.random() ** (1 + has_spelling), rng)
    return LabelledClip("composed", tuple(labels), keypoints)


def _sample_spelled_word(glosses: Sequence[str], rng: np.random.Generator) -> str:
    """Return random letters, or parts of two `glosses`, which have English letter sequences."""
    indices = rng.integers(len(glosses), size=2).tolist()
    first, second = (re.sub("[^A-Z]", "", glosses[index]) for index in indices)
    word = first[: rng.integers(2, 6)] + second[-rng.integers(1, 5) :]
    if len(word) > 1 and rng.random() < 0.6:
        return make_fingerspelled_gloss(word + rng.choice(["", "", "", "A", "I", "O"]))
    letters = [
        str(letter) * (1 + (rng.random() < 0.15))
        for letter in rng.choice(list(string.ascii_uppercase + "AEIO"), rng.integers(2, 8))
    ]
    return make_fingerspelled_gloss("".join(letters))


def _sample_number(rng: np.random.Generator) -> str:
    digits = "".join(map(str, rng.integers(10, size=rng.integers(2, 6))))
    forms = [
        *(str(rng.integers(limit)) for limit in (10, 10, 32, 101, 101, 1000, 1000, 100_000)),
        f"fs-{digits}",
        f"YEAR-{rng.integers(1900, 2040)}",
        f"{rng.integers(100)}.{rng.integers(100)}",
        f"{rng.integers(1, 13)}:{5 * rng.integers(12):02}",
        f"${rng.integers(1, 100)}{rng.choice(['', f'.{rng.integers(100):02}'])}",
    ]
    return forms[rng.integers(len(forms))]


def _simulate_camera(frames: Frames, strength: float, rng: np.random.Generator) -> Keypoints:
    camera = replace(WIDE_CAMERA, distance=np.exp(rng.uniform(-0.2, 0.9)))
    landmarks = project(perturb_joints(frames, strength, rng), camera)
    keypoints = extract_keypoints(landmarks, FPS, camera.aspect)
    is_raised = compute_palm_heights(keypoints) > 0
    tracker_weight = rng.uniform(-0.5, 1.5) if strength else 0
    hands = _apply_tracker_bias(split_hands(keypoints), max(tracker_weight, 0))
    hands *= is_raised[..., None, None]
    keypoints[:, :HAND_KEYPOINT_COUNT] = hands.reshape(len(keypoints), -1, 3)
    return keypoints


def _apply_tracker_bias(hands: Keypoints, weight: float) -> Keypoints:
    """Give `hands` [T, 2, 21, 3] the proportions of tracked hands, in full if `weight` is 1."""
    joints = (hands[:, :, 1:] - hands[:, :, :1]).reshape(-1, 2, 5, 4, 3)
    scales = (_TRACKED_BONE_RATIOS[..., None] * _TRACKED_HAND_SCALE) ** weight
    scaled_joints = (np.diff(joints, axis=3, prepend=0) * scales).cumsum(axis=3)
    shapes = np.insert(scaled_joints.reshape(-1, 2, 20, 3), 0, 0, axis=2)
    palm_offsets = (hands - shapes)[:, :, PALM_POINTS].mean(axis=2, keepdims=True)
    return np.asarray(shapes + palm_offsets * (1, 1, 0), np.float32)
