import os
import subprocess
import sys

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from signavox.avatar.glb import Glb, load_avatar_glb
from support import report_missing_dependency
from tools.avatar_builder.mesh_part import MeshPart, triangulate_grid


@given(st.floats(0.1, 2.9))
def test_clip_to_field_retains_the_exact_positive_area(max_x):
    rows, columns = np.indices((4, 4)).reshape(2, -1)
    positions = np.column_stack([columns, -rows, 0.0 * rows])
    grid = MeshPart.create_rigid(triangulate_grid(4, 4), positions, 0, "head")
    clipped = grid.clip_to_field(max_x - columns)
    np.testing.assert_allclose(clipped.area_vectors.sum(axis=0) / 2, (0, 0, 3 * max_x), atol=1e-9)


def test_builder_reproduces_the_shipped_avatar(tmp_path):
    wheel = os.environ.get("SIGNAVOX_ANNY_WHEEL")
    if not wheel:
        report_missing_dependency(
            "SIGNAVOX_ANNY_WHEEL is not set to the path of the anny 0.6.2 wheel"
        )
    output_path = tmp_path / "avatar.glb"
    command = [sys.executable, "-m", "tools.avatar_builder", wheel, "--output", output_path]
    subprocess.run(command, check=True)
    built, shipped = Glb.from_bytes(output_path.read_bytes()), load_avatar_glb()
    assert built.document["meshes"] == shipped.document["meshes"]
    for index in range(len(shipped.document["accessors"])):
        expected = shipped.read_accessor(index)
        np.testing.assert_allclose(built.read_accessor(index), expected, atol=1e-4)
