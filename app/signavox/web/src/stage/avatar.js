// The built-in avatar. Its nodes are the SMPL-X joints, so a frame's rotations apply directly.
import { GLTFLoader } from "three/addons/loaders/GLTFLoader.js";

/** Returns a character: `{ root, getJoint(name), applyPose(pose), dispose() }`. */
export async function loadAvatar(url, rig) {
  const { scene: root } = await new GLTFLoader().loadAsync(url);
  const getJoint = (name) => root.getObjectByName(name);
  const jointNodes = rig.joints.map(getJoint);
  const { morphTargetDictionary: morphIndices, morphTargetInfluences: weights } = getJoint("face");

  function applyPose({ rotations, face }) {
    jointNodes.forEach((node, index) => node.quaternion.copy(rotations[index]));
    for (const [name, index] of Object.entries(morphIndices)) weights[index] = face[name] ?? 0;
  }

  // Never disposed, because the user can switch back to it from a VRM character.
  return { root, getJoint, applyPose, dispose() {} };
}
