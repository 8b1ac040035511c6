import numpy as np

from signavox.avatar.glb import (
    AVATAR_PATH,
    FACE_MESH,
    FACE_NODE,
    Glb,
    GlbWriter,
    get_blendshape_names,
    load_avatar_glb,
)
from signavox.motion.clip import mirror_blendshape_name
from signavox.motion.skeleton import JOINT_NAMES, PARENTS, REST_JOINTS, REST_OFFSETS


def test_asset_is_under_3_mb_and_has_attribution():
    assert AVATAR_PATH.stat().st_size < 3_000_000
    assert "MakeHuman" in load_avatar_glb().document["asset"]["copyright"]


def test_nodes_are_the_skeleton_with_no_rest_rotation():
    glb = load_avatar_glb()
    (skin,) = glb.document["skins"]
    nodes = [glb.document["nodes"][index] for index in skin["joints"]]
    assert tuple(node["name"] for node in nodes) == JOINT_NAMES
    assert all(node.keys() <= {"name", "translation", "children"} for node in nodes)
    parents = {child: n for n, node in enumerate(nodes) for child in node.get("children", [])}
    assert parents == dict(enumerate(PARENTS[1:], start=1))
    np.testing.assert_allclose([node["translation"] for node in nodes], REST_OFFSETS, atol=1e-6)
    inverse_binds = glb.read_accessor(skin["inverseBindMatrices"])
    np.testing.assert_allclose(inverse_binds[:, 12:15], -REST_JOINTS, atol=1e-6)


def test_only_the_face_mesh_has_the_52_blendshapes():
    document = load_avatar_glb().document
    assert document["nodes"][FACE_NODE]["mesh"] == FACE_MESH
    counts = [len(mesh["primitives"][0].get("targets", [])) for mesh in document["meshes"]]
    assert counts[FACE_MESH] == sum(counts) == len(set(get_blendshape_names())) == 52
    assert set(map(mirror_blendshape_name, get_blendshape_names())) == set(get_blendshape_names())


def test_accessors_round_trip_without_mutating_the_cached_avatar():
    accessor_count = len(load_avatar_glb().document["accessors"])
    writer = GlbWriter(load_avatar_glb())
    unaligned = np.arange(3, dtype=np.uint8)[:, None]
    sparse = np.zeros((300, 3), np.float32)
    sparse[[7, 299]] = [(0, 1, 2), (-1, 0, 0)]
    expected = {
        writer.add_accessor(unaligned): unaligned,
        writer.add_sparse_accessor(sparse): sparse,
        0: load_avatar_glb().read_accessor(0),
    }
    data = writer.to_bytes()
    assert len(data) % 4 == 0
    for index, values in expected.items():
        np.testing.assert_array_equal(Glb.from_bytes(data).read_accessor(index), values)
    assert len(load_avatar_glb().document["accessors"]) == accessor_count
