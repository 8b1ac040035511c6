// The camera toggle. The capture code is imported lazily, on the first click.
import { getElement } from "../ui/dom.js";
import { TaskRunner } from "../ui/task.js";

/** Returns a function that stops the camera. */
export function bindCameraButton(controller, onStart) {
  const captureRunner = new TaskRunner("converse-error");
  const button = getElement("camera");
  let isCapturing = false;

  function stopCamera() {
    captureRunner.abortTask();
    button.setAttribute("aria-pressed", (isCapturing = false));
  }

  function startCamera() {
    onStart();
    button.setAttribute("aria-pressed", (isCapturing = true));
    captureRunner.runTask(async (signal) => {
      try {
        const { streamLandmarks } = await import("../camera/capture.js");
        signal.throwIfAborted();
        await streamLandmarks(controller, signal);
      } catch (error) {
        if (!signal.aborted) captureRunner.showError(error);
      }
      if (!signal.aborted) stopCamera();
    });
  }

  button.addEventListener("click", () => (isCapturing ? stopCamera() : startCamera()));
  document.addEventListener("visibilitychange", () => document.hidden && stopCamera());
  return stopCamera;
}
