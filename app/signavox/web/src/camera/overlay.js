// Draws the detected landmarks over the camera preview.
import { LEFT_HAND, POSE, RIGHT_HAND, getLandmark, isDetected } from "./landmarks.js";

const ARM_POLYLINES = [[15, 13, 11, 12, 14, 16]];
const FINGER_POLYLINES = [1, 5, 9, 13, 17].map((base) => [0, base, base + 1, base + 2, base + 3]);
const LAYERS = [
  [POSE, ARM_POLYLINES, "#fff"],
  [LEFT_HAND, FINGER_POLYLINES, "#ffb020"],
  [RIGHT_HAND, FINGER_POLYLINES, "#19e3cd"],
];
const CANVAS_WIDTH = 480;

export function drawLandmarks(canvas, row, aspect) {
  // Setting the size also clears the canvas.
  Object.assign(canvas, { width: CANVAS_WIDTH, height: CANVAS_WIDTH / aspect });
  const context = canvas.getContext("2d");
  Object.assign(context, { lineWidth: 4, lineCap: "round", lineJoin: "round" });
  for (const [part, polylines, color] of LAYERS.filter(([part]) => isDetected(row, part))) {
    context.strokeStyle = color;
    for (const polyline of polylines) {
      context.beginPath();
      for (const { x, y, isVisible } of polyline.map((index) => getLandmark(row, part, index))) {
        if (isVisible) context.lineTo(x * canvas.width, y * canvas.height);
      }
      context.stroke();
    }
  }
}
