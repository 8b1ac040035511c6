// Loads files with third-party readers and prints the results as JSON.
// Usage: node readers.js COMMAND FILE...
import { readFileSync } from "node:fs";
import { VRMLoaderPlugin } from "@pixiv/three-vrm";
import { VRMAnimationLoaderPlugin, createVRMAnimationClip } from "@pixiv/three-vrm-animation";
import validator from "gltf-validator";
// The package's index resolves only in a bundler.
import { parsePose } from "pose-format/dist/parser.js";
import * as THREE from "three";
import { BVHLoader } from "three/addons/loaders/BVHLoader.js";
import { GLTFLoader } from "three/addons/loaders/GLTFLoader.js";

const warnings = [];
console.warn = (message) => warnings.push(message);

const readBytes = (path) => new Uint8Array(readFileSync(path));
const readJson = (path) => JSON.parse(readFileSync(path, "utf8"));

function loadGltf(path) {
  return new GLTFLoader()
    .register((parser) => new VRMLoaderPlugin(parser))
    .register((parser) => new VRMAnimationLoaderPlugin(parser))
    .parseAsync(readBytes(path).buffer, "");
}

// Returns the world position and rotation of each of `joints`, and the face's morph target weights.
function capturePose(root, joints) {
  root.updateMatrixWorld(true);
  const nodes = joints.map((name) => root.getObjectByName(name));
  return {
    positions: nodes.map((node) => node.getWorldPosition(new THREE.Vector3()).toArray()),
    rotations: nodes.map((node) => node.getWorldQuaternion(new THREE.Quaternion()).toArray()),
    face: root.getObjectByName("face")?.morphTargetInfluences.slice(),
  };
}

function playClip(root, clip, { times, joints }, update = () => {}) {
  const mixer = new THREE.AnimationMixer(root);
  const action = mixer.clipAction(clip).setLoop(THREE.LoopOnce).play();
  action.clampWhenFinished = true;
  const frames = times.map((time) => {
    mixer.setTime(time);
    update();
    return capturePose(root, joints);
  });
  return { frames, duration: clip.duration };
}

const commands = {
  async validateGltf(path) {
    return (await validator.validateBytes(readBytes(path))).issues;
  },
  async playGlb(path, request) {
    const { scene, animations } = await loadGltf(path);
    return { ...playClip(scene, animations[0], readJson(request)), extras: animations[0].userData };
  },
  async playVrma(path, character, request) {
    const { vrm } = (await loadGltf(character)).userData;
    const { userData, animations } = await loadGltf(path);
    const clip = createVRMAnimationClip(userData.vrmAnimations[0], vrm);
    const playback = playClip(vrm.scene, clip, readJson(request), () => vrm.update(0));
    return { ...playback, extras: animations[0].userData };
  },
  async readRestPose(character, request) {
    return { frames: [capturePose((await loadGltf(character)).scene, readJson(request).joints)] };
  },
  async runExample(example, character, request) {
    const { vrm } = (await loadGltf(character)).userData;
    const { skeleton, frames } = readJson(request);
    const source = readFileSync(example, "utf8");
    const createDriver = new Function("THREE", `${source}; return humanoidDriver;`)(THREE);
    const applyFrame = createDriver(vrm, skeleton);
    return {
      frames: frames.map((frame) => {
        applyFrame(frame);
        vrm.update(0);
        return capturePose(vrm.scene, skeleton.joints);
      }),
    };
  },
  playBvh(path, request) {
    const { skeleton, clip } = new BVHLoader().parse(readFileSync(path, "utf8"));
    return playClip(skeleton.bones[0], clip, readJson(request));
  },
  readPose(path) {
    const { header, body } = parsePose(readFileSync(path));
    const lastFrame = body.frames[body.frames.length - 1].people[0];
    return { width: header.width, fps: body.fps, frameCount: body.frames.length, lastFrame };
  },
};

const [command, ...paths] = process.argv.slice(2);
console.log(JSON.stringify({ ...(await commands[command](...paths)), warnings }));
