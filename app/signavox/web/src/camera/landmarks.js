// Row layout of `input: landmarks`: the pose, then the signer's left and right hands.
// An undetected part is all zeros.

function definePart(start, landmarkCount, fields) {
  return { start, end: start + landmarkCount * fields.length, fields };
}

export const POSE = definePart(0, 33, ["x", "y", "z", "visibility"]);
export const LEFT_HAND = definePart(POSE.end, 21, ["x", "y", "z"]);
export const RIGHT_HAND = definePart(LEFT_HAND.end, 21, ["x", "y", "z"]);
export const PARTS = [POSE, LEFT_HAND, RIGHT_HAND];

const SHOULDER_INDICES = [11, 12];

/** In an unmirrored image, MediaPipe's left and right are the signer's. */
export function packLandmarks({ poseLandmarks, leftHandLandmarks, rightHandLandmarks }) {
  const row = new Float32Array(RIGHT_HAND.end);
  // Each part is an array with one element per detected person: one or none.
  [poseLandmarks, leftHandLandmarks, rightHandLandmarks].forEach(([landmarks = []], index) => {
    const { start, fields } = PARTS[index];
    const values = landmarks.flatMap((landmark) => fields.map((field) => landmark[field] ?? 0));
    row.set(values, start);
  });
  return row;
}

export const isDetected = (row, { start, end }) => row.subarray(start, end).some(Boolean);

export function getLandmark(row, { start, fields }, index) {
  const [x, y, , visibility] = row.subarray(start + index * fields.length);
  return { x, y, isVisible: fields.length < 4 || visibility > 0.5 };
}

export const areShouldersVisible = (row) =>
  SHOULDER_INDICES.every((index) => getLandmark(row, POSE, index).isVisible);
