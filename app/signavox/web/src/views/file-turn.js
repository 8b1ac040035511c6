// Turns from files. The server converts a motion file, and the page tracks a video itself.
import { client } from "../api.js";
import { addSubmitListener, bindFilePicker, getElement } from "../ui/dom.js";

const VIDEO_EXTENSIONS = [".mp4", ".mov", ".m4v", ".webm", ".mkv"];
const MOTION_EXTENSIONS = [".json", ".npz", ".npy", ".pose", ".glb", ".vrma", ".bvh"];

const hasExtension = (file, extensions) =>
  extensions.some((extension) => file.name.toLowerCase().endsWith(extension));

export function bindFileTurns(controller, onStart) {
  const optionsForm = getElement("file-options");
  let selectedFile = null;

  async function prepareMotionTurn(file, signal) {
    const fields = Object.fromEntries([...new FormData(optionsForm)].filter(([, value]) => value));
    const { frames, fps } = await client.convert(file, fields, signal).catch((error) => {
      optionsForm.hidden = !["option_needed", "invalid_option"].includes(error.code);
      throw error;
    });
    optionsForm.hidden = true;
    const options = { input: "smplx", turn_detection: "none", fps };
    return { options, commit: (conversation) => conversation.ask(frames) };
  }

  async function prepareTurn(file, signal, setStatus) {
    if (hasExtension(file, MOTION_EXTENSIONS)) return prepareMotionTurn(file, signal);
    if (!hasExtension(file, VIDEO_EXTENSIONS)) {
      throw new Error(
        `${file.name} cannot be read. Send a video (${VIDEO_EXTENSIONS.join(", ")}) ` +
          `or a motion file (${MOTION_EXTENSIONS.join(", ")}).`,
      );
    }
    const { prepareVideoTurn } = await import("../camera/video-file.js");
    const { limits } = (await controller.ensureConversation()).session;
    return prepareVideoTurn(file, limits.max_turn_seconds, setStatus, signal);
  }

  function sendFile() {
    onStart();
    const origin = { kind: "signed", label: selectedFile.name };
    controller.submitTurn(origin, (...args) => prepareTurn(selectedFile, ...args));
  }

  getElement("motion-file").accept = [...VIDEO_EXTENSIONS, ...MOTION_EXTENSIONS].join(",");
  addSubmitListener("file-options", sendFile);
  bindFilePicker("open-motion", "motion-file", (file) => {
    selectedFile = file;
    optionsForm.reset();
    optionsForm.hidden = true;
    sendFile();
  });
}
