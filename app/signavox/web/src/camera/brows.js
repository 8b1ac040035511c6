// Classifies the brows as raised, lowered or neutral, from MediaPipe Face Mesh landmarks.

const BROW_INDICES = [105, 334];
const OUTER_EYE_CORNER_INDICES = [33, 263];
const EYE_CORNER_INDICES = [...OUTER_EYE_CORNER_INDICES, 133, 362];
// The neutral height is a quantile of recent heights. It is below the median because signers raise
// their brows more often than they lower them.
const BASELINE_SECONDS = 60;
const BASELINE_QUANTILE = 0.35;
// Relative differences from the neutral height, chosen on MedASL. The gap is hysteresis.
const RAISE_THRESHOLDS = { enter: 0.09, exit: 0.07 };
const LOWER_THRESHOLDS = { enter: -0.06, exit: -0.04 };
// The state is retained this long without a face, which a hand often occludes.
const MAX_OCCLUSION_SECONDS = 1;

export const NEUTRAL_BROWS = {};
const RAISED_BROWS = { browInnerUp: 1, browOuterUpLeft: 1, browOuterUpRight: 1 };
const LOWERED_BROWS = { browDownLeft: 1, browDownRight: 1 };

export class BrowClassifier {
  #samples = [];
  #weights = NEUTRAL_BROWS;

  /**
   * Returns ARKit weights: the same object for as long as the state is the same. `faceLandmarks`
   * is undefined or empty if no face was detected, and `timestamp` is in seconds.
   */
  classifyFace(faceLandmarks, aspect, timestamp) {
    const height = faceLandmarks?.length ? measureBrowHeight(faceLandmarks, aspect) : NaN;
    if (Number.isFinite(height)) {
      this.#updateState(height / this.#updateBaseline(height, timestamp) - 1);
    } else if (timestamp - this.#samples.at(-1)?.timestamp > MAX_OCCLUSION_SECONDS) {
      this.#weights = NEUTRAL_BROWS;
    }
    return this.#weights;
  }

  #updateBaseline(height, timestamp) {
    this.#samples.push({ height, timestamp });
    while (this.#samples[0].timestamp < timestamp - BASELINE_SECONDS) this.#samples.shift();
    const heights = new Float32Array(this.#samples.map((sample) => sample.height)).sort();
    return heights[Math.floor(BASELINE_QUANTILE * heights.length)];
  }

  #updateState(relativeHeight) {
    const selectEdge = (weights) => (this.#weights === weights ? "exit" : "enter");
    const isRaised = relativeHeight >= RAISE_THRESHOLDS[selectEdge(RAISED_BROWS)];
    const isLowered = relativeHeight <= LOWER_THRESHOLDS[selectEdge(LOWERED_BROWS)];
    this.#weights = isRaised ? RAISED_BROWS : isLowered ? LOWERED_BROWS : NEUTRAL_BROWS;
  }
}

/**
 * The distance from the eye corners to the brows, divided by the distance between the outer eye
 * corners. Both are 3D, so the ratio is invariant to head rotation. Blinks do not move the corners.
 */
function measureBrowHeight(faceLandmarks, aspect) {
  const computeCentroid = (indices) =>
    ["x", "y", "z"]
      .map((axis) => indices.reduce((sum, index) => sum + faceLandmarks[index][axis], 0))
      .map((sum) => sum / indices.length);
  // x and z are in image widths, and y is in image heights.
  const computeDistance = (fromIndices, toIndices) => {
    const [from, to] = [fromIndices, toIndices].map(computeCentroid);
    return Math.hypot(from[0] - to[0], (from[1] - to[1]) / aspect, from[2] - to[2]);
  };
  const eyeSpan = computeDistance(...OUTER_EYE_CORNER_INDICES.map((index) => [index]));
  return computeDistance(BROW_INDICES, EYE_CORNER_INDICES) / eyeSpan;
}
