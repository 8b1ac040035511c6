"""Biovision Hierarchy: reads any channel order; writes meters and continuous Euler angles."""

import re
import warnings
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import orjson

from signavox.avatar.mesh import IndexArray
from signavox.formats.options import ReadOptions, quote_input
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
from signavox.motion import skeleton
from signavox.motion.clip import Clip
from signavox.motion.frame import to_pose
from signavox.motion.humanoid import ORIGIN_HEIGHT
from signavox.motion.rotations import FloatArray, to_matrix
from signavox.motion.skeleton import JOINT_COUNT, JOINT_NAMES, PARENTS, REST_OFFSETS

_CHILDREN = [[j for j in range(JOINT_COUNT) if PARENTS[j] == i] for i in range(JOINT_COUNT)]
_END_SITES = dict(zip(skeleton.DISTAL_JOINTS, skeleton.TIP_OFFSETS, strict=True))
_END_SITES[skeleton.JOINT_INDEX["jaw"]] = np.array([0.0, -0.06, 0.09])
_DEFAULT_END_SITE = np.array([0.0, 0.0, 0.03])  # for toes and eyes
# The first order is conventional, and is used unless its middle angle exceeds 60 degrees.
_EULER_ORDERS = ("ZXY", "ZYX", "YXZ", "YZX", "XYZ", "XZY")
_MAX_SAFE_SINE = float(np.sin(np.radians(60)))
_CHUNK_FRAMES = 4096
_MOTION_HEADER = re.compile(
    r"^[ \t]*MOTION\s+Frames\s*:\s*(\d{1,12})\s+Frame +Time\s*:\s*(\S+)", re.I | re.M
)
_CHANNEL_NAMES = {axis + kind for kind in ("position", "rotation") for axis in "xyz"}
_MAX_HEADER_LENGTH = 1 << 20


def encode_bvh(clip: Clip) -> bytes:
    pose = to_pose(clip.frames)
    # Readers disagree on whether the root's offset adds to its position, so that offset is zero.
    values = np.empty((len(pose), 1 + JOINT_COUNT, 3))
    values[:, 0] = REST_OFFSETS[0] + (0, ORIGIN_HEIGHT, 0)
    orders = {}
    for column, joint in enumerate(_traverse_depth_first(0), start=1):
        orders[joint], values[:, column] = compute_euler_angles(to_matrix(pose[:, joint]))
    header = "\n".join(["HIERARCHY", *_format_hierarchy(0, orders), "MOTION"])
    chunks = [f"{header}\nFrames: {len(pose)}\nFrame Time: {1 / clip.fps:.10f}\n".encode()]
    for start in range(0, len(pose), _CHUNK_FRAMES):
        rows = values[start : start + _CHUNK_FRAMES].reshape(-1, values[0].size).round(4) + 0.0
        # orjson formats floats several times faster than NumPy, with no exponent at 4 decimals.
        text = orjson.dumps(rows, option=orjson.OPT_SERIALIZE_NUMPY)
        chunks.append(text[2:-2].replace(b"],[", b"\n").replace(b",", b" ") + b"\n")
    return b"".join(chunks)


def compute_euler_angles(rotations: FloatArray) -> tuple[str, FloatArray]:
    """Convert `rotations` [T, 3, 3] to an axis order that avoids gimbal lock and degrees [T, 3]."""

    def compute_max_middle_sine(order: str) -> float:
        first, _, last = map("XYZ".index, order)
        return max(float(np.abs(rotations[:, first, last]).max()), _MAX_SAFE_SINE)

    order = min(_EULER_ORDERS, key=compute_max_middle_sine)
    i, j, k = map("XYZ".index, order)
    parity = 1 if order in "XYZXY" else -1
    first = np.arctan2(-parity * rotations[:, j, k], rotations[:, k, k])
    middle = np.arcsin(np.clip(parity * rotations[:, i, k], -1, 1))
    last = np.arctan2(-parity * rotations[:, i, j], rotations[:, i, i])
    angles = np.column_stack([first, middle, last])
    # Each rotation has an alternate solution, which is continuous through gimbal lock.
    alternate = np.pi + angles * (1, -1, 1)
    score, alternate_score = (np.cos(a[1:] - angles[:-1]).sum(axis=1) for a in (angles, alternate))
    use_alternate = np.cumsum(np.r_[False, alternate_score > score]) % 2 == 1
    return order, np.degrees(np.unwrap(np.where(use_alternate[:, None], alternate, angles), axis=0))


def _traverse_depth_first(joint: int) -> Iterator[int]:
    yield joint
    for child in _CHILDREN[joint]:
        yield from _traverse_depth_first(child)


def _format_hierarchy(joint: int, orders: dict[int, str]) -> list[str]:
    channels = "3" if joint else "6 Xposition Yposition Zposition"
    channels += "".join(f" {axis}rotation" for axis in orders[joint])
    lines = [f"CHANNELS {channels}"]
    for child in _CHILDREN[joint]:
        lines += _format_hierarchy(child, orders)
    if not _CHILDREN[joint]:
        lines += _format_node("End Site", _END_SITES.get(joint, _DEFAULT_END_SITE), [])
    keyword, offset = ("JOINT", REST_OFFSETS[joint]) if joint else ("ROOT", np.zeros(3))
    return _format_node(f"{keyword} {JOINT_NAMES[joint]}", offset, lines)


def _format_node(header: str, offset: FloatArray, lines: list[str]) -> list[str]:
    offset_line = "OFFSET {:.6f} {:.6f} {:.6f}".format(*offset)
    return [header, "{", *(f"\t{line}" for line in (offset_line, *lines)), "}"]


@dataclass
class _BvhNode:
    name: str
    parent: int
    offset: tuple[float, float, float] = (0.0, 0.0, 0.0)
    channels: list[str] = field(default_factory=list)


def read_bvh(path: Path, options: ReadOptions) -> MotionRecording:
    # Only node names can be non-ASCII, and all recognized names are ASCII.
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        text = file.read(_MAX_HEADER_LENGTH)
        if text.lstrip()[:9].upper() != "HIERARCHY":
            raise InvalidFileError("The file is not an ASCII or UTF-8 BVH: expected HIERARCHY.")
        if not (header := _MOTION_HEADER.search(text)):
            raise InvalidFileError("The file is truncated, or lacks MOTION, Frames or Frame Time.")
        nodes = _parse_hierarchy(text[: header.start()])
        parents = [node.parent for node in nodes]
        joint_nodes = find_joint_nodes([node.name for node in nodes], parents)
        frame_count, fps = int(header[1]), resolve_frame_rate(_parse_frame_rate(header[2]), options)
        options.bounds.check_fitted_frame_count(frame_count, fps)
        options.bounds.check_budget(path.stat().st_size)
        first_columns = np.cumsum([0, *(len(node.channels) for node in nodes)])
        values = _parse_motion(text[header.end() :] + file.read(), frame_count, first_columns[-1])
    rest_transforms = np.tile(np.eye(4), (len(nodes), 1, 1))
    rest_transforms[:, :3, 3] = [node.offset for node in nodes]

    def sample_transforms(node: int, frame_indices: IndexArray) -> FloatArray:
        transforms = np.tile(rest_transforms[node], (len(frame_indices), 1, 1))
        for column, channel in enumerate(nodes[node].channels, start=first_columns[node]):
            axis, track = "xyz".index(channel[0]), values[frame_indices, column]
            if channel.endswith("position"):
                transforms[:, axis, 3] = track
            else:
                transforms[:, :3, :3] @= to_matrix(np.outer(np.radians(track), np.eye(3)[axis]))
        # Some exporters write a zero position to mean the rest offset.
        transforms[~transforms[:, :3, 3].any(axis=1), :3, 3] = nodes[node].offset
        return transforms

    rig = Rig(parents, joint_nodes, rest_transforms, sample_transforms, frame_count)
    return RawMotion(retarget_rig(rig), MotionConvention(fps, "flat")).to_recording(options)


def _parse_hierarchy(text: str) -> list[_BvhNode]:
    nodes: list[_BvhNode] = []
    stack = [-1]
    lines = text.replace("{", "\n{\n").replace("}", "\n}\n").splitlines()
    for keyword, *tokens in filter(None, map(str.split, lines)):
        try:
            match keyword.upper():
                case "ROOT" | "JOINT" | "END":
                    nodes.append(_BvhNode(" ".join(tokens), stack[-1]))
                    check_node_count(len(nodes))
                case "{":
                    stack.append(len(nodes) - 1)
                case "}":
                    stack.pop()
                case "OFFSET":
                    x, y, z = map(float, tokens)
                    if not np.isfinite([x, y, z]).all():
                        raise ValueError
                    nodes[stack[-1]].offset = x, y, z
                case "CHANNELS":
                    channels = [token.lower() for token in tokens[1:]]
                    if not int(tokens[0]) == len(channels) == len(set(channels) & _CHANNEL_NAMES):
                        raise ValueError
                    nodes[stack[-1]].channels = channels
                case other if other != "HIERARCHY":
                    raise ValueError
        except ValueError, IndexError:
            line = quote_input(" ".join([keyword, *tokens]))
            raise InvalidFileError(f"HIERARCHY has a malformed line: {line}.") from None
    if stack != [-1]:
        raise InvalidFileError("HIERARCHY has unbalanced braces.")
    return nodes


def _parse_frame_rate(frame_time: str) -> float:
    try:
        return round_frame_rate(1 / float(frame_time))
    except ValueError, ZeroDivisionError:
        message = f"Frame Time {quote_input(frame_time)} is not a valid duration."
        raise InvalidFileError(message) from None


def _parse_motion(text: str, frame_count: int, channel_count: int) -> FloatArray:
    if not frame_count:
        raise InvalidFileError("The file has no frames.")
    try:
        with warnings.catch_warnings(action="ignore"):
            values = np.fromstring(text, np.float32, sep=" ")
    except ValueError:
        raise InvalidFileError("MOTION has a non-numeric value, such as 1,5 for 1.5.") from None
    if len(values) != frame_count * channel_count:
        raise InvalidFileError(
            f"The file is truncated or corrupt: MOTION has {len(values)} values, "
            f"expected {frame_count} frames of {channel_count} channels."
        )
    if not (np.abs(values) < 1e9).all():
        raise InvalidFileError("MOTION contains NaN or a value beyond ±1e9.")
    return values.reshape(frame_count, channel_count)
