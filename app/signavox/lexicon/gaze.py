"""Eye gaze toward the locus of a pointing sign or an agreeing verb."""

import re

from signavox.lexicon.spatial_agreement import AZIMUTHS

GAZE_SHAPE_PREFIX = "eyeLook"
_THIRD_PERSON_PATTERN = re.compile(r"(IX|POSS|SELF)-(3p|loc)")
_GAZE_WEIGHT = 0.75


def find_locus_azimuth(gloss: str, loci: tuple[str, ...] = ()) -> float:
    """Return the radians to the signer's left of the object, or else the subject; 0 is ahead."""
    if not loci and _THIRD_PERSON_PATTERN.match(gloss):
        loci = ("3p",)
    return next(filter(None, map(AZIMUTHS.get, reversed(loci))), 0.0)


def compute_gaze_weights(azimuth: float) -> dict[str, float]:
    """Return the ARKit weights that turn both eyes to the side of `azimuth`."""
    if not azimuth:
        return {}
    near, far = ("Left", "Right") if azimuth > 0 else ("Right", "Left")
    names = f"{GAZE_SHAPE_PREFIX}Out{near}", f"{GAZE_SHAPE_PREFIX}In{far}"
    return dict.fromkeys(names, _GAZE_WEIGHT)
