"""The three.js stage, compared with the Python forward kinematics."""

import base64
import io

import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import expect
from scipy.spatial.transform import Rotation, Slerp

from signavox.avatar.glb import Glb, GlbWriter
from signavox.motion.frame import from_pose, to_pose
from signavox.motion.kinematics import compute_forward_kinematics
from signavox.motion.skeleton import DISTAL_JOINTS, JOINT_NAMES, TIP_OFFSETS
from support import compose_frames, make_random_frames
from vrm_sample import build_vrm

GET_FINGERTIPS_SCRIPT = """([names, offsets]) => {
  const { getJoint } = signavox.stage.character;
  const toWorld = (node, offset) => node.localToWorld(node.position.clone().set(...offset));
  const origin = toWorld(getJoint("pelvis"), [0, 0, 0]);
  return names.map((name, index) => toWorld(getJoint(name), offsets[index]).sub(origin).toArray());
}"""
GET_MORPH_WEIGHT_SCRIPT = """name => {
  const face = signavox.stage.character.root.getObjectByName("face");
  return face.morphTargetInfluences[face.morphTargetDictionary[name]];
}"""
PROJECT_TO_NDC_SCRIPT = """points => {
  const { camera } = signavox.stage;
  return points.map((point) => camera.position.clone().set(...point).project(camera).toArray());
}"""
CHARACTER_REPLACED = "signavox.stage.character !== previousCharacter && signavox.stage.isIdle"
FRAMES = make_random_frames(0, frame_count=2)


@pytest.fixture
def tab(open_tab):
    tab = open_tab()
    tab.wait_until("signavox.stage")
    return tab


def load_frames(tab, frames, position=0):
    face = {"browDownLeft": [0.8] * len(frames)}
    clip = {"fps": 25, "frames": frames.tolist(), "signs": [], "face": face}
    tab.page.evaluate("clip => signavox.show(clip)", clip)
    tab.pause_at(position)


def get_rendered_fingertips(tab):
    names = [JOINT_NAMES[joint] for joint in DISTAL_JOINTS]
    return np.array(tab.page.evaluate(GET_FINGERTIPS_SCRIPT, [names, TIP_OFFSETS.tolist()]))


def compute_fingertips(frame):
    global_pose = compute_forward_kinematics(frame)
    return global_pose.fingertips - global_pose.positions[0]


def assert_fingertips_match(tab, frame):
    np.testing.assert_allclose(get_rendered_fingertips(tab), compute_fingertips(frame), atol=1e-4)


def load_vrm(tab, data):
    tab.page.evaluate("() => { window.previousCharacter = signavox.stage.character }")
    tab.page.set_input_files("#vrm-file", {"name": "me.vrm", "mimeType": "x/y", "buffer": data})


def convert_to_vrm_0(data):
    """A VRM 0.x character faces -Z and has different thumb bone names."""
    writer = GlbWriter(Glb.from_bytes(data))
    document = writer.document
    bones = document["extensions"]["VRMC_vrm"]["humanoid"]["humanBones"]

    def get_vrm_0_name(bone):
        return bone.replace("ThumbProximal", "ThumbIntermediate").replace("Metacarpal", "Proximal")

    humanoid = {
        "humanBones": [{"bone": get_vrm_0_name(bone), **node} for bone, node in bones.items()]
    }
    document["nodes"].append({"children": [0], "rotation": [0, 1, 0, 0]})
    document["scenes"][0]["nodes"][0] = len(document["nodes"]) - 1
    extension = {"specVersion": "0.0", "meta": {"title": "Sample"}, "humanoid": humanoid}
    document |= {"extensionsUsed": ["VRM"], "extensions": {"VRM": extension}}
    return writer.to_bytes()


def add_mtoon_and_remove_upper_chest(data):
    """Typical characters have a textured MToon material and no `upperChest` bone."""
    writer = GlbWriter(Glb.from_bytes(data))
    document = writer.document
    del document["extensions"]["VRMC_vrm"]["humanoid"]["humanBones"]["upperChest"]
    png = io.BytesIO()
    Image.new("RGB", (2, 2), "tan").save(png, "PNG")
    document["images"] = [
        {"uri": f"data:image/png;base64,{base64.b64encode(png.getvalue()).decode()}"}
    ]
    document["textures"] = [{"source": 0}]
    document["materials"][0] = {
        "pbrMetallicRoughness": {"baseColorTexture": {"index": 0}},
        "extensions": {"VRMC_materials_mtoon": {"specVersion": "1.0"}},
    }
    document["extensionsUsed"].append("VRMC_materials_mtoon")
    return writer.to_bytes()


def test_avatar_matches_forward_kinematics_at_and_between_frames(tab):
    load_frames(tab, FRAMES)
    assert_fingertips_match(tab, FRAMES[0])
    assert tab.page.evaluate(GET_MORPH_WEIGHT_SCRIPT, "browDownLeft") == pytest.approx(0.8)
    tab.pause_at(0.3)
    tracks = to_pose(FRAMES).swapaxes(0, 1)
    slerps = [Slerp([0, 1], Rotation.from_rotvec(track)) for track in tracks]
    pose = np.array([slerp(0.3).as_rotvec() for slerp in slerps])
    assert_fingertips_match(tab, from_pose(pose))


def test_idle_avatar_blinks_and_reopens_its_eyes(open_tab):
    # A software renderer can take longer than a blink to draw, so the clock advances per reading.
    tab = open_tab(script="{ let time = 0; performance.now = () => (time += 20); }")
    tab.wait_until("signavox.stage")
    closure = f"({GET_MORPH_WEIGHT_SCRIPT})('eyeBlinkLeft')"
    tab.wait_until(f"{closure} > 0.3")
    tab.wait_until(f"{closure} === 0")


def test_stage_renders_only_after_a_change(tab, translator):
    def take_screenshot():
        tab.wait_until("signavox.stage.isIdle")
        return np.asarray(Image.open(io.BytesIO(tab.page.locator("#canvas").screenshot())), int)

    rest_image = take_screenshot()
    frames = compose_frames(translator, "HELLO")
    load_frames(tab, frames, len(frames) // 2)
    is_pixel_changed = np.abs(rest_image - take_screenshot()).max(axis=-1) > 30
    assert is_pixel_changed.mean() > 0.01

    def move_camera(key):
        tab.page.press("#canvas", key)
        return np.array(tab.page.evaluate("signavox.stage.camera.position.toArray()"))

    front_position = move_camera("Home")
    assert move_camera("+")[2] < front_position[2]
    assert move_camera("ArrowRight")[0] < -0.1
    tab.page.click("#front")
    expect(tab.page.locator("#front")).to_be_hidden()

    tab.wait_until("signavox.stage.isIdle")
    assert tab.page.evaluate("""async () => {
      const { render } = signavox.stage.renderer.info;
      const initialFrameCount = render.frame;
      for (let frame = 0; frame < 10; frame++) await new Promise(requestAnimationFrame);
      return initialFrameCount > 0 && render.frame === initialFrameCount;
    }""")


def test_hand_casts_a_shadow_and_its_pose_is_held_until_a_reply_has_frames(tab, translator):
    frames = translator.lexicon.get_sign("MOTHER").frames
    load_frames(tab, frames)
    shadowed_fraction = tab.page.evaluate("""() => {
      const { renderer, camera, character } = signavox.stage;
      const [scene, gl] = [character.root.parent, renderer.getContext()];
      const [width, height] = [gl.drawingBufferWidth, gl.drawingBufferHeight];
      const renderPixels = () => {
        const pixels = new Uint8Array(4 * width * height);
        renderer.render(scene, camera);
        gl.readPixels(0, 0, width, height, gl.RGBA, gl.UNSIGNED_BYTE, pixels);
        return pixels.filter((_, index) => index % 4 === 0);
      };
      const shadowedRed = renderPixels();
      scene.traverse((node) => node.shadow && (node.shadow.intensity = 0));
      const litRed = renderPixels();
      const isShadowed = (red, index) => red - shadowedRed[index] > 20;
      return litRed.filter(isShadowed).length / litRed.filter(Boolean).length;
    }""")
    assert 0.005 < shadowed_fraction < 0.2

    tab.page.evaluate("signavox.show({ fps: 25, frames: [], signs: [], streaming: true })")
    tab.wait_until("signavox.stage.isIdle")
    assert_fingertips_match(tab, frames[0])


def test_extreme_fingertips_stay_inside_a_narrow_viewport(open_tab, translator):
    tab = open_tab(size=(360, 800))
    tab.wait_until("signavox.stage")
    for gloss, axis in (("IX-3p-pl", 0), ("FATHER", 1)):
        frames = compose_frames(translator, gloss)
        tips = compute_forward_kinematics(frames).fingertips
        extreme_index = (tips * [-1, 1, 1])[..., axis].max(axis=1).argmax()
        load_frames(tab, frames, int(extreme_index))
        ndc_points = tab.page.evaluate(PROJECT_TO_NDC_SCRIPT, tips[extreme_index].tolist())
        assert 0.7 < (np.array(ndc_points) * [-1, 1, 1])[:, axis].max() < 1


def test_vrm_characters_match_forward_kinematics(tab):
    load_frames(tab, FRAMES)
    presets_only_vrm = build_vrm(arkit=False)
    cases = [(build_vrm(), 0.8), (presets_only_vrm, 0.4), (convert_to_vrm_0(presets_only_vrm), 0)]
    for data, expected_brow_weight in cases:
        load_vrm(tab, data)
        tab.wait_until(CHARACTER_REPLACED)
        assert_fingertips_match(tab, FRAMES[0])
        brow_weight = tab.page.evaluate(GET_MORPH_WEIGHT_SCRIPT, "browDownLeft")
        assert brow_weight == pytest.approx(expected_brow_weight)

    # A missing bone translates the hand slightly, but must not rotate it.
    load_vrm(tab, add_mtoon_and_remove_upper_chest(presets_only_vrm))
    tab.wait_until(CHARACTER_REPLACED)
    tips, expected = get_rendered_fingertips(tab)[:5], compute_fingertips(FRAMES[0])[:5]
    np.testing.assert_allclose(tips - tips[0], expected - expected[0], atol=1e-4)
    material = "signavox.stage.character.root.getObjectByName('body').material"
    assert tab.page.evaluate(f"{material}.map.image.width") == 2

    load_vrm(tab, b"not a character")
    expect(tab.page.locator("#stage-error")).to_contain_text("me.vrm cannot be read")
    tab.page.click("#default-avatar")
    tab.wait_until(CHARACTER_REPLACED)
    assert_fingertips_match(tab, FRAMES[0])
    expect(tab.page.locator("#stage-error")).to_be_empty()
