// Tracks a video file in the browser. As with the camera, no image leaves the page.
import { createElement } from "../ui/dom.js";
import { BrowClassifier, NEUTRAL_BROWS } from "./brows.js";
import { POSE, isDetected, packLandmarks } from "./landmarks.js";

const SAMPLE_FPS = 25;

/** Resolves to the turn for `ConversationController.submitTurn`. */
export async function prepareVideoTurn(file, maxSeconds, setStatus, signal) {
  const video = createElement("video", { muted: true, playsInline: true, preload: "auto" });
  const url = URL.createObjectURL(file);
  try {
    const durationSeconds = await loadVideo(video, url, file.name, signal);
    if (durationSeconds > maxSeconds) {
      const limit = `the limit max_turn_seconds is ${maxSeconds}`;
      throw new Error(`${file.name} lasts ${durationSeconds.toFixed(1)} seconds; ${limit}.`);
    }
    const aspect = video.videoWidth / video.videoHeight;
    const samples = await trackVideo(video, file.name, aspect, setStatus, signal);
    if (!samples.some(({ row }) => isDetected(row, POSE))) {
      throw new Error(`No person was found in ${file.name}. It must show a face and shoulders.`);
    }
    const options = { input: "landmarks", turn_detection: "none", fps: SAMPLE_FPS, aspect };
    return { options, commit: (conversation) => commitSamples(conversation, samples) };
  } finally {
    video.removeAttribute("src");
    video.load();
    URL.revokeObjectURL(url);
  }
}

/** Resolves to the duration in seconds. */
async function loadVideo(video, url, fileName, signal) {
  video.src = url;
  await waitForVideoEvent(video, "loadeddata", fileName, signal);
  if (!video.videoWidth) throw createDecodeError(fileName);
  // MediaRecorder's files have no duration until the browser has read to their end.
  if (!Number.isFinite(video.duration)) {
    video.currentTime = Number.MAX_SAFE_INTEGER;
    await waitForVideoEvent(video, "seeked", fileName, signal);
  }
  return video.duration;
}

/** Seeks to each sample instead of playing, so that a slow device skips no frame. */
async function trackVideo(video, fileName, aspect, setStatus, signal) {
  setStatus("Loading the hand tracker…");
  const detectLandmarks = await (await import("./tracker.js")).loadTracker();
  const browClassifier = new BrowClassifier();
  const sampleCount = Math.max(Math.floor(video.duration * SAMPLE_FPS), 1);
  const samples = [];
  for (let index = 0; index < sampleCount; index++) {
    setStatus(`Tracking the video: ${Math.floor((100 * index) / sampleCount)}%`);
    // The middle of the interval, so that rounding cannot select the previous frame.
    const timestamp = (index + 0.5) / SAMPLE_FPS;
    video.currentTime = timestamp;
    await waitForVideoEvent(video, "seeked", fileName, signal);
    const result = detectLandmarks(video, 1 / SAMPLE_FPS);
    const brows = browClassifier.classifyFace(result.faceLandmarks[0], aspect, timestamp);
    samples.push({ row: packLandmarks(result), brows });
  }
  return samples;
}

function commitSamples(conversation, samples) {
  // Each run of rows with the same brows is one batch, which the server decodes in one pass.
  let batch = [];
  samples.forEach(({ row, brows }, index) => {
    batch.push(row);
    if (brows === samples[index + 1]?.brows) return;
    conversation.sendFace(brows);
    conversation.send(batch);
    batch = [];
  });
  conversation.sendFace(NEUTRAL_BROWS);
  return conversation.ask();
}

async function waitForVideoEvent(video, type, fileName, signal) {
  await new Promise((resolve, reject) => {
    video[`on${type}`] = resolve;
    video.onerror = () => reject(createDecodeError(fileName));
  });
  signal.throwIfAborted();
}

const createDecodeError = (fileName) =>
  new Error(`This browser cannot decode ${fileName}. Convert it to MP4 (H.264) or WebM.`);
