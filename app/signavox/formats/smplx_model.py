"""A reader for the user's SMPL-X model file, version 1.1. It never unpickles."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from signavox.errors import SignavoxError
from signavox.formats.numpy_archive import NumpyArchive, open_numpy_archive
from signavox.formats.options import ReadBounds
from signavox.formats.recording import InvalidFileError
from signavox.motion.rotations import FloatArray
from signavox.motion.skeleton import JOINT_COUNT, Side

if TYPE_CHECKING:
    from signavox.avatar.smplx_mesh import SmplxMesh

# `shapedirs` has 300 body components, then 100 expression components, of which frames use 50.
_SHAPE_COMPONENT_COUNT, _EXPRESSION_COMPONENTS = 400, slice(300, 350)
_POSE_FEATURE_COUNT = 9 * (JOINT_COUNT - 1)


def read_smplx_model(path: Path | str) -> SmplxMesh:
    """Load SMPLX_NEUTRAL.npz. Its pickled arrays, such as `joint2num`, are not read."""
    path = Path(path)
    _check_not_pickled(path)
    if missing := [name for name in ("smplx", "torch") if find_spec(name) is None]:
        hint = f"run {sys.executable} -m pip install {' '.join(missing)}"
        raise SignavoxError("missing_extra", f"An SMPL-X model needs the smplx extra: {hint}.")
    with _open_model(path) as archive:
        return _build_mesh(archive)


def read_hand_basis(path: Path, side: Side) -> FloatArray:
    """Return the PCA components [45, 45] of one hand, as rows. This needs no extra."""
    _check_not_pickled(path)
    with _open_model(path) as archive:
        return _read_checked_array(archive, f"hands_components{side.name[0].lower()}", 45, 45)


def _check_not_pickled(path: Path) -> None:
    if path.suffix.lower() == ".pkl":
        message = f"{path}: pickled files can execute code and are never loaded."
        raise SignavoxError("pickled_file", f"{message} Use SMPLX_NEUTRAL.npz.")


@contextmanager
def _open_model(path: Path) -> Iterator[NumpyArchive]:
    try:
        with open_numpy_archive(path, ReadBounds()) as archive:
            yield archive
    except OSError as error:
        raise InvalidFileError(f"Cannot read {path}: {error.strerror or error}.") from None
    except SignavoxError as error:
        message = f"{path} is not SMPLX_NEUTRAL.npz, version 1.1. {error}"
        raise SignavoxError(error.code, message) from None


def _build_mesh(archive: NumpyArchive) -> SmplxMesh:
    template = _read_checked_array(archive, "v_template", None, 3)
    vertex_count = len(template)
    shapes = _read_checked_array(archive, "shapedirs", vertex_count, 3, _SHAPE_COMPONENT_COUNT)
    poses = _read_checked_array(archive, "posedirs", vertex_count, 3, _POSE_FEATURE_COUNT)
    regressor = _read_checked_array(archive, "J_regressor", JOINT_COUNT, vertex_count)
    weights = _read_checked_array(archive, "weights", vertex_count, JOINT_COUNT)
    triangles = _read_checked_array(archive, "f", None, 3)
    if not np.isin(triangles, np.arange(vertex_count)).all():
        raise InvalidFileError(f"f must contain vertex indices from 0 to {vertex_count - 1}.")

    from signavox.avatar.smplx_mesh import SmplxMesh  # imports torch

    expressions = shapes[..., _EXPRESSION_COMPONENTS].copy()
    return SmplxMesh(template, expressions, poses, regressor, weights, triangles.astype(np.intp))


def _read_checked_array(archive: NumpyArchive, name: str, *shape: int | None) -> FloatArray:
    """Read a finite, nonempty array. A first dimension of None matches any length."""
    array = archive.read_float_array(name)
    if not array.size or array.shape[1:] != shape[1:] or shape[0] not in (None, len(array)):
        expected = ", ".join(str(size or "N") for size in shape)
        raise InvalidFileError(f"{name} has shape {array.shape}, expected ({expected}).")
    if not np.isfinite(array).all():
        raise InvalidFileError(f"{name} contains NaN or infinity.")
    return array
