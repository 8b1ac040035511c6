"""ASL mouth morphemes as ARKit weights, and the `mouth` blocks that assign them to signs."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from signavox.lexicon.glosses import normalize_gloss
from signavox.lexicon.parser import LineTokenizer
from signavox.lexicon.sign import make_symmetric_weights


class MouthShape(NamedTuple):
    """No shape moves the brows or frowns, since those are grammatical markers."""

    weights: Mapping[str, float]
    onset: Mapping[str, float] | None = None  # replaces `weights` in the first half of the stroke


_PRESSED = make_symmetric_weights(mouthPress=0.7) | {"mouthRollLower": 0.3, "mouthRollUpper": 0.3}
_PROTRUDED = {"mouthFunnel": 0.6} | make_symmetric_weights(mouthUpperUp=0.25)
_CLENCHED = make_symmetric_weights(mouthStretch=0.5, mouthUpperUp=0.4, mouthLowerDown=0.6)
_OPEN = {"jawOpen": 0.4}
MOUTH_SHAPES = {
    "none": MouthShape({}),
    "pah": MouthShape(_OPEN, _PRESSED),
    "cha": MouthShape(_OPEN | make_symmetric_weights(mouthUpperUp=0.3), _PROTRUDED),
    "fish": MouthShape(
        _PROTRUDED, {"mouthRollLower": 0.7} | make_symmetric_weights(mouthUpperUp=0.4)
    ),
    "th": MouthShape({"jawOpen": 0.25, "tongueOut": 0.8}),
    "oo": MouthShape({"mouthPucker": 0.8, "mouthFunnel": 0.25}),
    "cs": MouthShape(_CLENCHED | {"mouthRight": 0.5, "cheekSquintRight": 0.7}),
    "puff": MouthShape({"cheekPuff": 1.0}),
    "ah": MouthShape(_OPEN),
    "mm": MouthShape({"mouthPucker": 0.4} | make_symmetric_weights(mouthPress=0.5)),
    "ee": MouthShape(_CLENCHED),
    "blow": MouthShape({"mouthPucker": 0.6, "mouthFunnel": 0.4, "cheekPuff": 0.4}),
    "sh": MouthShape(_PROTRUDED),
    "bite": MouthShape(_CLENCHED, _OPEN),
}


def parse_mouth_block(
    name: str, header: LineTokenizer, lines: Sequence[LineTokenizer]
) -> dict[str, MouthShape]:
    """Return the shape `name` for each gloss in `lines`."""
    shape = MOUTH_SHAPES[header.validate_token(name, MOUTH_SHAPES, "a mouth shape")]
    return {normalize_gloss(gloss): shape for line in lines for gloss in line.text.split()}
