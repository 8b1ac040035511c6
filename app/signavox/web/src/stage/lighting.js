// The lights. An off-axis key light shades the fingers, and a rim light separates a hand from the
// face. The key light's shadow shows depth: it meets a hand only where the hand touches the body.
import { Box3, DirectionalLight, Group, HemisphereLight, Vector3 } from "three";

const KEY_DIRECTION = new Vector3(-1.3, 1.4, 2).normalize();
const SHADOW_MAP_SIZE = 1024;
const SHADOW_BLUR_TEXELS = 4;
// Below 1, so that brows and mouth stay legible in a hand's shadow.
const SHADOW_INTENSITY = 0.8;
// In units of upper-body height, from the pelvis to the top of the head.
const SHADOW_VOLUME = { radius: 0.8, centerY: 0.5, normalBias: 0.008 };

export class Lighting extends Group {
  #keyLight = createDirectionalLight(0xfff6ec, 2.1, ...KEY_DIRECTION);

  constructor() {
    super();
    this.add(
      new HemisphereLight(0xffffff, 0x9a8f88, 1.15),
      this.#keyLight,
      this.#keyLight.target,
      createDirectionalLight(0xe8f0ff, 0.6, 2, 0.1, 1.4),
      createDirectionalLight(0xffffff, 1.3, 1, 1.2, -2),
    );
    const { shadow } = Object.assign(this.#keyLight, { castShadow: true });
    shadow.mapSize.setScalar(SHADOW_MAP_SIZE);
    Object.assign(shadow, { radius: SHADOW_BLUR_TEXELS, intensity: SHADOW_INTENSITY });
  }

  /** Makes `character`, in the rest pose, shadow itself within its signing space. */
  fitShadows(character) {
    character.root.traverse((node) => (node.castShadow = node.receiveShadow = true));
    const center = character.getJoint("pelvis").getWorldPosition(new Vector3());
    const height = new Box3().setFromObject(character.root).max.y - center.y;
    center.y += SHADOW_VOLUME.centerY * height;
    const radius = SHADOW_VOLUME.radius * height;
    const { position, target, shadow } = this.#keyLight;
    target.position.copy(center);
    position.copy(center).addScaledVector(KEY_DIRECTION, 2 * radius);
    shadow.normalBias = SHADOW_VOLUME.normalBias * height;
    const bounds = { left: -radius, right: radius, bottom: -radius, top: radius };
    Object.assign(shadow.camera, bounds, { near: 0, far: 4 * radius }).updateProjectionMatrix();
  }
}

function createDirectionalLight(color, intensity, ...position) {
  const light = new DirectionalLight(color, intensity);
  light.position.set(...position);
  return light;
}
