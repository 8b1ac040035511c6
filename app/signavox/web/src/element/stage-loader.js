// Loads the element's stage and character on demand, and disposes of them.
import { SignavoxError } from "../lib/conversation.js";

export class StageLoader {
  /** Null until three.js and the built-in avatar have loaded. */
  stage = null;
  #view;
  #player;
  #emitEvent;
  #stagePromise = null;
  #characterPromise = null;
  #stageController = null;
  #characterController = null;

  constructor(view, player, emitEvent) {
    this.#view = view;
    this.#player = player;
    this.#emitEvent = emitEvent;
  }

  /**
   * Loads the stage and then `vrm`, unless the stage is loaded or loading. `getClient` is called
   * asynchronously. Resolves once the latest character is displayed, or after an "error" event.
   */
  async ensureLoaded(getClient, vrm) {
    if (!this.#stagePromise) {
      this.#stagePromise = this.#loadStage(getClient);
      this.setCharacter(vrm);
    }
    let characterPromise;
    while (characterPromise !== this.#characterPromise) {
      await (characterPromise = this.#characterPromise);
    }
  }

  /** `vrm` is a URL, a Blob, or null for the built-in avatar. It supersedes a pending one. */
  setCharacter(vrm) {
    this.#characterController?.abort();
    const { signal } = (this.#characterController = new AbortController());
    this.#characterPromise = this.#loadCharacter(vrm, signal);
  }

  disposeStage() {
    this.#stageController?.abort();
    this.#characterController?.abort();
    this.stage?.dispose();
    this.#view.removeCanvas();
    this.stage = this.#stagePromise = null;
  }

  async #loadStage(getClient) {
    const { signal } = (this.#stageController = new AbortController());
    try {
      // Imported lazily, so that a page that only uses the clients does not download three.js.
      const { loadStage } = await import("../stage/load.js");
      signal.throwIfAborted();
      const stage = await loadStage(this.#view.createCanvas(), getClient(), this.#player, signal);
      if (signal.aborted) return stage.dispose();
      this.stage = stage;
      stage.camera.zoomOnlyWhenFocused();
    } catch (error) {
      if (signal.aborted) return;
      // The next request retries.
      this.disposeStage();
      this.#emitEvent("error", error);
    }
  }

  async #loadCharacter(vrm, signal) {
    await this.#stagePromise;
    if (signal.aborted || !this.stage) return;
    try {
      const file = typeof vrm === "string" ? await fetchVrm(vrm, signal) : vrm;
      await this.stage.loadCharacter(file, signal);
    } catch (error) {
      if (!signal.aborted) this.#emitEvent("error", error);
    }
    if (signal.aborted) return;
    this.#view.showCanvas();
    this.#emitEvent("ready", null);
  }
}

/** `url` may be on any host, so the request has no API key. */
async function fetchVrm(url, signal) {
  try {
    const response = await fetch(url, { signal });
    if (!response.ok) throw new Error(`status ${response.status}`);
    return new File([await response.blob()], url);
  } catch (error) {
    const message = `The VRM file ${url} could not be downloaded: ${error.message}.`;
    throw new SignavoxError({ code: "invalid_vrm", message });
  }
}
