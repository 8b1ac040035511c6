// A camera that keeps the signing space in view, with pointer and keyboard orbit controls.
import { Box3, MathUtils, PerspectiveCamera, Vector3 } from "three";
import { OrbitControls } from "three/addons/controls/OrbitControls.js";

const FOV_DEGREES = 24;
// In units of upper-body height, from the pelvis to the top of the head.
const SIGNING_SPACE = { height: 1.08, width: 1, centerY: 0.58, centerZ: 0.15 };
// Bound on a distal joint's normalized device coordinates, with a margin for the fingertip.
const MAX_JOINT_NDC = 0.91;
const ORBIT_STEP_RADIANS = 0.15;
const ZOOM_STEP = 0.88;

export class OrbitCamera extends PerspectiveCamera {
  #target = new Vector3();
  #upperBodyHeight = 1;
  #frontPosition = new Vector3();

  constructor(canvas) {
    super(FOV_DEGREES, 1, 0.05, 50);
    const controls = (this.controls = new OrbitControls(this, canvas));
    Object.assign(controls, { minPolarAngle: 0.5, maxPolarAngle: 2.1, rotateSpeed: 0.6 });
    // On a touch screen, a vertical swipe still scrolls the page.
    canvas.style.touchAction = "pan-y";
    canvas.addEventListener("dblclick", () => this.resetView());
    const keyHandlers = {
      ArrowLeft: () => controls.rotateLeft(-ORBIT_STEP_RADIANS),
      ArrowRight: () => controls.rotateLeft(ORBIT_STEP_RADIANS),
      ArrowUp: () => controls.rotateUp(ORBIT_STEP_RADIANS),
      ArrowDown: () => controls.rotateUp(-ORBIT_STEP_RADIANS),
      "+": () => controls.dollyIn(ZOOM_STEP),
      "=": () => controls.dollyIn(ZOOM_STEP),
      "-": () => controls.dollyOut(ZOOM_STEP),
      Home: () => this.resetView(),
    };
    canvas.addEventListener("keydown", (event) => {
      if (!keyHandlers[event.key] || event.ctrlKey || event.metaKey || event.altKey) return;
      event.preventDefault();
      keyHandlers[event.key]();
    });
  }

  get isFrontView() {
    return this.position.distanceTo(this.#frontPosition) <= 1e-4;
  }

  /** Lets the wheel scroll the page, unless the canvas has the focus. */
  zoomOnlyWhenFocused() {
    const { controls } = this;
    controls.enableZoom = false;
    controls.domElement.addEventListener("focus", () => (controls.enableZoom = true));
    controls.domElement.addEventListener("blur", () => (controls.enableZoom = false));
  }

  frameCharacter(character) {
    const pelvis = character.getJoint("pelvis").getWorldPosition(new Vector3());
    this.#upperBodyHeight = new Box3().setFromObject(character.root).max.y - pelvis.y;
    const { centerY, centerZ } = SIGNING_SPACE;
    this.#target.set(0, centerY, centerZ).multiplyScalar(this.#upperBodyHeight).add(pelvis);
    this.resetView();
  }

  /** Zooms out for a narrow viewport and, in the front view, to keep `distalJoints` visible. */
  updateZoom(distalJoints) {
    this.zoom = Math.min((this.aspect * SIGNING_SPACE.height) / SIGNING_SPACE.width, 1);
    this.updateProjectionMatrix();
    if (!this.isFrontView) return;
    this.updateMatrixWorld();
    const points = distalJoints.map((node) => node.getWorldPosition(new Vector3()).project(this));
    // The bottom edge is ignored, because the hands are below it in the rest pose.
    const extents = points.flatMap(({ x, y }) => [Math.abs(x), y]);
    this.zoom *= MAX_JOINT_NDC / Math.max(MAX_JOINT_NDC, ...extents);
    this.updateProjectionMatrix();
  }

  resetView() {
    const halfHeight = (this.#upperBodyHeight * SIGNING_SPACE.height) / 2;
    const distance = halfHeight / Math.tan(MathUtils.degToRad(FOV_DEGREES / 2));
    Object.assign(this.controls, { minDistance: distance / 3, maxDistance: distance * 2.5 });
    this.controls.target.copy(this.#target);
    this.position.copy(this.#frontPosition.set(0, 0.04 * distance, distance).add(this.#target));
    this.controls.update();
  }
}
