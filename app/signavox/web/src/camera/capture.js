// Streams landmarks from the camera to the conversation. No video frame leaves the page.
import { getElement } from "../ui/dom.js";
import { POSE, isDetected, packLandmarks } from "./landmarks.js";
import { drawLandmarks } from "./overlay.js";
import { CameraStatus } from "./status.js";
import { LandmarkUplink } from "./uplink.js";

const VIDEO_CONSTRAINTS = { facingMode: "user", width: 640, height: 480, frameRate: 30 };
const ERROR_MESSAGES = {
  NotAllowedError:
    "The camera was refused. Allow it in the browser's site settings, and try again.",
  NotFoundError: "No camera was found.",
  NotReadableError: "The camera could not be started. Another program may be using it.",
};

/**
 * Runs until `signal` aborts or an error is thrown, after which the caller must abort `signal`.
 * `onFrame` receives each frame's `timestamp`, in seconds, and `hasPerson`.
 */
export async function streamLandmarks(controller, signal, onFrame) {
  const [video, overlay] = ["camera-video", "camera-overlay"].map(getElement);
  const selfView = getElement("self-view");
  const status = new CameraStatus(signal);
  const stream = (video.srcObject = await openCamera(signal));
  overlay.width = 0;
  selfView.hidden = false;
  signal.addEventListener("abort", () => (selfView.hidden = true));
  getElement("stage").scrollIntoView({ block: "nearest" });
  // MediaPipe is a separate chunk, so that its download does not delay the permission prompt.
  const trackerPromise = import("./tracker.js").then(({ loadTracker }) => loadTracker());
  const [detectLandmarks] = await Promise.all([trackerPromise, video.play()]);
  signal.throwIfAborted();
  // Warm-up: the first inference compiles the models, which takes seconds.
  detectLandmarks(video, 0);

  const getAspect = () => video.videoWidth / video.videoHeight;
  const uplink = new LandmarkUplink(controller, status, getAspect(), signal);
  await uplink.connectSession();
  let previousTimestamp = null;
  while (true) {
    signal.throwIfAborted();
    const timestamp = (await waitForVideoFrame(video, stream)) / 1000;
    signal.throwIfAborted();
    const result = detectLandmarks(video, timestamp - (previousTimestamp ?? timestamp));
    previousTimestamp = timestamp;
    const [row, aspect] = [packLandmarks(result), getAspect()];
    uplink.sendFrame({ row, faceLandmarks: result.faceLandmarks[0], aspect, timestamp });
    drawLandmarks(overlay, row, aspect);
    status.processRow(row, timestamp);
    onFrame?.({ timestamp, hasPerson: isDetected(row, POSE) });
  }
}

/** Returns a MediaStream whose tracks stop when `signal` aborts. */
async function openCamera(signal) {
  if (!isSecureContext) {
    throw new Error("A browser gives the camera only to pages on https:// or localhost.");
  }
  const constraints = { video: VIDEO_CONSTRAINTS };
  const stream = await navigator.mediaDevices.getUserMedia(constraints).catch((error) => {
    const fallbackMessage = `The camera could not be started: ${error.message}`;
    throw new Error(ERROR_MESSAGES[error.name] ?? fallbackMessage);
  });
  const stopTracks = () => stream.getTracks().forEach((track) => track.stop());
  // `signal` may have aborted during the permission prompt.
  if (signal.aborted) stopTracks();
  signal.throwIfAborted();
  signal.addEventListener("abort", stopTracks);
  return stream;
}

/** Resolves to the timestamp of the next frame, in milliseconds. */
function waitForVideoFrame(video, stream) {
  return new Promise((resolve, reject) => {
    const [track] = stream.getVideoTracks();
    track.onended = () => reject(new Error("The camera was disconnected or switched off."));
    track.readyState === "ended" ? track.onended() : video.requestVideoFrameCallback(resolve);
  });
}
