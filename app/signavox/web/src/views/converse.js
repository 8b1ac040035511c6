// The Converse view. A turn comes from typed text, a suggestion, a file or the camera.
import { addClickListener, addSubmitListener, getElement } from "../ui/dom.js";
import { bindCameraButton } from "./camera-button.js";
import { ConversationController } from "./conversation-controller.js";
import { bindFileTurns } from "./file-turn.js";
import { bindSuggestions } from "./suggestions.js";
import { scrollToLatestEntry } from "./transcript.js";

export function createConverseView(app) {
  const controller = new ConversationController(app);
  const turnInput = getElement("turn");
  const stopCamera = bindCameraButton(controller, discardPendingTurn);
  const loadSuggestions = bindSuggestions(sendText);

  function discardPendingTurn() {
    controller.turnRunner.abortTask();
    controller.clearMessages();
    getElement("file-options").hidden = true;
  }

  async function sendText(text) {
    stopCamera();
    discardPendingTurn();
    const [origin, options] = [{ kind: "typed", label: text }, { turn_detection: "none" }];
    const isAccepted = await controller.submitUtterance(origin, { text }, options);
    if (isAccepted && turnInput.value === text) turnInput.value = "";
  }

  bindFileTurns(controller, stopCamera);
  addSubmitListener("turn-form", () => sendText(turnInput.value));
  turnInput.addEventListener("input", () => {
    controller.clearMessages();
    getElement("file-options").hidden = true;
  });
  addClickListener("stop", ({ detail: clickCount }) => {
    controller.playback.stopReply();
    // After keyboard activation, move the focus off the button, which is now disabled.
    if (!clickCount) turnInput.focus();
  });
  addClickListener("restart", () => {
    stopCamera();
    discardPendingTurn();
    controller.restartConversation();
  });

  return {
    onEnter() {
      controller.playback.resumePlayback();
      scrollToLatestEntry();
      loadSuggestions();
    },
    onLeave() {
      stopCamera();
      discardPendingTurn();
      controller.playback.suspendPlayback();
    },
    onHandChange: () => controller.updateDominantHand(),
  };
}
