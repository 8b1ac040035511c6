"""Composes sentences of glosses into one clip."""

from collections.abc import Sequence, Set
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from signavox.compose.blinks import add_blinks, schedule_blinks
from signavox.compose.braid.pipeline import BraidPipeline, compose_with_braid
from signavox.compose.nonmanuals import apply_head_movement, build_face_track, compute_face_weights
from signavox.compose.start_pose import replace_preparation
from signavox.compose.timeline import compose_with_interpolation
from signavox.errors import SignavoxError
from signavox.lexicon.lexicon import Lexicon
from signavox.lexicon.posture import SignContext, add_posture
from signavox.lexicon.resolution import is_known_gloss, resolve_gloss
from signavox.lexicon.sentence import NonManualMarker, Sentence
from signavox.lexicon.sign import Sign
from signavox.lexicon.verified_frames import find_verified_frames
from signavox.limits import Limits
from signavox.models.sequence import Role, Turn, split_into_blocks
from signavox.motion.clip import Clip, FaceTrack, SignSpan
from signavox.motion.collision.transitions import resolve_timeline_collisions
from signavox.motion.frame import BLOCK_FRAMES, FPS, Frames
from signavox.motion.head import HEAD_COLUMNS
from signavox.motion.timeline import Timeline

DominantHand = Literal["right", "left"]
TransitionMethod = Literal["interpolate", "braid"]

# A facial expression starts this many frames before its stroke.
_FACE_LEAD_FRAMES = 3
_MARKERS = tuple(NonManualMarker)


@dataclass(frozen=True)
class ComposeOptions:
    speed: float = 1.0
    fps: float = FPS
    dominant_hand: DominantHand = "right"
    transition: TransitionMethod = "interpolate"
    seed: int = 0
    posture: bool = True  # torso shifts and nods
    start_pose: Frames | None = None  # a right-handed frame. The default is the rest pose.


@dataclass(frozen=True)
class Composition:
    """A right-handed clip at 25 fps, with its annotations."""

    clip: Clip
    faces: list[dict[str, float]]  # ARKit weights of each sign
    marks: NDArray[np.bool_]  # [T, 5], in `NonManualMarker` order
    sentence_ends: list[int]  # last frame index of each sentence
    warnings: list[str]

    def to_turn(self) -> Turn:
        end_blocks = frozenset(frame // BLOCK_FRAMES for frame in self.sentence_ends[:-1])
        return Turn(Role.ASSISTANT, split_into_blocks(self.clip.frames), end_blocks)


@dataclass(eq=False)
class Composer:
    lexicon: Lexicon
    limits: Limits
    braid: BraidPipeline | None = None

    @property
    def default_transition(self) -> TransitionMethod:
        return "braid" if self.braid else "interpolate"

    def compose_sentences(
        self, sentences: Sequence[Sentence], options: ComposeOptions | None = None
    ) -> Composition:
        """`options.speed` affects only the duration limit, and `dominant_hand` only the loci."""
        options = options or ComposeOptions()
        glosses = [gloss for sentence in sentences for gloss in sentence.glosses]
        signs, warnings = self._resolve_glosses(glosses, options)
        is_final = [i == len(s.glosses) - 1 for s in sentences for i in range(len(s.glosses))]
        marker_sets = [marks for s in sentences for marks in s.get_markers_by_gloss()]
        # Without a pause, adjacent fingerspelled words or numbers would read as one.
        is_word = np.array([sign.source != "lexicon" for sign in signs])
        has_pause = (is_final | np.append(is_word[:-1] & is_word[1:], False)).tolist()
        if options.transition == "interpolate":
            timeline = compose_with_interpolation(signs, has_pause)
        elif self.braid:
            # A clause starts where the non-manual markers change.
            starts_clause = [False, *(before != after for before, after in pairwise(marker_sets))]
            timeline = compose_with_braid(self.braid, signs, has_pause, starts_clause, options.seed)
        else:
            error_message = "BRAID is disabled or not in the bundle. Use transition 'interpolate'."
            raise SignavoxError("unsupported", error_message)
        if options.start_pose is not None:
            timeline = replace_preparation(timeline, options.start_pose)
        self._check_duration(len(timeline.frames), options.speed)

        marker_table = np.array(
            [[mark in marks for mark in _MARKERS] for marks in (*marker_sets, ())]
        )
        head_rotations = timeline.frames[:, HEAD_COLUMNS].copy()
        if options.posture:
            azimuths = (sign.locus_azimuth for sign in signs)
            contexts = map(
                SignContext, glosses, marker_sets, is_final, azimuths, is_word.tolist(), strict=True
            )
            add_posture(timeline, list(contexts), options.seed)
        apply_head_movement(timeline.frames, marker_table[_compute_face_sign_indices(timeline)])
        is_head_moved = (timeline.frames[:, HEAD_COLUMNS] != head_rotations).any(axis=1)
        is_verified = find_verified_frames(timeline, signs) & ~is_head_moved
        timeline = resolve_timeline_collisions(timeline, is_verified)
        self._check_duration(len(timeline.frames), options.speed)

        sign_indices = _compute_face_sign_indices(timeline)
        frame_marks = marker_table[sign_indices]
        faces = list(map(compute_face_weights, marker_sets, (s.face for s in signs), strict=True))
        face_track = _build_sign_face_track(timeline, signs, faces, marker_sets, sign_indices)
        blink_starts = schedule_blinks(
            faces, (timeline.hold_ends - 1).tolist(), is_final, options.seed
        )
        face_track = add_blinks(face_track, blink_starts, len(timeline.frames))
        starts, ends = timeline.starts.tolist(), timeline.ends.tolist()
        spans = tuple(map(SignSpan, glosses, starts, ends, (s.source for s in signs), strict=True))
        clip = Clip(timeline.frames, FPS, spans, face_track)
        sentence_ends = (timeline.hold_ends[is_final] - 1).tolist()
        return Composition(clip, faces, frame_marks, sentence_ends, warnings)

    def render_clip(
        self, sentences: Sequence[Sentence], options: ComposeOptions
    ) -> tuple[Clip, list[str]]:
        """Return the clip with all `options` applied, and warnings for content that it omits."""
        self.limits.check_range("speed", options.speed)
        self.limits.check_range("fps", options.fps)
        composition = self.compose_sentences(sentences, options)
        clip = replace(composition.clip, fps=FPS * options.speed)
        if options.dominant_hand == "left":
            clip = clip.mirror_sides()
        warnings = dict.fromkeys(
            f"{span.gloss} is too short to display at speed {options.speed:g}, {options.fps:g} fps."
            for span in clip.signs
            if (span.end - span.start) * options.fps / clip.fps < _count_required_frames(span)
        )
        return clip.resample_to_fps(options.fps), [*composition.warnings, *warnings]

    def get_known_sign(self, gloss: str) -> Sign:
        """Resolve an entry, a number or an `fs-` gloss, without the fingerspelling fallback."""
        if is_known_gloss(gloss, self.lexicon):
            return resolve_gloss(gloss, self.lexicon, self.limits)[0]
        raise SignavoxError("unknown_gloss", f"The lexicon has no sign {gloss!r}.")

    def _resolve_glosses(
        self, glosses: Sequence[str], options: ComposeOptions
    ) -> tuple[list[Sign], list[str]]:
        if not glosses:
            raise SignavoxError("unsignable", "The input contains no glosses.")
        self.limits.check_limit("max_glosses", len(glosses), f"There are {len(glosses)} glosses")
        signs, warnings, frame_count = [], [], 0
        mirrored = options.dominant_hand == "left"
        for gloss in glosses:
            sign, gloss_warnings = resolve_gloss(gloss, self.lexicon, self.limits, mirrored)
            signs.append(sign)
            warnings += gloss_warnings
            frame_count += len(sign.frames)
            self._check_duration(frame_count, options.speed)
        return signs, list(dict.fromkeys(warnings))

    def _check_duration(self, frame_count: int, speed: float) -> None:
        seconds = frame_count / FPS / speed
        self.limits.check_limit("max_output_seconds", seconds, f"The clip exceeds {seconds:.0f} s")


def _count_required_frames(span: SignSpan) -> int:
    return len(span.gloss.removeprefix("fs-")) if span.source == "fingerspelled" else 1


def _build_sign_face_track(
    timeline: Timeline,
    signs: Sequence[Sign],
    faces: Sequence[dict[str, float]],
    marker_sets: Sequence[Set[NonManualMarker]],
    sign_indices: NDArray[np.intp],
) -> FaceTrack:
    """Return the track of `faces`, with each `onset_face` until the middle of its stroke."""
    faces, face_indices = list(faces), sign_indices.copy()
    for index, sign in enumerate(signs):
        if sign.onset_face is not None:
            middle = (timeline.starts[index] + timeline.ends[index]) // 2
            face_indices[:middle][sign_indices[:middle] == index] = len(faces)
            faces.append(compute_face_weights(marker_sets[index], sign.onset_face))
    return build_face_track(faces, face_indices)


def _compute_face_sign_indices(timeline: Timeline) -> NDArray[np.intp]:
    """Return the sign that sets each frame's face, or -1 during preparation and retraction."""
    onsets = np.maximum(timeline.starts - _FACE_LEAD_FRAMES, np.append(1, timeline.hold_ends[:-1]))
    sign_indices = np.searchsorted(onsets, np.arange(len(timeline.frames)), side="right") - 1
    sign_indices[timeline.hold_ends[-1] :] = -1
    return sign_indices
