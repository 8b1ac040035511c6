"""Data model of parsed notation and of sign motion. Meters, degrees and the skeleton's axes.

The `repr` of `WrittenSign`, `Key`, `HandPose`, `Route` and `Handshape` is hashed into the keys of
`synthesised.zip`, so changing their names or fields invalidates existing cache files.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal

import numpy as np

from signavox.motion.clip import SignSource
from signavox.motion.frame import Frames
from signavox.motion.head import HEAD_COLUMNS, NECK_COLUMNS
from signavox.motion.interpolation import concatenate_with_transitions
from signavox.motion.kinematics import compute_forward_kinematics
from signavox.motion.skeleton import Side

type Vector = tuple[float, float, float]
EntryStatus = Literal["described", "matched", "reviewed", "rejected"]
# How a sign is inflected for a locus. See docs/lexicon.md#spatial-agreement.
AgreementType = Literal["ahead", "aside", "path", "facing", "object", "backward", "compass"]
NO_RECORDING = "none"
ZERO_VECTOR: Vector = (0.0, 0.0, 0.0)


def add_vectors(a: Vector, b: Vector) -> Vector:
    return (a[0] + b[0], a[1] + b[1], a[2] + b[2])


def scale_vector(vector: Vector, factor: float) -> Vector:
    return (vector[0] * factor, vector[1] * factor, vector[2] * factor)


@dataclass(frozen=True)
class Handshape:
    # Index to pinky: the flexion of each joint, then the abduction toward the thumb.
    fingers: tuple[tuple[float, ...], ...]
    # The five `HandModel` angles, or the name of the hand point that the thumb contacts.
    thumb: tuple[float, ...] | str


@dataclass(frozen=True)
class HandPose:
    """One hand in a key pose: its `point` is at the location `place` plus `offset`."""

    shape: str
    fingers: Vector
    palm: Vector
    point: str
    place: str
    offset: Vector = ZERO_VECTOR

    def add_offset(self, displacement: Vector) -> HandPose:
        return replace(self, offset=add_vectors(self.offset, displacement))


@dataclass(frozen=True)
class Route:
    """A hand's trajectory to a key pose. The default is a straight line."""

    arc: Vector = ZERO_VECTOR  # displacement of the path's midpoint
    circle: tuple[Vector, Vector] | None = None  # radius vectors: initial tangent, to the center
    half_turn_behind: bool = False
    wiggle: bool = False


@dataclass
class Key:
    """A key pose of the active hands, and the movement from the previous key pose."""

    poses: dict[Side, HandPose]
    routes: dict[Side, Route] = field(default_factory=dict)
    times: int = 1
    frames: int | None = None


@dataclass(frozen=True)
class WrittenSign:
    keys: tuple[Key, ...]
    mirrored: bool = False  # the hands are symmetric throughout, so they collide at the midline
    head: str | None = None
    face: Mapping[str, float] = field(default_factory=dict)
    aim: AgreementType | None = None

    def map_poses(self, transform: Callable[[Side, HandPose], HandPose]) -> WrittenSign:
        keys = []
        for key in self.keys:
            poses = {side: transform(side, pose) for side, pose in key.poses.items()}
            keys.append(replace(key, poses=poses))
        return replace(self, keys=tuple(keys))


class _DeferredField:
    """A dataclass field that also accepts a function, and calls it when it is first read."""

    def __get__(self, entry: object, owner: type) -> WrittenSign:
        if entry is None:
            raise AttributeError("The field has no default.")
        value: WrittenSign | Callable[[], WrittenSign] = vars(entry)["written"]
        if callable(value):
            value = vars(entry)["written"] = value()
        return value

    def __set__(self, entry: object, value: WrittenSign | Callable[[], WrittenSign]) -> None:
        vars(entry)["written"] = value


@dataclass(frozen=True)
class LexiconEntry:
    gloss: str
    english: tuple[str, ...]
    written: _DeferredField = _DeferredField()
    status: EntryStatus = "described"
    senses: Mapping[str, str] = field(
        default_factory=dict
    )  # by word, for the words that specify one
    default_for_words: frozenset[str] = frozenset()  # a subset of `english`
    recording: str | None = None  # overrides the gloss as the name of the reference recording
    source_location: str = field(default="", compare=False)  # the file and line of its heading
    source_lines: tuple[str, ...] = field(default=(), compare=False)  # without the status line

    @property
    def aim(self) -> AgreementType | None:
        """`written.aim`, without parsing: an entry that has an `aim` line is never deferred."""
        return None if callable(vars(self)["written"]) else self.written.aim


def make_symmetric_weights(**weights: float) -> dict[str, float]:
    return {name + side: weight for name, weight in weights.items() for side in ("Left", "Right")}


# Lexical non-manuals, which belong to a sign rather than to the sentence.
FACIAL_EXPRESSIONS = {
    "smile": make_symmetric_weights(mouthSmile=0.6, cheekSquint=0.3),
    "sad": make_symmetric_weights(mouthFrown=0.6) | {"browInnerUp": 0.6},
    "angry": make_symmetric_weights(browDown=0.8, mouthPress=0.5, noseSneer=0.3),
    "pain": make_symmetric_weights(browDown=0.5, eyeSquint=0.6, mouthStretch=0.4),
    "dislike": make_symmetric_weights(noseSneer=0.4, mouthFrown=0.4),
    "tired": make_symmetric_weights(eyeBlink=0.45, mouthFrown=0.25),
    "asleep": make_symmetric_weights(eyeBlink=0.9),
    "tongue": {"jawOpen": 0.15, "tongueOut": 0.4},
}

# The amplitude (axis-angle), and the number of quarter sine periods over the sign.
HEAD_MOVEMENTS = {
    "nod": ((0.14, 0.0, 0.0), 2),
    "shake": ((0.0, 0.16, 0.0), 4),
    "bow": ((0.14, 0.0, 0.0), 1),
    "tilt": ((0.0, 0.0, 0.14), 1),
}


def apply_head_movement(frames: Frames, movement_name: str) -> None:
    amplitude, quarter_count = HEAD_MOVEMENTS[movement_name]
    wave = np.sin(np.linspace(0, quarter_count * np.pi / 2, len(frames)))
    for columns in (NECK_COLUMNS, HEAD_COLUMNS):
        frames[:, columns] = wave[:, None] * amplitude / 2


_MIN_TRANSITION_FRAMES = 2
# The transition length for one meter of fingertip travel. It scales with the square root.
_ONE_METER_TRANSITION_FRAMES = 7.0


@dataclass(frozen=True, eq=False)
class Sign:
    """The stroke of a right-handed sign, without preparation or retraction."""

    gloss: str
    frames: Frames  # [T, 206] at 25 fps; read-only, since signs are cached and shared
    source: SignSource
    face: Mapping[str, float] = field(default_factory=dict)  # ARKit name to a constant weight
    key_frames: tuple[int, ...] = ()
    onset_face: Mapping[str, float] | None = None  # replaces `face` in the stroke's first half
    locus_azimuth: float = 0.0  # radians to the signer's left of the locus that it refers to

    def __post_init__(self) -> None:
        self.frames.flags.writeable = False


def concatenate_signs(gloss: str, source: SignSource, parts: Sequence[Sign]) -> Sign:
    """Join letter or number `parts` into one sign, with distance-dependent transitions."""
    tips = compute_forward_kinematics(np.array([part.frames[[0, -1]] for part in parts])).fingertips
    distances = np.linalg.norm(tips[1:, 0] - tips[:-1, 1], axis=-1).max(axis=-1)
    lengths = np.ceil(_ONE_METER_TRANSITION_FRAMES * np.sqrt(distances))
    frame_counts = lengths.clip(_MIN_TRANSITION_FRAMES).astype(int).tolist()
    frames, starts = concatenate_with_transitions([part.frames for part in parts], frame_counts)
    keys = (int(starts[index]) + key for index, part in enumerate(parts) for key in part.key_frames)
    return Sign(gloss, frames, source, key_frames=tuple(keys))
