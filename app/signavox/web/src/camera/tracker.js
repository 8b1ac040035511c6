// MediaPipe's HolisticLandmarker, served by the page's origin. build.js defines TRACKER_DIRECTORY.
// The library posts usage metrics to Google after 60 s. The page's content security policy blocks
// that request, and the library does not retry.
import { HolisticLandmarker } from "@mediapipe/tasks-vision";
import { client } from "../api.js";
import { createElement } from "../ui/dom.js";

let trackerPromise = null;

/**
 * Resolves to a function that maps a video's current frame, and the seconds since its previous
 * frame, to landmarks. Caches success.
 */
export function loadTracker() {
  trackerPromise ??= createTracker().catch((cause) => {
    trackerPromise = null;
    const message =
      "The hand tracker could not be started. It needs the server, WebGL 2 and WebAssembly SIMD.";
    throw new Error(message, { cause });
  });
  return trackerPromise;
}

const resolveUrl = (name) => new URL(`assets/${TRACKER_DIRECTORY}/${name}`, client.url).href;

async function createTracker() {
  const gl = createElement("canvas").getContext("webgl2");
  if (!gl) throw new Error('getContext("webgl2") returned null');
  const fileset = {
    wasmLoaderPath: resolveUrl("vision_wasm_internal.js"),
    wasmBinaryPath: resolveUrl("vision_wasm_internal.wasm"),
  };
  // Emscripten's options. By default it logs MediaPipe's INFO lines with console.error.
  self.Module = { printErr: console.debug };
  // Inference is many times faster on the CPU than on a software renderer.
  const delegate = isSoftwareRenderer(gl) ? "CPU" : "GPU";
  const landmarker = await HolisticLandmarker.createFromOptions(fileset, {
    baseOptions: { modelAssetPath: resolveUrl("holistic.task"), delegate },
    runningMode: "VIDEO",
  });
  // MediaPipe smooths by timestamp, which must increase across the camera and every file.
  let timestampMs = 0;
  return (video, intervalSeconds) =>
    landmarker.detectForVideo(video, (timestampMs += Math.max(1000 * intervalSeconds, 1)));
}

function isSoftwareRenderer(gl) {
  const parameter = gl.getExtension("WEBGL_debug_renderer_info")?.UNMASKED_RENDERER_WEBGL;
  return /swiftshader|llvmpipe|basic render/i.test(gl.getParameter(parameter ?? gl.RENDERER));
}
