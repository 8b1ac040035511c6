"""A starting point for a new sign, transcribed from the pauses of the signers' consensus."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import combinations

import numpy as np
from scipy.ndimage import gaussian_filter1d
from scipy.signal import argrelmin

from signavox.lexicon.locations import SPACE_LOCATIONS
from signavox.lexicon.sign import HandPose, Key, Route, WrittenSign, scale_vector
from signavox.lexicon.timeline import build_key_pose_timeline
from signavox.motion.rotations import FloatArray
from signavox.motion.skeleton import Side
from signavox_training.lexicon_check.asl_lex import AslLexCoding
from signavox_training.lexicon_fit.alignment import Alignment, align_tracks
from signavox_training.lexicon_fit.codings import list_coded_shapes
from signavox_training.lexicon_fit.contacts import Surface, get_location_position
from signavox_training.lexicon_fit.directions import (
    compute_rotation_angles,
    round_direction,
    round_orientation,
)
from signavox_training.lexicon_fit.hand_fit import HandObservations, compute_pose_rotation
from signavox_training.lexicon_fit.path_fit import HEAD_LOCATIONS, TORSO_LOCATIONS, round_offset
from signavox_training.lexicon_fit.priors import LexiconPriors
from signavox_training.lexicon_fit.symmetry import reflect_pose, reflect_route
from signavox_training.lexicon_fit.tracks import HandTrack, unproject_point

KEY_POSE_PENALTY = 0.04
_MAX_PAUSES, _MAX_KEY_POSES = 6, 4
# Feature distances: between mirrored hands of a symmetric sign, and over a still hand's poses.
_MAX_ASYMMETRY, _MAX_STILL_DISTANCE = 0.85, 0.6
_SHAPE_CHANGE_MARGIN, _MIN_ROTATION = 0.18, np.radians(32.0)
# In meters.
_MAX_CONTACT_ERROR, _MAX_APPROACH, _MIN_TRAVEL = 0.03, 0.2, 0.035
_TAP_DEPTH, _FORWARD_DEPTH = 0.04, 0.1


@dataclass(frozen=True)
class Transcriber:
    """`consensus` is on the timeline of `alignment`."""

    priors: LexiconPriors
    alignment: Alignment
    consensus: HandTrack
    coding: AslLexCoding | None

    def transcribe_sign(self) -> WrittenSign:
        frames, times = _select_key_frames(self.consensus)
        is_symmetric, alternates = _classify_symmetry(self.consensus, frames)
        left_poses = None
        if self.consensus.is_two_handed and not is_symmetric:
            left_poses = self._transcribe_left_hand(frames)
        right_poses = self._locate_right_hand(
            frames, self._transcribe_hand(frames, Side.RIGHT), left_poses
        )
        route = self._transcribe_route(frames)
        if route.circle:
            right_poses = [right_poses[0]] * len(frames)
        if is_symmetric:
            left_poses = [reflect_pose(Side.LEFT, pose) for pose in right_poses]
            left_poses = left_poses[::-1] if alternates else left_poses
        keys = []
        for index, pose in enumerate(right_poses):
            poses = {Side.RIGHT: pose} | ({Side.LEFT: left_poses[index]} if left_poses else {})
            routes = {Side.RIGHT: route}
            if is_symmetric:
                routes[Side.LEFT] = replace(
                    reflect_route(Side.LEFT, route), half_turn_behind=alternates
                )
            keys.append(Key(poses, routes, times) if index else Key(poses))
        return WrittenSign(tuple(keys), is_symmetric and not alternates)

    def _get_code(self, column: str) -> str:
        return self.coding.get_code(column) if self.coding else ""

    def _observe_hand(self, frames: Sequence[int], side: Side) -> HandObservations:
        weights = np.zeros((len(self.consensus), 2))
        weights[frames, side] = 1
        return HandObservations.from_alignment(
            self.alignment, gaussian_filter1d(weights, 1, axis=0)
        )

    def _transcribe_hand(self, frames: Sequence[int], side: Side) -> list[HandPose]:
        """Return the hand in space at each of `frames`, as a right hand."""
        coded = list_coded_shapes(self.coding)
        if self.coding and side is Side.LEFT:
            coded = self.coding.get_handshapes("NonDominantHandshape") or coded
        costs = self._observe_hand(frames, side).compute_shape_costs(self.priors, coded)
        common_shape = min(costs, key=costs.__getitem__)
        poses: list[HandPose] = []
        for frame in frames:
            views = self._observe_hand([frame], side)
            costs = views.compute_shape_costs(self.priors, coded)
            costs[common_shape] -= _SHAPE_CHANGE_MARGIN * (self._get_code("FlexionChange") != "1")
            shape = min(costs, key=costs.__getitem__)
            rotation = views.estimate_rotation(self.priors, shape)
            fingers, palm = round_orientation(rotation)
            if (
                poses
                and compute_rotation_angles(rotation, compute_pose_rotation(poses[-1]))
                < _MIN_ROTATION
            ):
                fingers, palm = poses[-1].fingers, poses[-1].palm
            center = self.consensus.centers[frame, side] * (-side.outward_sign, 1)
            place = poses[0].place if poses else _find_nearest_space(center)
            origin = get_location_position(place)
            offset = round_offset(unproject_point(center, origin[2]) - origin)
            poses.append(HandPose(shape, fingers, palm, "palm", place, offset))
        return poses

    def _transcribe_left_hand(self, frames: Sequence[int]) -> list[HandPose]:
        poses = self._transcribe_hand(frames, Side.LEFT)
        features = self.consensus.pose_features[frames, Side.LEFT]
        is_base = self._get_code("SignType").startswith("Asymmetrical")
        if is_base or np.linalg.norm(np.ptp(features, axis=0)) < _MAX_STILL_DISTANCE:
            poses = self._transcribe_hand([(frames[0] + frames[-1]) // 2], Side.LEFT) * len(frames)
        return [reflect_pose(Side.LEFT, pose) for pose in poses]

    def _list_surfaces(self, left_pose: HandPose | None) -> list[Surface]:
        """Only a coding shows that a hand before the torso touches it."""
        region, surfaces = self._get_code("MajorLocation"), []
        is_unknown = not region or bool(self._get_code("HandshapeM2"))
        if left_pose and (is_unknown or region in ("Hand", "Neutral")):
            origin = get_location_position(left_pose.place) * (-1, 1, 1)
            surfaces.append(
                Surface.from_left_hand(self.priors, left_pose, origin + left_pose.offset)
            )
        if is_unknown or region == "Head":
            surfaces.append(Surface.from_body(HEAD_LOCATIONS))
        if region == "Body":
            surfaces.append(Surface.from_body(TORSO_LOCATIONS))
        return surfaces

    def _locate_right_hand(
        self, frames: Sequence[int], poses: list[HandPose], left_poses: list[HandPose] | None
    ) -> list[HandPose]:
        centers = self.consensus.centers[frames, Side.RIGHT]
        contacts: dict[int, tuple[HandPose, float]] = {}
        for index, pose in enumerate(poses):
            surfaces = self._list_surfaces(left_poses[index] if left_poses else None)
            options = [
                surface.find_contact(self.priors, pose, centers[index]) for surface in surfaces
            ]
            contacts[index] = min(options, key=lambda option: option[1], default=(pose, np.inf))
        nearest = min(contacts, key=lambda index: contacts[index][1])
        tolerance = _MAX_CONTACT_ERROR * (2 if self._get_code("Contact") == "1" else 1)
        anchor = contacts[nearest][0] if contacts[nearest][1] < tolerance else None
        hover = _TAP_DEPTH * (self._get_code("Contact") == "0")
        located = []
        for index, pose in enumerate(poses):
            travel = centers[index] - centers[nearest]
            if (
                anchor
                and index != nearest
                and contacts[index][1] < _MAX_CONTACT_ERROR / 2
                and np.linalg.norm(travel) > _MIN_TRAVEL
                and not hover
            ):
                pose = contacts[index][0]
            elif anchor and np.linalg.norm(travel) < _MAX_APPROACH:
                is_on_body = anchor.place in HEAD_LOCATIONS + TORSO_LOCATIONS
                depth = max(hover, min(float(np.linalg.norm(travel)), _TAP_DEPTH)) * is_on_body
                pose = replace(
                    pose,
                    point=anchor.point,
                    place=anchor.place,
                    offset=round_offset(np.r_[travel, depth]),
                )
            located.append(pose)
        return _add_depth_movement(located, anchor is not None)

    def _transcribe_route(self, frames: Sequence[int]) -> Route:
        """Return a circle if the coding has one. Its plane is frontal or horizontal."""
        if self._get_code("Movement") != "Circular" or len(frames) > 2:
            return Route()
        path = self.consensus.stroke.centers[:, Side.RIGHT]
        velocities = np.diff(path, axis=0)
        turning = (
            velocities[:-1, 0] * velocities[1:, 1] - velocities[:-1, 1] * velocities[1:, 0]
        ).sum()
        chord = np.subtract(*self.consensus.centers[[frames[1], frames[0]], Side.RIGHT])
        radius = round(float(np.clip(np.linalg.norm(chord) / 2, 0.025, 0.07)), 2)
        inward = round_direction(np.r_[chord, 0], 1)
        tangent = np.sign(turning) * np.array([inward[1], -inward[0], 0])
        if abs(turning) < 0.15 * (velocities**2).sum() / np.sqrt(len(velocities)):
            tangent = np.array([0, 0, 1 if inward[1] < 0 or inward[0] > 0 else -1])
        return Route(
            circle=(scale_vector(round_direction(tangent, 1), radius), scale_vector(inward, radius))
        )


def _find_nearest_space(center: FloatArray) -> str:
    return min(
        SPACE_LOCATIONS, key=lambda name: float(np.linalg.norm(SPACE_LOCATIONS[name][:2] - center))
    )


def _add_depth_movement(poses: list[HandPose], has_contact: bool) -> list[HandPose]:
    """A hand that does not change in the frontal view moves in depth: it taps, or goes forward."""
    if len(poses) != 2 or replace(poses[0], offset=poses[1].offset) != poses[1]:
        return poses
    if np.linalg.norm(np.subtract(poses[0].offset, poses[1].offset)[:2]) >= _MIN_TRAVEL * 0.6:
        return poses
    contact = min(poses, key=lambda pose: float(np.linalg.norm(pose.offset)))
    if not has_contact:
        return [poses[0], poses[0].add_offset((0, 0, _FORWARD_DEPTH))]
    is_on_body = contact.place in HEAD_LOCATIONS + TORSO_LOCATIONS
    return [contact.add_offset((0, 0, _TAP_DEPTH) if is_on_body else (0, _TAP_DEPTH, 0)), contact]


def _find_pauses(consensus: HandTrack) -> list[int]:
    """Return the stroke's slowest frames, which are holds and reversals, and its ends."""
    steps = np.gradient(consensus.pose_features * consensus.activity[..., None], axis=0)
    speeds = gaussian_filter1d(np.linalg.norm(steps, axis=(1, 2)), 0.8, mode="nearest")
    minima = sorted(argrelmin(speeds)[0].tolist(), key=speeds.__getitem__)[: _MAX_PAUSES - 2]
    ends = np.flatnonzero(consensus.skip_costs == consensus.skip_costs.max())[[0, -1]].tolist()
    pauses = sorted({*minima, *ends})
    return pauses if len(pauses) > 1 else [0, len(consensus) - 1]


def _select_key_frames(consensus: HandTrack) -> tuple[list[int], int]:
    """Return the pauses and repetitions whose linear interpolation best explains `consensus`."""
    pauses = _find_pauses(consensus)
    options = [(list(pair), times) for pair in combinations(pauses, 2) for times in (1, 2)]
    for count in range(3, _MAX_KEY_POSES + 1):
        options += [(list(frames), 1) for frames in combinations(pauses, count)]

    def compute_cost(option: tuple[list[int], int]) -> float:
        frames, times = option
        keys = [Key({}, times=times, frames=7 if times == 1 else 4)] * len(frames)
        timeline = build_key_pose_timeline(keys, np.zeros(len(frames) - 1))
        weights = timeline.interpolate_values(list(np.eye(len(frames))))
        centers, outlines = (
            np.tensordot(weights, x[frames], 1) for x in (consensus.centers, consensus.outlines)
        )
        activity = np.tile([float(consensus.is_two_handed), 1.0], (len(weights), 1))
        track = HandTrack(
            centers, outlines, activity, np.ones_like(activity), np.ones(len(weights))
        )
        return float(align_tracks([consensus], track).costs[0]) + 2 * KEY_POSE_PENALTY * len(frames)

    return min(options, key=compute_cost)


def _classify_symmetry(consensus: HandTrack, frames: list[int]) -> tuple[bool, bool]:
    """Return whether the left hand mirrors the right, and whether it does so alternately."""
    if not consensus.is_two_handed:
        return False, False
    right, left = (
        t.pose_features[frames, Side.RIGHT] for t in (consensus, consensus.to_mirrored())
    )
    together, alternately = (np.linalg.norm(right - x, axis=-1).mean() for x in (left, left[::-1]))
    alternates = len(frames) == 2 and alternately < 0.85 * together
    left_travel, right_travel = (np.linalg.norm(np.ptp(x, axis=0)) for x in (left, right))
    is_symmetric = (
        alternately if alternates else together
    ) < _MAX_ASYMMETRY and left_travel > 0.5 * right_travel
    return bool(is_symmetric), bool(is_symmetric and alternates)
