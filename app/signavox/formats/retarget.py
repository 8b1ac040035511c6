"""Retargets a source rig's animation to SMPL-X.

The spine, head, palms and fingers copy the source orientations. With different body proportions
that breaks contacts, so thumbs and wrists are then solved to preserve offsets to nearby points.
"""

import numpy as np

from signavox.formats.calibration import RigCalibration, calibrate_rig
from signavox.formats.rig import HEAD_TOP, Rig, RigPose
from signavox.formats.root_rotation import apply_root_tilt, compute_swing_rotation
from signavox.motion import arm_ik
from signavox.motion.frame import Frames, from_pose, get_joint_columns
from signavox.motion.kinematics import GlobalPose, compute_forward_kinematics
from signavox.motion.landmarks.project import gather_hand_joints, get_hand_joints
from signavox.motion.rotations import FloatArray, from_matrix, normalize_vectors, to_matrix
from signavox.motion.skeleton import DISTAL_JOINTS, JOINT_INDEX, PARENTS, REST_JOINTS, Side
from signavox.motion.surface import SKIN_POINTS

_CHEST, _HEAD = JOINT_INDEX["spine3"], JOINT_INDEX["head"]
_EYES, _SHOULDERS, _COLLARS = (
    [side.get_joint_index(name) for side in Side] for name in ("eye", "shoulder", "collar")
)
_LEGS = [side.get_joint_index(name) for side in Side for name in ("hip", "knee", "ankle", "foot")]
_LEG_COLUMNS = np.concatenate([np.r_[get_joint_columns(joint)] for joint in _LEGS])
_HALF_FACE = np.array([point.position for point in SKIN_POINTS.values() if point.joint == "head"])
_FACE_POINTS = np.unique(np.concatenate([_HALF_FACE, _HALF_FACE * (-1, 1, 1)]), axis=0)
_CHUNK_FRAMES = 512
# Distances in meters at which a contact has weight 0.5. The weight decays rapidly beyond them.
_FACE_RADIUS, _HAND_RADIUS, _FINGER_RADIUS = 0.10, 0.08, 0.035
_THUMB_TIP, _FINGER_POINTS = 4, slice(5, 21)


def retarget_rig(rig: Rig) -> Frames:
    # Corrupt values can overflow before validation rejects them.
    with np.errstate(all="ignore"):
        calibration = calibrate_rig(rig)
        offsets = calibration.rotation_offsets
        samples = np.linspace(0, rig.frame_count - 1, min(rig.frame_count, 50)).astype(np.intp)
        rotations = _to_local_rotations(rig.compute_pose(samples).orientations[:, :-1] @ offsets)
        has_collar_motion = bool(np.ptp(rotations[:, _COLLARS], axis=0).max() > 0.02)
        chunks, root_matrices = [], []
        for start in range(0, rig.frame_count, _CHUNK_FRAMES):
            source = rig.compute_pose(np.arange(start, min(start + _CHUNK_FRAMES, rig.frame_count)))
            orientations = source.orientations[:, :-1] @ offsets
            frames = from_pose(_to_local_rotations(orientations))
            if not calibration.is_smplx_skeleton:
                frames[:, _LEG_COLUMNS] = 0
                _restore_contacts(frames, rig, source, calibration, has_collar_motion)
            chunks.append(frames)
            root_matrices.append(orientations[:, 0].copy())
    return apply_root_tilt(np.concatenate(chunks), np.concatenate(root_matrices))


def _to_local_rotations(orientations: FloatArray) -> FloatArray:
    return from_matrix(orientations[:, [0, *PARENTS[1:]]].mT @ orientations)


def _restore_contacts(
    frames: Frames, rig: Rig, source: RigPose, calibration: RigCalibration, has_collar_motion: bool
) -> None:
    """Solve the thumbs and arms of `frames` in place, to reproduce the contacts in `source`."""
    # Both bodies are expressed relative to an upright chest, the reference frame of `arm_ik`.
    orientations = source.orientations[:, :-1] @ calibration.rotation_offsets
    chest = orientations[:, _CHEST]
    orientations = chest[:, None].mT @ orientations
    positions = calibration.scale * (source.positions - source.positions[:, [_CHEST]]) @ chest
    tip_offsets = np.matvec(orientations[:, DISTAL_JOINTS], calibration.fingertip_offsets)
    source_hands = gather_hand_joints(positions[:, :-1], positions[:, DISTAL_JOINTS] + tip_offsets)

    target = _compute_upright_pose(frames)
    for side in Side:
        _solve_thumb(frames, target, side, source_hands[:, side])
    target = _compute_upright_pose(frames)
    target_hands = get_hand_joints(target)

    collars = [
        frames[:, get_joint_columns(_COLLARS[side])]
        if has_collar_motion
        else arm_ik.compute_collar_rotation(side, target_hands[:, side, 0])
        for side in Side
    ]
    shoulders = [arm_ik.compute_shoulder_position(side, collars[side]) for side in Side]
    offset = (np.mean(shoulders, axis=0) - positions[:, _SHOULDERS].mean(axis=1))[:, None]
    positions, source_hands = positions + offset, source_hands + offset[:, None]
    face_offset = _estimate_face_offset(rig, positions, target)
    wrists = _solve_wrist_positions(source_hands, target_hands, target, face_offset)
    for side in Side:
        palm = orientations[:, side.get_joint_index("wrist")]
        collar, swivel = collars[side].astype(float), _compute_swivel_angle(side, positions)
        solution = arm_ik.solve_arm_for_swivel(side, collar, wrists[:, side], palm, swivel)
        # The recorded palm orientation overrides the wrist's joint limits.
        wrist_rotation = to_matrix(solution.joint_rotations[:, -1]) @ solution.orientation.mT @ palm
        solution.joint_rotations[:, -1] = from_matrix(wrist_rotation)
        solution.write_to_frames(frames)


def _compute_upright_pose(frames: Frames) -> GlobalPose:
    frames = frames.copy()
    for name in ("spine1", "spine2", "spine3"):
        frames[:, get_joint_columns(JOINT_INDEX[name])] = 0
    return compute_forward_kinematics(frames)


def _compute_contact(
    first: FloatArray, second: FloatArray, radius: float
) -> tuple[FloatArray, FloatArray, FloatArray]:
    """Soft-match the nearest points of the sets `first` [T, n, 3] and `second` [T, m, 3].

    Returns point weights [T, n, 1] and [T, m, 1], which unlike an argmin are continuous, and the
    contact weight [T, 1], which is 0.5 when the distance between the sets is `radius`.
    """
    squared_norms = np.vecdot(first, first)[:, :, None] + np.vecdot(second, second)[:, None]
    squared_distances = np.maximum(squared_norms - 2 * first @ second.mT, 0)
    distance = np.sqrt(squared_distances.min(axis=(1, 2)))[:, None]
    weights = ((distance[..., None] ** 2 + 1e-4) / (squared_distances + 1e-4)) ** 4
    weights /= weights.sum(axis=(1, 2), keepdims=True)
    contact_weight = 1 / (1 + (distance / radius) ** 4)
    return weights.sum(axis=2)[..., None], weights.sum(axis=1)[..., None], contact_weight


def _solve_thumb(frames: Frames, target: GlobalPose, side: Side, source_hand: FloatArray) -> None:
    """Solve the thumb with CCD IK to reproduce its finger contacts in `source_hand` [T, 21, 3]."""
    hand = get_hand_joints(target)[:, side]
    source_tip, source_fingers = source_hand[:, _THUMB_TIP], source_hand[:, _FINGER_POINTS]
    _, weights, contact = _compute_contact(source_tip[:, None], source_fingers, _FINGER_RADIUS)
    finger_offset = (weights * (hand - source_hand)[:, _FINGER_POINTS]).sum(axis=1)
    tip = hand[:, _THUMB_TIP]
    tip_error = source_tip + finger_offset - tip
    goal = tip + contact * tip_error
    joints = [side.get_joint_index(name) for name in ("wrist", "thumb1", "thumb2", "thumb3")]
    orientations, points = target.orientations[:, joints], hand[:, :5].copy()
    for index in (1, 2, 3) * 4 + (1,):
        pivot = points[:, index]
        swing = compute_swing_rotation(points[:, -1] - pivot, goal - pivot)
        orientations[:, index:] = swing[:, None] @ orientations[:, index:]
        points[:, index:] = pivot[:, None] + (points[:, index:] - pivot[:, None]) @ swing.mT
    rotations = from_matrix(orientations[:, :-1].mT @ orientations[:, 1:])
    for index, joint in enumerate(joints[1:]):
        frames[:, get_joint_columns(joint)] = rotations[:, index]


def _estimate_face_offset(rig: Rig, source_positions: FloatArray, target: GlobalPose) -> FloatArray:
    """Return the source-to-target face offset [T, 3], from the eyes or else the head bones."""
    offsets = target.positions - source_positions[:, :-1]
    if all(eye in rig.joint_nodes for eye in _EYES):
        return np.asarray(offsets[:, _EYES].mean(axis=1))
    if HEAD_TOP not in rig.joint_nodes:
        return np.asarray(offsets[:, _HEAD])
    crown = target.transform_rest_point(_HEAD, np.array(SKIN_POINTS["crown"].position))
    return np.asarray((offsets[:, _HEAD] + crown - source_positions[:, HEAD_TOP]) / 2)


def _solve_wrist_positions(
    source_hands: FloatArray, target_hands: FloatArray, target: GlobalPose, face_offset: FloatArray
) -> FloatArray:
    """Return the wrists [T, 2, 3] that preserve the contacts of `source_hands` [T, 2, 21, 3]."""
    face_points = (_FACE_POINTS - REST_JOINTS[_HEAD]) @ target.orientations[:, _HEAD].mT
    source_face = face_points + (target.positions[:, _HEAD] - face_offset)[:, None]
    # For each hand point, the wrist position at which its target and source coincide.
    candidates = source_hands - (target_hands - target_hands[:, :, :1])
    wrists, face_contacts = candidates.mean(axis=2), []
    for side in Side:
        weights, _, contact = _compute_contact(source_hands[:, side], source_face, _FACE_RADIUS)
        contact_wrist = (weights * candidates[:, side]).sum(axis=1) + face_offset
        wrist = wrists[:, side]
        wrist_error = contact_wrist - wrist
        wrist_offset = contact * wrist_error
        wrist += wrist_offset
        face_contacts.append(contact)
    left, right, contact = _compute_contact(source_hands[:, 0], source_hands[:, 1], _HAND_RADIUS)
    separation = (left * candidates[:, 0] - right * candidates[:, 1]).sum(axis=1)
    left_wrist, right_wrist = wrists[:, 0], wrists[:, 1]
    separation_error = separation - left_wrist + right_wrist
    correction = contact * separation_error
    # A hand in contact with the face is fixed, and the correction moves the other hand.
    left_fraction = (1 + face_contacts[1] - face_contacts[0]) / 2
    left_offset, right_offset = left_fraction * correction, (1 - left_fraction) * correction
    left_wrist += left_offset
    right_wrist -= right_offset
    return np.asarray(wrists)


def _compute_swivel_angle(side: Side, positions: FloatArray) -> FloatArray:
    """Return the source elbow's swivel angle [T]. A straight arm is biased to point it down."""
    joints = [side.get_joint_index(name) for name in ("shoulder", "elbow", "wrist")]
    shoulder, elbow, wrist = positions[:, joints].swapaxes(0, 1)
    axis = normalize_vectors(wrist - shoulder)
    down = arm_ik.compute_pole_vector(side, axis, np.zeros(len(axis)))
    outward = arm_ik.compute_pole_vector(side, axis, np.full(len(axis), np.pi / 2))
    direction = elbow - shoulder + 0.015 * down
    return np.asarray(np.arctan2(np.vecdot(direction, outward), np.vecdot(direction, down)))
