"""The input of a whole-clip classifier: the raised hands, relative to the mouth."""

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from signavox.models.recognizer.keypoints import MOUTH, Keypoints, split_hands

CLIP_STEP_COUNT = 40
# In shoulder widths below the mouth. A lower wrist is at rest.
_REST_DEPTH = 1.65


def center_hands(keypoints: Keypoints) -> Keypoints:
    """Return the hands [T, 2, 21, 3] relative to the mouth."""
    hands = split_hands(keypoints)
    return hands - np.median(keypoints[:, MOUTH], axis=0) if len(hands) else hands


def find_raised_hands(keypoints: Keypoints) -> tuple[NDArray[np.bool_], bool]:
    """Return which hands are detected and raised [T, 2], and whether the left one is dominant."""
    is_detected = split_hands(keypoints).any(axis=(2, 3))
    heights = (center_hands(keypoints)[:, :, 0, 1] + _REST_DEPTH).clip(0) * is_detected
    return heights > 0, bool(heights[:, 0].sum() > 1.2 * heights[:, 1].sum())


def prepare_clip(keypoints: Keypoints) -> Tensor | None:
    """Return right-handed hands [step, 2, 21, 3] from the mouth, over the frames with one raised.

    A hand at rest or undetected is zero. Returns None if no hand is ever raised.
    """
    is_raised, is_left_handed = find_raised_hands(keypoints)
    if not len(frames := np.flatnonzero(is_raised.any(axis=1))):
        return None
    hands = center_hands(keypoints) * is_raised[..., None, None]
    if is_left_handed:
        hands = hands[:, ::-1] * np.float32([-1, 1, 1])
    steps = np.linspace(0, len(frames) - 1, CLIP_STEP_COUNT).round().astype(int)
    return torch.from_numpy(hands[frames[steps]])
