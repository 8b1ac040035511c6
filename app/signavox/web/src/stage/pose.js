// Converts a Player's pose to one quaternion per rig joint.
import { MathUtils, Quaternion, Vector3 } from "three";

const axis = new Vector3();

/** Reads the axis-angle rotation at `column` of `frame`. A null `column` gives the identity. */
function readRotation(frame, column) {
  const angle = column === null ? 0 : axis.fromArray(frame, column).length();
  const rotation = new Quaternion();
  return angle ? rotation.setFromAxisAngle(axis.divideScalar(angle), angle) : rotation;
}

export function computeJointPose(rig, { before, after = before, blend = 0, face = {} }) {
  const sampleRotation = (column) =>
    readRotation(before, column).slerp(readRotation(after, column), blend);
  return { rotations: rig.frame_columns.map(sampleRotation), face };
}

export function interpolatePoses(from, to, weight) {
  const slerpJoint = (rotation, joint) => rotation.clone().slerp(to.rotations[joint], weight);
  const face = {};
  for (const name of Object.keys({ ...from.face, ...to.face })) {
    face[name] = MathUtils.lerp(from.face[name] ?? 0, to.face[name] ?? 0, weight);
  }
  return { rotations: from.rotations.map(slerpJoint), face };
}
