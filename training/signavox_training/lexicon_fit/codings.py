"""ASL-LEX's phonological codes as evidence of what a frontal view does not show."""

from collections.abc import Sequence

import numpy as np

from signavox.lexicon.locations import LEFT_ARM_PREFIX
from signavox.lexicon.sign import WrittenSign
from signavox.motion.skeleton import Side
from signavox_training.lexicon_check.asl_lex import AslLexCoding
from signavox_training.lexicon_fit.alignment import align_tracks
from signavox_training.lexicon_fit.hand_fit import HandObservations
from signavox_training.lexicon_fit.path_fit import HEAD_LOCATIONS, TORSO_LOCATIONS, is_in_contact
from signavox_training.lexicon_fit.priors import LexiconPriors
from signavox_training.lexicon_fit.synthesized_sign import has_circle
from signavox_training.lexicon_fit.tracks import HandTrack

_MAX_SHAPE_ERROR = 0.3
# In meters. The highest landmark of a sign at the head is above this.
_MIN_HEAD_HEIGHT = 0.18


def list_coded_shapes(coding: AslLexCoding | None) -> list[str]:
    """Return the dominant hand's possible handshapes, over all morphemes."""
    columns = ("Handshape", "HandshapeM2", "HandshapeM3")
    return [name for column in columns for name in coding.get_handshapes(column)] if coding else []


def select_coding(
    codings: Sequence[AslLexCoding], tracks: Sequence[HandTrack], priors: LexiconPriors
) -> AslLexCoding | None:
    """Return the one of a word's `codings` that describes the variant in `tracks`, if any does."""
    if not codings:
        return None
    alignment = align_tracks(tracks, tracks[0].stroke)
    consensus = alignment.compute_consensus()
    shape_errors = []
    for frames in np.array_split(np.arange(len(consensus)), min(len(consensus), 5)):
        weights = np.zeros((len(consensus), 2))
        weights[frames, Side.RIGHT] = 1
        costs = HandObservations.from_alignment(alignment, weights).compute_shape_costs(priors, ())
        shape_errors.append({name: cost - min(costs.values()) for name, cost in costs.items()})
    top = (consensus.centers[:, Side.RIGHT, 1:] + consensus.outlines[:, Side.RIGHT, :, 1]).max()

    def measure_error(coding: AslLexCoding) -> float:
        is_compound = bool(coding.get_code("HandshapeM2"))
        if coding.get_code("MajorLocation") == "Head" and top < _MIN_HEAD_HEIGHT:
            return np.inf
        if not is_compound and coding.is_two_handed != consensus.is_two_handed:
            return np.inf
        errors = [
            part.get(name, np.inf) for part in shape_errors for name in coding.get_handshapes()
        ]
        return min(errors, default=np.inf)

    best = min(codings, key=measure_error)
    return best if measure_error(best) < _MAX_SHAPE_ERROR else None


def find_contradictions(written: WrittenSign, coding: AslLexCoding | None) -> list[str]:
    """Return the parameters of `written` that `coding` contradicts."""
    if not coding:
        return []
    contradictions = coding.find_mismatches(written)
    if coding.get_code("HandshapeM2"):
        return contradictions + ["morphemes"] * (len(written.keys) < 3)
    poses = [key.poses[Side.RIGHT] for key in written.keys]
    region, has_contact = coding.get_code("MajorLocation"), coding.get_code("Contact") == "1"
    is_on_torso = any(pose.place in TORSO_LOCATIONS for pose in poses)
    is_on_left = any(pose.place.startswith(LEFT_ARM_PREFIX) for pose in poses)
    touches_head = any(pose.place in HEAD_LOCATIONS and is_in_contact(pose) for pose in poses)
    is_circular = any(map(has_circle, written.keys)) or len(written.keys) > 2
    is_symmetric = coding.get_code("SignType") == "SymmetricalOrAlternating"
    checks = {
        "torso": is_on_torso != (region == "Body") and (has_contact or is_on_torso),
        "head": touches_head and (region != "Head" or not has_contact),
        "left hand": is_on_left != (region in ("Hand", "Arm")) and (is_on_left or not is_symmetric),
        "path": coding.get_code("Movement") == "Circular" and not is_circular,
        "single movement": coding.get_code("RepeatedMovement") == "0"
        and written.keys[-1].times > 1,
        "flexion": coding.get_code("FlexionChange") == "1"
        and len({pose.shape for pose in poses}) == 1
        and not any(route.wiggle for key in written.keys for route in key.routes.values()),
    }
    return contradictions + [name for name, is_contradicted in checks.items() if is_contradicted]
