"""Binary glTF (.glb) and VRM Animation (.vrma): skeletal animation with ARKit blendshapes.

An exported .glb includes the avatar. An exported .vrma plays on any VRM 1.0 character.
"""

from collections.abc import Iterable
from copy import deepcopy, replace
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.spatial.transform import Rotation

from signavox.avatar.glb import FACE_NODE, Glb, GlbWriter, get_blendshape_names, load_avatar_glb
from signavox.avatar.mesh import IndexArray
from signavox.errors import LimitError, SignavoxError
from signavox.formats.gltf_tracks import GlbReader, KeyframeTrack
from signavox.formats.metadata import ClipMetadata, build_metadata
from signavox.formats.options import ReadOptions, VrmaFace, make_option_error, quote_input
from signavox.formats.recording import (
    InvalidFileError,
    MotionConvention,
    MotionRecording,
    RawMotion,
    resolve_frame_rate,
    round_frame_rate,
)
from signavox.formats.retarget import retarget_rig
from signavox.formats.rig import Rig, check_node_count, find_joint_nodes
from signavox.motion.clip import Clip
from signavox.motion.frame import JAW, POSED_JOINTS, get_joint_columns
from signavox.motion.humanoid import HIPS_HEIGHT, LOCAL_T_POSE, ORIGIN_HEIGHT, VRM_BONES
from signavox.motion.rotations import FloatArray, align_quaternion_signs, from_matrix, to_quaternion
from signavox.motion.skeleton import JOINT_NAMES, PARENTS, REST_OFFSETS

type JsonObject = dict[str, Any]
type TracksByTarget = dict[tuple[int, str], KeyframeTrack]  # keyed by node and target path

# Face tracks are matched among this many morph targets, by a prefix that exceeds any ARKit name.
_MAX_MORPH_TARGETS, _MAX_NAME_LENGTH = 256, 80
_VRMA_EXTENSION = "VRMC_vrm_animation"
# The specification forbids eye bones. Few characters have a jaw bone, so `aa` opens the mouth.
_EXCLUDED_BONES = ("leftEye", "rightEye", "jaw")
_VRMA_JOINTS = {bone: joint for joint, bone in enumerate(VRM_BONES) if bone not in _EXCLUDED_BONES}
# A preset's weight is its gain times the maximum of its ARKit blendshapes. Emotion presets deform
# the whole face but only approximate the brows and lips, so their gain is low.
VRM_EXPRESSION_PRESETS = {
    "surprised": (0.5, ("browInnerUp", "browOuterUpLeft", "browOuterUpRight")),
    "angry": (0.5, ("browDownLeft", "browDownRight")),
    "happy": (0.5, ("mouthSmileLeft", "mouthSmileRight")),
    "sad": (0.5, ("mouthFrownLeft", "mouthFrownRight")),
    "blinkLeft": (1.0, ("eyeBlinkLeft",)),
    "blinkRight": (1.0, ("eyeBlinkRight",)),
    "aa": (1.0, ("jawOpen",)),
    "ou": (1.0, ("mouthPucker",)),
    "oh": (1.0, ("mouthFunnel",)),
    "ee": (1.0, ("mouthStretchLeft", "mouthStretchRight")),
}
# The jaw rotation about X that corresponds to a fully open mouth.
OPEN_JAW_RADIANS = 0.35

_DEFAULT_TRS = {"translation": (0, 0, 0), "rotation": (0, 0, 0, 1), "scale": (1, 1, 1)}
# Keyframes that are irregular, or below the minimum rate, are sampled at the default rate.
_DEFAULT_FPS, _MIN_KEYFRAME_FPS = 30, 20
_MAX_CHANNELS, _MAX_LISTED_ANIMATIONS = 20_000, 20


def encode_glb(clip: Clip) -> bytes:
    weights = stack_face_weights(clip).reshape(-1, 1)
    face_channels = [(FACE_NODE, "weights", weights)] if clip.face else []
    writer = GlbWriter(_load_standing_avatar())
    _add_animation(writer, clip, POSED_JOINTS.tolist(), face_channels)
    return writer.to_bytes()


@cache
def _load_standing_avatar() -> Glb:
    """Return the avatar with its vertices, bind pose and skeleton raised to stand at y = 0."""
    avatar = load_avatar_glb()
    document, binary = deepcopy(avatar.document), bytearray(avatar.binary)

    def offset_accessor(index: int, offsets: FloatArray) -> None:
        accessor = document["accessors"][index]
        values = (avatar.read_accessor(index) + offsets).astype("<f4")
        start = document["bufferViews"][accessor["bufferView"]]["byteOffset"]
        binary[start : start + values.nbytes] = values.tobytes()
        accessor |= {"min": values.min(axis=0).tolist(), "max": values.max(axis=0).tolist()}

    offset = np.array([0, ORIGIN_HEIGHT, 0])
    for mesh in document["meshes"]:
        for primitive in mesh["primitives"]:
            offset_accessor(primitive["attributes"]["POSITION"], offset)
    # The bind matrices are pure translations, stored in column-major order.
    offset_accessor(document["skins"][0]["inverseBindMatrices"], np.r_[np.zeros(12), -offset, 0])
    document["nodes"][0]["translation"][1] += ORIGIN_HEIGHT
    return Glb(document, bytes(binary))


def encode_vrma(clip: Clip, face: VrmaFace = "presets") -> bytes:
    """Encode `clip` so that each blendshape drives one expression, on any character.

    With `face="presets"`, a blendshape drives its VRM preset if it has one. With "arkit", it drives
    the custom expression of its own name, except that the jaw always drives `aa`.
    """
    nodes, face_channels = build_t_pose_nodes(), []
    expressions: dict[str, JsonObject] = {}
    presets = list(VRM_EXPRESSION_PRESETS) if face == "presets" else ["aa"]
    replaced_names = {name for preset in presets for name in VRM_EXPRESSION_PRESETS[preset][1]}
    preset_weights = {k: v for k, v in _compute_preset_weights(clip).items() if k in presets}
    for category, tracks in (("preset", preset_weights), ("custom", clip.face)):
        for name, weights in tracks.items():
            # A replaced blendshape keeps its node, which players ignore, for a lossless round trip.
            if name not in replaced_names:
                expressions.setdefault(category, {})[name] = {"node": len(nodes)}
            # An expression's weight is stored as the X translation of its node.
            face_channels.append((len(nodes), "translation", np.outer(weights, (1, 0, 0))))
            nodes.append({"name": name})
    writer = GlbWriter(Glb({}, b""))
    joints = [joint for joint in _VRMA_JOINTS.values() if joint in POSED_JOINTS]
    _add_animation(writer, clip, joints, face_channels)
    humanoid = {"humanBones": {bone: {"node": joint} for bone, joint in _VRMA_JOINTS.items()}}
    extension = {"specVersion": "1.0", "humanoid": humanoid, "expressions": expressions}
    writer.document |= {
        "asset": {"version": "2.0", "generator": "SignaVox"},
        "scene": 0,
        "scenes": [{"nodes": [0, *range(len(JOINT_NAMES), len(nodes))]}],
        "nodes": nodes,
        "extensionsUsed": [_VRMA_EXTENSION],
        "extensions": {_VRMA_EXTENSION: extension},
    }
    return writer.to_bytes()


def stack_face_weights(clip: Clip) -> FloatArray:
    """Return the blendshape weights [T, 52], in the order of the avatar's morph targets."""
    zeros = np.zeros(len(clip.frames), np.float32)
    return np.column_stack([clip.face.get(name, zeros) for name in get_blendshape_names()])


def build_t_pose_nodes() -> list[JsonObject]:
    """Return the SMPL-X joints as glTF nodes in VRM's T-pose, with the feet at floor height.

    Keyframes remain SMPL-X rotations. Players apply them relative to this rest pose, which
    compensates for SMPL-X's bent arms and abducted fingers.
    """
    offsets = np.concatenate([[(0.0, HIPS_HEIGHT, 0.0)], REST_OFFSETS[1:]]).tolist()
    quaternions = to_quaternion(from_matrix(LOCAL_T_POSE)).tolist()
    nodes = [
        {"name": name, "translation": offset, "rotation": quaternion}
        for name, offset, quaternion in zip(JOINT_NAMES, offsets, quaternions, strict=True)
    ]
    for joint, parent in enumerate(PARENTS[1:], start=1):
        nodes[parent].setdefault("children", []).append(joint)
    return nodes


def _add_animation(
    writer: GlbWriter, clip: Clip, joints: list[int], face: Iterable[tuple[int, str, FloatArray]]
) -> None:
    """Add a keyframe per frame for the nodes `joints`, and each (node, path, values) in `face`."""
    times = (np.arange(len(clip.frames)) / clip.fps).astype(np.float32)
    time_accessor = writer.add_accessor(times[:, None])
    channels, samplers, tracks = [], [], []
    for joint in joints:
        quaternions = to_quaternion(clip.frames[:, get_joint_columns(joint)])
        # Blender interpolates quaternions per component, so a sign flip would spin the joint.
        tracks.append((joint, "rotation", align_quaternion_signs(quaternions)))
    for index, (node, path, values) in enumerate([*tracks, *face]):
        channels.append({"sampler": index, "target": {"node": node, "path": path}})
        output_accessor = writer.add_accessor(values.astype(np.float32))
        samplers.append({"input": time_accessor, "output": output_accessor})
    animation = {"name": "signing", "channels": channels, "samplers": samplers}
    writer.document["animations"] = [animation | {"extras": build_metadata(clip)}]


def _compute_preset_weights(clip: Clip) -> dict[str, FloatArray]:
    tracks: dict[str, FloatArray] = {}
    for preset, (gain, names) in VRM_EXPRESSION_PRESETS.items():
        if weights := [clip.face[name] for name in names if name in clip.face]:
            tracks[preset] = gain * np.max(weights, axis=0)
    if (jaw_weights := np.maximum(clip.frames[:, JAW.start], 0) / OPEN_JAW_RADIANS).any():
        tracks["aa"] = np.minimum(tracks.get("aa", 0) + jaw_weights, 1)
    return tracks


def read_gltf(path: Path, options: ReadOptions) -> MotionRecording:
    try:
        reader = GlbReader(path.read_bytes(), options.bounds)
        return _read_animation(reader, options).to_recording(options)
    # The document has no schema validation, so a malformed value raises at its first use.
    except LookupError, TypeError, ValueError, AttributeError, OverflowError:
        raise InvalidFileError("The file is corrupt, or is not valid glTF.") from None


def _read_animation(reader: GlbReader, options: ReadOptions) -> RawMotion:
    nodes = reader.document.get("nodes", [])
    check_node_count(len(nodes))
    parents, names = [-1] * len(nodes), [node.get("name", "") for node in nodes]
    for index, node in enumerate(nodes):
        for child in node.get("children", ()):
            parents[child] = index
    if vrma := reader.document.get("extensions", {}).get(_VRMA_EXTENSION, {}):
        names = [""] * len(nodes)
        for bone, entry in vrma["humanoid"]["humanBones"].items():
            names[entry["node"]] = bone
    joint_nodes = find_joint_nodes(names, parents)
    animation, tracks = _select_animation(reader, set(joint_nodes.values()), options.animation)
    extras = animation.get("extras")
    has_metadata = isinstance(extras, dict) and {"format_version", "signs"} <= set(extras)
    metadata = ClipMetadata.from_document(extras if has_metadata else {})
    key_times = [track.times for track in tracks.values()]
    start, end = min(times[0] for times in key_times), max(times[-1] for times in key_times)
    fps = resolve_frame_rate(metadata.fps or _infer_frame_rate(max(key_times, key=len)), options)
    frame_count = round((end - start) * fps) + 1
    options.bounds.check_fitted_frame_count(frame_count, fps)
    times = start + np.arange(frame_count) / fps
    rest_transforms = np.concatenate([_build_transforms(node, {}, 1) for node in nodes])

    def sample_transforms(node: int, frame_indices: IndexArray) -> FloatArray:
        samples = {
            path: tracks[node, path].sample_values(times[frame_indices], path == "rotation")
            for path in _DEFAULT_TRS
            if (node, path) in tracks
        }
        return _build_transforms(nodes[node], samples, len(frame_indices))

    bind_pose = _read_bind_pose(reader, set(joint_nodes.values()))
    rig = Rig(parents, joint_nodes, rest_transforms, sample_transforms, frame_count, bind_pose)
    frames = retarget_rig(rig)
    weights = _sample_face_weights(reader.document, vrma, tracks, times)
    face = {name: weights[name] for name in get_blendshape_names() if name in weights}
    if vrma and "aa" in weights:
        jaw_weights = np.maximum(weights["aa"] - face.get("jawOpen", 0), 0)
        frames[:, JAW.start] = OPEN_JAW_RADIANS * jaw_weights
    # Another tool may have trimmed the animation without updating the sign timings.
    signs = metadata.signs if all(sign.end <= frame_count for sign in metadata.signs) else ()
    return RawMotion(frames, MotionConvention(fps, "flat"), signs=signs, face=face)


def _select_animation(
    reader: GlbReader, bones: set[int], selector: str | None
) -> tuple[JsonObject, TracksByTarget]:
    """Select an animation of `bones` by name or index, or else the only one that moves them."""
    animations = reader.document.get("animations", [])
    if sum(1 + len(animation["channels"]) for animation in animations) > _MAX_CHANNELS:
        raise LimitError(f"The file has more animation channels than the limit, {_MAX_CHANNELS}.")
    names = [str(animation.get("name", "")) for animation in animations]
    skeletal_indices = [
        index
        for index, animation in enumerate(animations)
        if any(channel["target"].get("node") in bones for channel in animation["channels"])
    ]
    if not skeletal_indices:
        raise InvalidFileError("The file has no animation of its skeleton.")

    def format_choices(indices: list[int]) -> str:
        choices = [
            f"{index} {quote_input(names[index])}" for index in indices[:_MAX_LISTED_ANIMATIONS]
        ]
        return ", ".join(choices + ["..."] * (len(indices) > len(choices)))

    indices = skeletal_indices
    if selector is not None:
        indices = [index for index in skeletal_indices if names[index] == selector]
        indices = indices or [index for index in skeletal_indices if str(index) == selector]
        if not indices:
            raise make_option_error(
                f"--animation {quote_input(selector)} is not the index or name of a skeletal "
                f"animation: {format_choices(skeletal_indices)}."
            )
    if len(indices) == 1:
        animation = animations[indices[0]]
        channel = next(c for c in reversed(animation["channels"]) if "node" in c["target"])
        reader.check_duration(animation["samplers"][channel["sampler"]])
    tracks = {index: _read_tracks(reader, animations[index]) for index in indices}
    # FBX converters add animations that are static, or that move only the face.
    moving_counts = {
        index: sum(track.is_animated for (node, _), track in tracks[index].items() if node in bones)
        for index in indices
    }
    max_count = max(moving_counts.values())
    if len(indices := [index for index in indices if 4 * moving_counts[index] >= max_count]) > 1:
        message = f"Multiple animations ({format_choices(indices)}): give --animation NAME|INDEX."
        raise SignavoxError("option_needed", message)
    selected = indices[0]
    face_tracks: TracksByTarget = {}
    # When there is a choice, a separate face animation may belong to another take.
    has_choice = selector is not None and len(skeletal_indices) > 1
    for index in sorted(set(range(len(animations))) - set(skeletal_indices)):
        if not has_choice or names[index] == names[selected]:
            face_tracks |= _read_tracks(reader, animations[index])
    return animations[selected], face_tracks | tracks[selected]


def _read_tracks(reader: GlbReader, animation: JsonObject) -> TracksByTarget:
    tracks: TracksByTarget = {}
    for channel in animation["channels"]:
        if "node" in (target := channel["target"]):
            path, track = (
                target["path"],
                reader.read_track(animation["samplers"][channel["sampler"]]),
            )
            # Sampling repeats a keyframe for every frame, so its size must be checked first.
            if path in _DEFAULT_TRS and track.values.shape[-1] != len(_DEFAULT_TRS[path]):
                raise InvalidFileError(f"A {path} track has {track.values.shape[-1]} values a key.")
            tracks[target["node"], path] = track
    return tracks


def _infer_frame_rate(key_times: FloatArray) -> float:
    intervals = np.diff(key_times)
    if not len(intervals) or not 0 < (period := np.median(intervals)) < 1.001 / _MIN_KEYFRAME_FPS:
        return _DEFAULT_FPS
    # Exporters drop redundant keyframes, so intervals are integer multiples of the period.
    multiples = intervals / period
    if np.abs(multiples - multiples.round()).max() > 0.1:
        return _DEFAULT_FPS
    return round_frame_rate(float(multiples.round().sum() / intervals.sum()))


def _build_transforms(node: JsonObject, samples: dict[str, FloatArray], count: int) -> FloatArray:
    """Return local transforms [`count`, 4, 4]. `samples` override the TRS properties of `node`."""
    if "matrix" in node and not samples:
        return np.tile(np.array(node["matrix"], float).reshape(4, 4).T, (count, 1, 1))
    translation, rotation, scale = (
        samples.get(path, np.array(node.get(path, default), float).reshape(1, len(default)))
        for path, default in _DEFAULT_TRS.items()
    )
    transforms = np.tile(np.eye(4), (count, 1, 1))
    transforms[:, :3, :3] = Rotation.from_quat(rotation).as_matrix() * scale[:, None]
    transforms[:, :3, 3] = translation
    return transforms


def _read_bind_pose(reader: GlbReader, bones: set[int]) -> dict[int, FloatArray] | None:
    """Read the world transforms of `bones` from a skin. Node transforms may be any posed frame."""
    for skin in reader.document.get("skins", []):
        if "inverseBindMatrices" in skin and bones <= set(skin["joints"]):
            inverses = reader.read_accessor(skin["inverseBindMatrices"]).reshape(-1, 4, 4).mT
            rows = {node: skin["joints"].index(node) for node in bones}
            return {node: np.linalg.inv(inverses[row].astype(float)) for node, row in rows.items()}
    return None


def _sample_face_weights(
    document: JsonObject, vrma: JsonObject, tracks: TracksByTarget, times: FloatArray
) -> dict[str, NDArray[np.float32]]:
    """Sample `aa` and each ARKit blendshape from its first nonzero track, ignoring name case."""
    sources = [
        (name, target, 0)
        for category in ("preset", "custom")
        for name, entry in vrma.get("expressions", {}).get(category, {}).items()
        if (target := (entry["node"], "translation")) in tracks
    ]
    for node, path in tracks:
        if vrma and path == "translation":
            sources.append((document["nodes"][node].get("name", ""), (node, path), 0))
        elif path == "weights":
            mesh = document["meshes"][document["nodes"][node]["mesh"]]
            names = mesh.get("extras", {}).get("targetNames", ())[:_MAX_MORPH_TARGETS]
            sources += [(name, (node, path), column) for column, name in enumerate(names)]
    pending_names, weights = {name.lower(): name for name in (*get_blendshape_names(), "aa")}, {}
    # Any number of nodes may share a long name, and any number of names may share a long track.
    unique_sources = {
        (name[:_MAX_NAME_LENGTH].lower(), target, column): None for name, target, column in sources
    }
    for name, target, column in unique_sources:
        if name in pending_names and (values := tracks[target].values[..., [column]]).any():
            samples = replace(tracks[target], values=values).sample_values(times)[:, 0]
            weights[pending_names.pop(name)] = np.clip(samples, 0, 1).astype(np.float32)
    return weights
