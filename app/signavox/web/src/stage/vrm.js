// Loads a user's VRM 1.0 or 0.x character. The file is never uploaded.
import { VRMLoaderPlugin, VRMUtils } from "@pixiv/three-vrm";
import { LoadingManager, Quaternion } from "three";
import { GLTFLoader } from "three/addons/loaders/GLTFLoader.js";
import { SignavoxError } from "../lib/conversation.js";

export async function loadVrm(file, rig) {
  const vrm = await parseVrm(file);
  VRMUtils.rotateVRM0(vrm);
  const [applyBones, applyFace] = [createBoneDriver(vrm, rig), createFaceDriver(vrm, rig)];
  return {
    root: vrm.scene,
    getJoint: (name) => vrm.humanoid.getRawBoneNode(rig.vrm_bones[rig.joints.indexOf(name)]),
    applyPose(pose) {
      applyBones(pose);
      applyFace(pose);
      // A zero time step disables spring bones, so that a paused pose needs no further renders.
      vrm.update(0);
    },
    dispose: () => VRMUtils.deepDispose(vrm.scene),
  };
}

async function parseVrm(file) {
  const manager = new LoadingManager().setURLModifier((url) => {
    if (/^(blob|data):/.test(url)) return url;
    throw new Error(`External resource ${url} is not allowed: expected a blob: or data: URL.`);
  });
  const loader = new GLTFLoader(manager).register((parser) => new VRMLoaderPlugin(parser));
  const gltf = await loader.parseAsync(await file.arrayBuffer(), "").catch(() => null);
  if (gltf?.userData.vrm) return gltf.userData.vrm;
  const name = file.name ?? "The file";
  const message = `${name} cannot be read as a VRM character. Export it as VRM 1.0 or 0.x.`;
  throw new SignavoxError({ code: "invalid_vrm", message });
}

/** Retargets in world space, so that a missing bone's rotation is applied to its children. */
function createBoneDriver(vrm, rig) {
  const inverseTPose = rig.t_pose.map((components) => new Quaternion(...components).invert());
  // The jaw is driven by expressions, since few characters have a jaw bone.
  const boneNodes = rig.vrm_bones.map(
    (bone) => bone !== "jaw" && vrm.humanoid.getNormalizedBoneNode(bone),
  );
  const findMappedAncestor = (joint) =>
    joint < 0 || boneNodes[joint] ? joint : findMappedAncestor(rig.parents[joint]);
  const mappedParents = rig.parents.map(findMappedAncestor);
  // A VRM 0.x character faces -Z.
  const axisSign = vrm.meta.metaVersion === "0" ? -1 : 1;

  return ({ rotations }) => {
    const worldRotations = [];
    const cloneWorldRotation = (joint) => worldRotations[joint]?.clone() ?? new Quaternion();
    rotations.forEach((rotation, joint) => {
      worldRotations.push(cloneWorldRotation(rig.parents[joint]).multiply(rotation));
    });
    worldRotations.forEach((rotation, joint) => rotation.multiply(inverseTPose[joint]));
    boneNodes.forEach((node, joint) => {
      if (!node) return;
      const inverseParent = cloneWorldRotation(mappedParents[joint]).invert();
      const { x, y, z, w } = inverseParent.multiply(worldRotations[joint]);
      node.quaternion.set(axisSign * x, y, axisSign * z, w);
    });
  };
}

/** Sets the character's ARKit blend shapes, and falls back to VRM presets for missing ones. */
function createFaceDriver({ expressionManager }, rig) {
  if (!expressionManager) return () => {};
  const customNames = Object.keys(expressionManager.customExpressionMap);
  const namesByLowercase = new Map(customNames.map((name) => [name.toLowerCase(), name]));
  const findExpression = (shape) => namesByLowercase.get(shape.toLowerCase());
  const jawIndex = rig.joints.indexOf("jaw");

  return ({ rotations, face }) => {
    const jawWeight = (2 * Math.atan(rotations[jawIndex].x / rotations[jawIndex].w)) / rig.open_jaw;
    const weights = { ...face, jawOpen: (face.jawOpen ?? 0) + Math.max(jawWeight, 0) };
    expressionManager.resetValues();
    for (const [shape, weight] of Object.entries(weights)) {
      if (findExpression(shape)) expressionManager.setValue(findExpression(shape), weight);
    }
    for (const [preset, [gain, shapes]] of Object.entries(rig.vrm_presets)) {
      const missingShapes = shapes.filter((shape) => !findExpression(shape));
      const maxWeight = Math.max(0, ...missingShapes.map((shape) => weights[shape] ?? 0));
      expressionManager.setValue(preset, gain * maxWeight);
    }
  };
}
