"""A VRM 1.0 character for tests: the built-in avatar in VRM's T-pose, at floor height."""

from signavox.avatar.glb import FACE_NODE, GlbWriter, get_blendshape_names, load_avatar_glb
from signavox.formats.gltf import VRM_EXPRESSION_PRESETS, build_t_pose_nodes
from signavox.motion.humanoid import VRM_BONES


def build_vrm(*, arkit=True) -> bytes:
    """Encode the character. `arkit=False` omits the custom expressions, as most characters do."""
    writer = GlbWriter(load_avatar_glb())
    writer.document["nodes"][: len(VRM_BONES)] = build_t_pose_nodes()

    def build_expression(*names):
        indices = map(get_blendshape_names().index, names)
        return {"morphTargetBinds": [{"node": FACE_NODE, "index": i, "weight": 1} for i in indices]}

    presets = {key: build_expression(*names) for key, (_, names) in VRM_EXPRESSION_PRESETS.items()}
    expressions = {"preset": presets}
    if arkit:
        expressions["custom"] = {name: build_expression(name) for name in get_blendshape_names()}
    license_url = "https://vrm.dev/licenses/1.0/"
    character = {
        "specVersion": "1.0",
        "meta": {"name": "Sample", "authors": ["SignaVox"], "licenseUrl": license_url},
        "humanoid": {"humanBones": {bone: {"node": node} for node, bone in enumerate(VRM_BONES)}},
        "expressions": expressions,
    }
    writer.document |= {"extensionsUsed": ["VRMC_vrm"], "extensions": {"VRMC_vrm": character}}
    return writer.to_bytes()
