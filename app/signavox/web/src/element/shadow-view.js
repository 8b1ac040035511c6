// The element's shadow tree: the canvas, the play button, the captions and the message form.
import { createButton, createElement } from "../lib/elements.js";
import { STYLES } from "./styles.js";

const DEFAULT_LABEL = "American Sign Language avatar";

export class ShadowView {
  #viewport;
  #playButton;
  #glossLine = createElement("p", { part: "gloss" });
  #englishLine = createElement("p", { part: "english", ariaLive: "polite" });
  #figure;
  #canvas = null;

  /** `onSubmit` receives the typed text, and resolves to whether the server accepted it. */
  constructor(host, { onTogglePlayback, onSubmit }) {
    this.#playButton = createButton("", onTogglePlayback);
    Object.assign(this.#playButton, { part: "play", hidden: true });
    this.#viewport = createElement("div", { part: "viewport" }, this.#playButton);
    const lines = [this.#glossLine, this.#englishLine];
    const captions = createElement("div", { part: "captions" }, ...lines);
    this.#figure = createElement("div", { role: "figure" }, this.#viewport, captions);
    // Unlike a <style> element, a constructed style sheet is allowed under `style-src 'self'`.
    const styleSheet = new CSSStyleSheet();
    styleSheet.replaceSync(STYLES);
    const shadowRoot = host.attachShadow({ mode: "open" });
    shadowRoot.adoptedStyleSheets = [styleSheet];
    shadowRoot.append(this.#figure, createMessageForm(onSubmit));
    this.setLabel(null);
  }

  /** Returns a new canvas, hidden until `showCanvas`. A disposed WebGL context is not reusable. */
  createCanvas() {
    this.removeCanvas();
    const ariaLabel = "Avatar. Arrow keys orbit, plus and minus zoom, Home faces the front.";
    const properties = { tabIndex: 0, role: "application", ariaLabel, inert: true };
    this.#canvas = createElement("canvas", properties);
    this.#viewport.prepend(this.#canvas);
    return this.#canvas;
  }

  showCanvas() {
    this.#canvas.inert = false;
  }

  removeCanvas() {
    this.#canvas?.remove();
    this.#canvas = null;
  }

  setLabel(label) {
    this.#figure.ariaLabel = label || DEFAULT_LABEL;
  }

  setEnglish(english) {
    setText(this.#englishLine, english);
  }

  showPlayback({ clip, playing, ended }, sign) {
    setText(this.#glossLine, sign?.gloss ?? "");
    setText(this.#playButton, playing ? "Pause" : ended ? "Replay" : "Play");
    this.#playButton.hidden = !clip;
  }
}

function createMessageForm(onSubmit) {
  const properties = { part: "input", ariaLabel: "Message", required: true, autocomplete: "off" };
  const input = createElement("input", properties);
  async function onsubmit(event) {
    event.preventDefault();
    const text = input.value;
    if ((await onSubmit(text)) && input.value === text) input.value = "";
  }
  const button = createElement("button", { part: "send" }, "Send");
  return createElement("form", { part: "form", onsubmit }, input, button);
}

/** Skips an unchanged `text`, which a screen reader would announce again. */
function setText(element, text) {
  if (element.textContent !== text) element.textContent = text;
}
