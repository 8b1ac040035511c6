// The three.js scene. It renders on demand, only after a change.
import * as THREE from "three";
import { BLINK_SECONDS, addBlink } from "../lib/player.js";
import { Lighting } from "./lighting.js";
import { OrbitCamera } from "./orbit-camera.js";
import { computeJointPose, interpolatePoses } from "./pose.js";

const TRANSITION_MS = 220;

export class Stage {
  character = null;
  /** The built-in avatar. */
  defaultCharacter = null;
  isDisposed = false;
  #resizeObserver;
  #rig;
  #lighting = new Lighting();
  #scene = new THREE.Scene().add(this.#lighting);
  #distalJoints = [];
  #restPose;
  #targetPose;
  #displayedPose;
  #transition = { startPose: null, startTime: -Infinity };
  #blinkStartTime = -Infinity;
  #animationFrameId = 0;

  constructor(canvas, rig) {
    this.#rig = rig;
    this.#restPose = computeJointPose(rig, { before: rig.rest_frame });
    this.#targetPose = this.#displayedPose = this.#restPose;
    this.renderer = new THREE.WebGLRenderer({ canvas, antialias: true, alpha: true });
    this.renderer.toneMapping = THREE.NeutralToneMapping;
    this.renderer.shadowMap.enabled = true;
    this.camera = new OrbitCamera(canvas);
    this.camera.controls.addEventListener("change", () => this.#requestRender());
    canvas.addEventListener("webglcontextrestored", () => this.#requestRender());
    this.#resizeObserver = new ResizeObserver(() => this.#handleResize(canvas));
    this.#resizeObserver.observe(canvas);
  }

  get isIdle() {
    return !this.#animationFrameId;
  }

  /** Display the VRM character in `file`, or the built-in avatar if it is null. */
  async loadCharacter(file, signal) {
    let character = this.defaultCharacter;
    if (file) {
      // Imported lazily, because most visitors never need three-vrm.
      const { loadVrm } = await import("./vrm.js");
      character = await loadVrm(file, this.#rig);
    }
    if (signal.aborted) character.dispose();
    else if (character !== this.character) this.setCharacter(character);
  }

  /** Release the WebGL context at once: a browser allows only about 16 per page. */
  dispose() {
    this.isDisposed = true;
    cancelAnimationFrame(this.#animationFrameId);
    this.#resizeObserver.disconnect();
    this.camera.controls.dispose();
    this.character?.dispose();
    this.renderer.dispose();
    this.renderer.forceContextLoss();
  }

  setCharacter(character) {
    this.character?.root.removeFromParent();
    this.character?.dispose();
    this.character = character;
    const distalNames = this.#rig.joints.filter((name) => /^(left|right)_.*3$/.test(name));
    this.#distalJoints = distalNames.map(character.getJoint).filter(Boolean);
    // A skinned mesh's bounds are computed for one pose, and the hands move outside them.
    character.root.traverse((node) => (node.frustumCulled = false));
    character.applyPose(this.#restPose);
    this.#scene.add(character.root).updateMatrixWorld();
    this.camera.frameCharacter(character);
    this.#lighting.fitShadows(character);
    this.#requestRender();
  }

  /** `pose` is the argument of a Player's `draw` callback. */
  setPose(pose) {
    this.#targetPose = computeJointPose(this.#rig, pose);
    this.#requestRender();
  }

  /** Blend from the displayed pose to the rest pose if `toRest`, or else to the next `setPose`. */
  startTransition({ toRest }) {
    this.#transition = { startPose: this.#displayedPose, startTime: performance.now() };
    if (toRest) this.#targetPose = this.#restPose;
    this.#requestRender();
  }

  /** Blink once, over the displayed pose. */
  startBlink() {
    this.#blinkStartTime = performance.now();
    this.#requestRender();
  }

  #handleResize({ clientWidth: width, clientHeight: height }) {
    if (!width || !height) return;
    this.renderer.setDrawingBufferSize(width, height, Math.min(devicePixelRatio, 2));
    this.camera.aspect = width / height;
    // Resizing clears the canvas, so a deferred render would flicker.
    this.#renderFrame();
  }

  #requestRender() {
    if (this.isDisposed) return;
    this.#animationFrameId ||= requestAnimationFrame(() => this.#renderFrame());
  }

  #renderFrame() {
    cancelAnimationFrame(this.#animationFrameId);
    this.#animationFrameId = 0;
    const { startPose, startTime } = this.#transition;
    const weight = THREE.MathUtils.smoothstep(performance.now() - startTime, 0, TRANSITION_MS);
    this.#displayedPose =
      weight < 1 ? interpolatePoses(startPose, this.#targetPose, weight) : this.#targetPose;
    const blinkSeconds = (performance.now() - this.#blinkStartTime) / 1000;
    if (weight < 1 || blinkSeconds < BLINK_SECONDS) this.#requestRender();
    const face = addBlink(this.#displayedPose.face, blinkSeconds);
    this.character?.applyPose({ ...this.#displayedPose, face });
    this.camera.updateZoom(this.#distalJoints);
    this.renderer.render(this.#scene, this.camera);
  }
}
