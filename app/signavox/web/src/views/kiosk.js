// Kiosk mode: the avatar, self-view and captions. It erases the conversation between visitors.
import { getElement } from "../ui/dom.js";
import { ConversationController } from "./conversation-controller.js";
import { isTranscriptEmpty } from "./transcript.js";

const DEFAULT_TIMEOUTS_SECONDS = { absent_seconds: 4, idle_seconds: 60 };
const MAX_TIMEOUT_SECONDS = 86_400;
const CAMERA_RETRY_INTERVAL_MS = 5000;
const EMPTY_CAPTION =
  "Sign to the camera, then pause. " +
  "The avatar's signs are synthetic and can be wrong. It is no replacement for an interpreter.";

/** `parameters` is the page's URLSearchParams. */
export function startKiosk(app, parameters) {
  const controller = new ConversationController(app);
  const absentSeconds = readTimeout(parameters, "absent_seconds");
  const idleSeconds = readTimeout(parameters, "idle_seconds");
  const transcript = getElement("transcript");
  let idleTimer = 0;
  let lastPresentTimestamp = null;
  let hasCameraError = false;

  // An empty transcript means an empty history, so the session is kept.
  const endVisit = () =>
    isTranscriptEmpty() ? controller.clearMessages() : controller.restartConversation();

  function restartIdleTimer() {
    clearTimeout(idleTimer);
    idleTimer = setTimeout(endVisit, idleSeconds * 1000);
  }

  function handleFrame({ timestamp, hasPerson }) {
    if (hasCameraError) controller.clearMessages();
    hasCameraError = false;
    if (hasPerson || lastPresentTimestamp === null) lastPresentTimestamp = timestamp;
    else if (timestamp - lastPresentTimestamp >= absentSeconds) endVisit();
  }

  async function runCamera() {
    const abortController = new AbortController();
    try {
      const { streamLandmarks } = await import("../camera/capture.js");
      await streamLandmarks(controller, abortController.signal, handleFrame);
    } catch (error) {
      abortController.abort();
      controller.restartConversation();
      controller.turnRunner.showError(error);
      hasCameraError = true;
      setTimeout(runCamera, CAMERA_RETRY_INTERVAL_MS);
    }
  }

  document.body.classList.add("kiosk");
  getElement("translate-view").hidden = true;
  getElement("converse-view").hidden = false;
  getElement("canvas").inert = true;
  transcript.dataset.empty = EMPTY_CAPTION;
  new MutationObserver(restartIdleTimer).observe(transcript, { childList: true, subtree: true });
  app.player.addEventListener("change", restartIdleTimer);
  addEventListener("click", () => {
    restartIdleTimer();
    // A browser grants full screen only in response to user input, and may refuse it.
    document.documentElement.requestFullscreen?.().catch(() => {});
  });
  document.addEventListener("visibilitychange", () =>
    document.hidden ? endVisit() : requestWakeLock(),
  );
  requestWakeLock();
  runCamera();
}

/** The default applies unless the value is a positive number of at most MAX_TIMEOUT_SECONDS. */
function readTimeout(parameters, name) {
  const seconds = Number(parameters.get(name));
  return seconds > 0 && seconds <= MAX_TIMEOUT_SECONDS ? seconds : DEFAULT_TIMEOUTS_SECONDS[name];
}

/** Keeps the display on, if the browser allows it. Hiding the page releases the lock. */
const requestWakeLock = () => navigator.wakeLock?.request().catch(() => {});
