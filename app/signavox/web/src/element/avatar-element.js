// @ts-check
// <signavox-avatar>: signs text, or the replies of a conversation.
import { Client } from "../lib/client.js";
import { Reply, SignavoxError } from "../lib/conversation.js";
import { Player, signAt } from "../lib/player.js";
import { ConversationLink } from "./conversation-link.js";
import { ShadowView } from "./shadow-view.js";
import { StageLoader } from "./stage-loader.js";
/** @import { Conversation } from "../lib/conversation.js" */
/** @import * as types from "../lib/types.js" */

/** @type {new () => types.CustomEventTarget<types.AvatarEventDetails> & HTMLElement} */
// @ts-expect-error: the fallback only lets a server-side renderer import this module.
const AvatarBase = globalThis.HTMLElement ?? class {};

/**
 * A request (`text`, `sign`, `ask` or a joined conversation's reply) supersedes the previous one.
 * Methods never reject: a failure is an "error" event, whose `detail` is a SignavoxError.
 */
export class SignavoxAvatar extends AvatarBase {
  static observedAttributes = ["server", "text", "vrm", "dominant-hand", "speed", "loop", "label"];
  /** The server of an element without the `server` attribute. */
  static defaultServer = "/";

  /** Pauses, resumes and seeks. @readonly @type {Player} */
  player = new Player((pose) => this.#loader.stage?.setPose(pose));
  #view = new ShadowView(this, {
    onTogglePlayback: () => (this.player.playing ? this.player.pause() : this.player.play()),
    onSubmit: (text) => this.ask(text),
  });
  #loader = new StageLoader(this.#view, this.player, (type, detail) =>
    type === "error" ? this.#emitError(detail) : this.#emitEvent(type, detail),
  );
  #link = new ConversationLink(this.player, {
    reply: (reply) => this.#runRequest(async () => reply),
    understood: (turn) => this.#emitEvent("understood", turn),
    partial: ({ glosses }) => {
      const { interrupt, turn_detection } = this.conversation.options;
      if (glosses.length && interrupt && turn_detection !== "none") this.stop();
    },
    english: ({ english, response_id }) => {
      const { clip } = this.player;
      if (clip instanceof Reply && clip.id === response_id) this.#view.setEnglish(english);
    },
    error: (error) => this.#emitError(error),
  });
  #apiKey = null;
  #vrmFile = null;
  #isActive = false;
  #requestController = null;
  #currentSign;
  #wasPlaying = false;

  constructor() {
    super();
    this.player.addEventListener("change", () => this.#handlePlayerChange());
  }

  /** The API key. It is write-only, and has no attribute. @param {string | null} key */
  set apiKey(key) {
    if (key === this.#apiKey) return;
    this.#apiKey = key;
    if (this.#isActive) this.#restartSession();
  }

  /** English to sign, as the attribute. @type {string} */
  get text() {
    return this.getAttribute("text") ?? "";
  }

  set text(text) {
    this.setAttribute("text", text ?? "");
  }

  /** A VRM character's URL or file, or null for the built-in avatar. @type {string | Blob | null} */
  get vrm() {
    return this.#vrmFile ?? (this.getAttribute("vrm") || null);
  }

  set vrm(vrm) {
    if (vrm instanceof Blob || !vrm) this.removeAttribute("vrm");
    else this.setAttribute("vrm", vrm);
    this.#vrmFile = vrm instanceof Blob ? vrm : null;
    if (this.#isActive) this.#loader.setCharacter(this.vrm);
  }

  /** The conversation that `ask` opened or `join` received. @returns {Conversation | null} */
  get conversation() {
    return this.#link.conversation;
  }

  /**
   * Sign English or a compose request. Resolves when playback starts, or to null if the request
   * failed or was superseded.
   * @param {string | types.ComposeRequest} utterance
   * @returns {Promise<types.ComposedClip | null>}
   */
  sign(utterance) {
    const request = typeof utterance === "string" ? { text: utterance } : utterance;
    this.#link.cancelReply();
    const composeClip = (signal) =>
      this.#createClient().compose({ dominant_hand: this.#dominantHand, ...request }, signal);
    return this.#runRequest(composeClip, request && "text" in request ? request.text : "");
  }

  /**
   * Send a turn (English, glosses or frames) and sign its reply. Resolves as `sign` does.
   * @param {string | types.TypedTurn | types.Frame[]} turn
   * @returns {Promise<Reply | null>}
   */
  ask(turn) {
    const utterance = typeof turn === "string" ? { text: turn } : turn;
    this.stop();
    return this.#runRequest(async (signal) => {
      const options = { dominant_hand: this.#dominantHand };
      const result = await this.#link.commitTurn(this.#createClient(), utterance, options, signal);
      // With `reply: "manual"`, there is nothing to sign.
      return result instanceof Reply ? result : null;
    });
  }

  /**
   * Sign the later replies of `conversation`, which the caller closes. Null leaves the current one.
   * @param {Conversation | null} conversation
   */
  join(conversation) {
    if (conversation && conversation === this.conversation) return;
    this.stop();
    conversation ? this.#link.joinConversation(conversation) : this.#link.leaveConversation();
  }

  /** Abort the request and hold the pose. A conversation's history keeps only what was played. */
  stop() {
    this.#requestController?.abort();
    this.#link.cancelReply();
    this.player.load(null);
    this.#view.setEnglish("");
  }

  connectedCallback() {
    // A property that was assigned before the element was defined shadows its accessor.
    for (const name of ["apiKey", "text", "vrm"].filter((name) => Object.hasOwn(this, name))) {
      const value = this[name];
      delete this[name];
      this[name] = value;
    }
    this.#isActive = true;
    this.#loadStage();
    if (this.text) this.#signText();
  }

  disconnectedCallback() {
    this.#isActive = false;
    this.join(null);
    this.#loader.disposeStage();
  }

  /** Defining this makes `moveBefore` preserve the stage and the conversation. */
  connectedMoveCallback() {}

  /**
   * @param {string} name
   * @param {string | null} oldValue
   * @param {string | null} value
   */
  attributeChangedCallback(name, oldValue, value) {
    if (value === oldValue) return;
    if (name === "label") this.#view.setLabel(value);
    if (name === "loop") this.player.loop = value !== null;
    if (name === "speed") this.player.speed = parseSpeed(value);
    if (name === "vrm") this.#vrmFile = null;
    if (!this.#isActive) return;
    if (name === "vrm") this.#loader.setCharacter(this.vrm);
    if (name === "server") this.#restartSession();
    if (name === "text" || (name === "dominant-hand" && this.text)) this.#signText();
  }

  /** The server rejects any other value. */
  get #dominantHand() {
    return /** @type {types.DominantHand} */ (this.getAttribute("dominant-hand") ?? "right");
  }

  #createClient() {
    const url = this.getAttribute("server") || SignavoxAvatar.defaultServer;
    return new Client(url, { key: this.#apiKey });
  }

  #loadStage() {
    return this.#loader.ensureLoaded(() => this.#createClient(), this.vrm);
  }

  #restartSession() {
    this.join(null);
    this.#loadStage();
    if (this.text) this.#signText();
  }

  #signText() {
    if (this.text.trim()) return void this.sign(this.text);
    this.stop();
    this.#loader.stage?.startTransition({ toRest: true });
  }

  /** Plays the clip that `fetchClip(signal)` resolves to, once the character is displayed. */
  async #runRequest(fetchClip, english = "") {
    this.#requestController?.abort();
    const { signal } = (this.#requestController = new AbortController());
    this.player.load(null);
    this.#view.setEnglish("");
    try {
      if (!this.#isActive) {
        const message = "The element is not connected. Add it to a document first.";
        throw new SignavoxError({ code: "not_connected", message });
      }
      // Lets the calling script set `apiKey` or an attribute before anything is sent.
      await null;
      signal.throwIfAborted();
      const [clip] = await Promise.all([fetchClip(signal), this.#loadStage()]);
      signal.throwIfAborted();
      if (clip) this.#playClip(clip, english, signal);
      return clip;
    } catch (error) {
      if (!signal.aborted) this.#emitError(error);
      return null;
    }
  }

  #playClip(clip, english, signal) {
    this.#view.setEnglish(english);
    this.#loader.stage?.startTransition({ toRest: false });
    this.#emitEvent("start", clip);
    // A listener may have made another request.
    if (signal.aborted) return;
    this.player.play(clip);
    clip.finished?.then(({ status, english, retry_after }) => {
      if (signal.aborted) return;
      this.#view.setEnglish(english);
      if (status !== "failed") return;
      const message = "The reply ended with status failed.";
      this.#emitError(new SignavoxError({ code: "reply_failed", message, retry_after }));
    });
  }

  #handlePlayerChange() {
    const { clip, position, playing, ended } = this.player;
    const sign = clip && !ended ? signAt(clip, position) : undefined;
    const isNewSign = sign && sign !== this.#currentSign;
    const hasJustEnded = clip && ended && this.#wasPlaying && !playing;
    this.#currentSign = sign;
    this.#wasPlaying = playing;
    this.#view.showPlayback(this.player, sign);
    if (isNewSign) this.#emitEvent("sign", sign);
    if (hasJustEnded) this.#emitEvent("end", null);
  }

  #emitError(error) {
    const fields = { code: "client_error", message: error.message };
    this.#emitEvent("error", error instanceof SignavoxError ? error : new SignavoxError(fields));
  }

  #emitEvent(type, detail) {
    this.dispatchEvent(new CustomEvent(type, { detail }));
  }
}

/** Returns 1 unless `value` is a finite positive number. */
function parseSpeed(value) {
  const speed = Number(value);
  return speed > 0 && Number.isFinite(speed) ? speed : 1;
}
