"""Synthesis of motion from a `WrittenSign`, and the cache of precomputed results."""

import hashlib
import io
import zipfile
from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache
from pathlib import Path

import numpy as np

from signavox.errors import SignavoxError
from signavox.lexicon import collision, locations
from signavox.lexicon.sign import Handshape, Route, Sign, WrittenSign, apply_head_movement
from signavox.lexicon.timeline import KeyPoseTimeline, build_key_pose_timeline
from signavox.motion import hand_model, rotations
from signavox.motion.arm_ik import compute_hand_orientation, solve_arm_ik
from signavox.motion.clip import SignSource
from signavox.motion.collision.solver import SIGN_TOLERANCE_METERS, resolve_collisions
from signavox.motion.frame import FRAME_SIZE, HAND_COLUMNS, Frames, unwrap_frames
from signavox.motion.hand_model import HandModel
from signavox.motion.kinematics import compute_forward_kinematics
from signavox.motion.rest import rest_frame
from signavox.motion.rotations import FloatArray
from signavox.motion.skeleton import Side
from signavox.motion.surface import FINGER_RADIUS

SYNTHESIS_CACHE_FILE_NAME = "synthesised.zip"
# Part of every cache key. Increment it when the output of `synthesize_sign` changes.
SYNTHESIS_CACHE_VERSION = 3

_MIN_THUMB_ANGLES = np.radians([-40.0, 0.0, 45.0, -10.0, -15.0])
_MAX_THUMB_ANGLES = np.radians([65.0, 70.0, 135.0, 60.0, 80.0])
_NEUTRAL_THUMB_ANGLES = np.radians([20.0, 35.0, 90.0, 20.0, 25.0])
# Between centerlines. It is less than two radii because fingertips taper and deform.
_CONTACT_DISTANCE = 1.6 * FINGER_RADIUS
_WIGGLE_AMPLITUDE, _WIGGLE_PERIOD_FRAMES = np.radians(32.0), 5.5
# Above this rotation angle, the longer arc is also considered.
_AMBIGUOUS_ARC_ANGLE = np.radians(150.0)
# The right hand's finger and palm directions at the middle of the forearm's twist range.
_NEUTRAL_DIRECTIONS = np.array([[0.4, 0.6, 0.7], [0.8, -0.5, -0.2]])


@lru_cache(maxsize=512)
def compute_handshape_angles(shape: Handshape) -> FloatArray:
    """Convert `shape` to the angles [5, 5] of `HandModel.from_angles`."""
    fingers = np.radians(
        [(abduction, base, 0, *outer) for base, *outer, abduction in shape.fingers]
    )
    if isinstance(shape.thumb, str):
        return np.vstack([fingers, _solve_thumb_contact(fingers, shape.thumb)])
    return np.vstack([fingers, np.radians(shape.thumb)])


def _solve_thumb_contact(finger_angles: FloatArray, point_name: str) -> FloatArray:
    """Random search with a shrinking radius, since finger collisions create local minima."""
    perturbations = np.random.default_rng(0).uniform(-1, 1, (14, 96, 5))
    perturbations[:, 0] = 0
    best_angles = _NEUTRAL_THUMB_ANGLES
    angles = np.tile(np.vstack([finger_angles, best_angles]), (perturbations.shape[1], 1, 1))
    initial_hand = HandModel.from_angles(angles[:1])
    target = initial_hand.compute_surface_point(point_name, _CONTACT_DISTANCE - FINGER_RADIUS)
    obstacles = initial_hand.compute_sphere_centers()[0, hand_model.FINGER_SPHERES]
    for step, perturbation in enumerate(perturbations):
        candidates = best_angles + 0.9 * 0.75**step * perturbation
        candidates = np.clip(candidates, _MIN_THUMB_ANGLES, _MAX_THUMB_ANGLES)
        angles[:, hand_model.THUMB_DIGIT] = candidates
        centers = HandModel.from_angles(angles).compute_sphere_centers()[
            :, hand_model.THUMB_SPHERES
        ]
        distances = np.linalg.norm(centers[:, :, None] - obstacles, axis=-1)
        cost = (
            ((centers[:, -1] - target) ** 2).sum(axis=1)
            + (np.maximum(_CONTACT_DISTANCE - distances, 0) ** 2).sum(axis=(1, 2))
            + 1e-5 * ((candidates - _NEUTRAL_THUMB_ANGLES) ** 2).sum(axis=1)
        )
        best_angles = candidates[cost.argmin()]
    return np.asarray(best_angles)


def synthesize_sign(
    gloss: str, written: WrittenSign, handshapes: Mapping[str, Handshape], source: SignSource
) -> Sign:
    """Solve the key poses, time the movements by joint travel, then solve every frame."""
    timeline = KeyPoseTimeline.from_key_count(len(written.keys))
    key_poses = compute_forward_kinematics(_solve_frames(written, handshapes, timeline))
    points = np.concatenate([key_poses.positions, key_poses.fingertips], axis=1)
    distances = np.linalg.norm(np.diff(points, axis=0), axis=-1).max(axis=1)
    timeline = build_key_pose_timeline(written.keys, distances)
    frames = _solve_frames(written, handshapes, timeline)
    # Placement moves only the hands, so a forearm can still be in the chest or the other arm.
    resolve_collisions(frames, SIGN_TOLERANCE_METERS)
    return Sign(gloss, unwrap_frames(frames), source, written.face, timeline.key_frames)


def _solve_frames(
    written: WrittenSign, handshapes: Mapping[str, Handshape], timeline: KeyPoseTimeline
) -> Frames:
    frames = np.tile(rest_frame(), (len(timeline.key_indices), 1))
    if written.head:
        apply_head_movement(frames, written.head)
    body = compute_forward_kinematics(frames)
    body_spheres = collision.build_body_spheres(body)
    left_hand: HandModel | None = None
    # The left hand is solved first, since the right hand's location can depend on it.
    for side in sorted(written.keys[0].poses):
        poses = [key.poses[side] for key in written.keys]
        routes = [key.routes.get(side, Route()) for key in written.keys]
        key_angles = [compute_handshape_angles(handshapes[pose.shape]).ravel() for pose in poses]
        angles = timeline.interpolate_values(key_angles).reshape(-1, 5, 5)
        wiggle_angles = _compute_wiggle_angles(routes, timeline)
        angles[:, hand_model.FINGER_DIGITS, hand_model.BASE_FLEXION] += wiggle_angles
        hand = HandModel.from_angles(angles)
        finger_rotations = hand.compute_joint_rotations() * hand_model.AXIS_ANGLE_REFLECTIONS[side]
        frames[:, HAND_COLUMNS[side]] = finger_rotations.reshape(len(frames), -1)

        key_targets = [
            locations.resolve_location(p.place, side, body, left_hand) + p.offset for p in poses
        ]
        target = timeline.interpolate_values(key_targets) + _compute_path_offsets(routes, timeline)
        key_effectors = [hand.compute_surface_point(pose.point) for pose in poses]
        effector = locations.reflect_to_side(side, timeline.interpolate_values(key_effectors))
        directions = np.array([(pose.fingers, pose.palm) for pose in poses]).swapaxes(0, 1)
        key_orientations = compute_hand_orientation(side, *directions)
        orientation = _interpolate_orientations(side, key_orientations, timeline)

        obstacles, local_centers = body_spheres, hand.compute_sphere_centers()
        if written.mirrored:
            obstacles += collision.build_midline_collider(side, len(frames))
        for _ in range(4):
            solve_arm_ik(side, target, orientation, effector).write_to_frames(frames)
            body = compute_forward_kinematics(frames)
            centers = locations.transform_hand_points(side, body, local_centers)
            arm_spheres = collision.CollisionSpheres(centers, hand_model.HAND_SPHERE_RADII)
            arm_spheres += collision.build_forearm_spheres(side, body, start_fraction=0.5)
            offset = collision.compute_separation_offset(arm_spheres, obstacles)
            if np.abs(offset).max() < 1e-3:
                break
            target += offset
        body_spheres += arm_spheres + collision.build_forearm_spheres(side, body)
        left_hand = hand
    return frames


def _interpolate_orientations(
    side: Side, keys: FloatArray, timeline: KeyPoseTimeline
) -> FloatArray:
    """Slerp between `keys` [K, 3, 3]. Near pi, choose the arc that passes closer to neutral.

    The shorter arc may be outside the forearm's twist range.
    """
    starts = np.concatenate([keys[:1], keys[:-1]])
    short_arcs = rotations.from_matrix(starts.mT @ keys)
    long_arcs = short_arcs - 2 * np.pi * rotations.normalize_vectors(short_arcs)
    neutral = compute_hand_orientation(side, *locations.reflect_to_side(side, _NEUTRAL_DIRECTIONS))
    midpoints = starts @ rotations.to_matrix(np.array([short_arcs, long_arcs]) / 2)
    short_similarity, long_similarity = (midpoints * neutral).sum(axis=(-1, -2))
    is_ambiguous = np.linalg.norm(short_arcs, axis=-1) > _AMBIGUOUS_ARC_ANGLE
    use_long_arc = is_ambiguous & (long_similarity > short_similarity)
    arcs = np.where(use_long_arc[:, None], long_arcs, short_arcs)[timeline.key_indices]
    orientations: FloatArray = starts[timeline.key_indices] @ rotations.to_matrix(
        arcs * timeline.progress[:, None]
    )
    return orientations


def _compute_path_offsets(routes: Sequence[Route], timeline: KeyPoseTimeline) -> FloatArray:
    """Return each frame's displacement [T, 3] from the linear path."""
    offsets = np.zeros((len(timeline.key_indices), 3))
    for index, route in enumerate(routes):
        mask = timeline.key_indices == index
        offsets[mask] = np.sin(np.pi * timeline.progress[mask, None]) * route.arc
        if route.circle:
            tangent, to_center = route.circle
            angle = np.pi * (2 * timeline.revolutions[mask, None] + route.half_turn_behind)
            offsets[mask] += np.sin(angle) * tangent + (1 - np.cos(angle)) * to_center
    return offsets


def _compute_wiggle_angles(routes: Sequence[Route], timeline: KeyPoseTimeline) -> FloatArray:
    """Return additional knuckle flexion [T, 4]: a sinusoid with a phase shift per finger."""
    mask = np.array([route.wiggle for route in routes])[timeline.key_indices]
    envelope = mask * np.sqrt(np.abs(np.sin(np.pi * timeline.progress)))
    phase = 2 * np.pi * np.arange(len(mask))[:, None] / _WIGGLE_PERIOD_FRAMES + 1.9 * np.arange(4)
    return np.asarray(_WIGGLE_AMPLITUDE * envelope[:, None] * (1 + np.sin(phase)) / 2)


class SignSynthesizer:
    """`synthesize_sign` behind the cache files in `directories`, since it takes over 10 ms.

    A cache key is a hash of the sign and its handshapes, so an edited sign is a cache miss.
    """

    def __init__(
        self, handshapes: Mapping[str, Handshape], directories: Sequence[Path] = ()
    ) -> None:
        self._handshapes = handshapes
        self._archives_by_key: dict[str, zipfile.ZipFile] = {}
        for directory in directories:
            if not (path := directory / SYNTHESIS_CACHE_FILE_NAME).is_file():
                continue
            try:
                archive = zipfile.ZipFile(io.BytesIO(path.read_bytes()))
            except zipfile.BadZipFile as error:
                raise SignavoxError("invalid_lexicon", f"{path} is corrupt. Delete it.") from error
            self._archives_by_key |= dict.fromkeys(archive.namelist(), archive)

    def __call__(self, gloss: str, written: WrittenSign, source: SignSource) -> Sign:
        if (key := self._compute_cache_key(written)) not in self._archives_by_key:
            return synthesize_sign(gloss, written, self._handshapes, source)
        # Column-major order compresses better. An extra last column is the key frame mask.
        data = self._archives_by_key[key].read(key)
        columns = np.frombuffer(data, "<f4").reshape(FRAME_SIZE + 1, -1)
        key_frames = tuple(np.flatnonzero(columns[FRAME_SIZE]).tolist())
        return Sign(gloss, columns[:FRAME_SIZE].T.copy(), source, written.face, key_frames)

    def is_cached(self, written: WrittenSign) -> bool:
        return self._compute_cache_key(written) in self._archives_by_key

    def save_cache(self, signs: Iterable[WrittenSign], directory: Path) -> None:
        path = directory / SYNTHESIS_CACHE_FILE_NAME
        with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
            for key, written in {self._compute_cache_key(sign): sign for sign in signs}.items():
                sign = self("", written, "lexicon")
                mask = np.isin(np.arange(len(sign.frames)), sign.key_frames)
                archive.writestr(key, np.vstack([sign.frames.T, mask]).astype("<f4").tobytes())

    def _compute_cache_key(self, written: WrittenSign) -> str:
        shapes = [self._handshapes[p.shape] for key in written.keys for p in key.poses.values()]
        content = repr((SYNTHESIS_CACHE_VERSION, written, shapes))
        return hashlib.sha256(content.encode()).hexdigest()[:24]
