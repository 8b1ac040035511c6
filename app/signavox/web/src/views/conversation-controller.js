// Owns the page's Conversation: connects lazily, submits turns and replaces a lost session.
import { client } from "../api.js";
import { getElement, showWarnings } from "../ui/dom.js";
import { TaskRunner } from "../ui/task.js";
import { ReplyPlayback } from "./reply-playback.js";
import { addNote, addPendingTurn, clearTranscript } from "./transcript.js";
import { TurnEntry } from "./turn-entry.js";

const STATE_LABELS = {
  open: "Connected",
  reconnecting: "Connection lost. Reconnecting…",
  closed: "Not connected",
};
// By error code: the causes of a session's end after which a new session can be opened at once.
const SESSION_LOSS_NOTES = {
  session_expired: "The server restarted, or was disconnected for too long.",
  session_incompatible: "The server restarted with another model.",
  idle_timeout: "This conversation has ended after a long pause.",
};
const CAMERA_ORIGIN = { kind: "signed", label: "Signed to the camera" };

export class ConversationController {
  /** Runs the turns that are not from the camera. */
  turnRunner = new TaskRunner("converse-error");
  #app;
  #conversation = null;
  #openPromise = null;
  /** The `kind` and `label` of the turn that is being committed. */
  #turnOrigin = CAMERA_ORIGIN;
  /** Of the latest error that no caller was awaiting. */
  #errorCode = null;

  constructor(app) {
    this.#app = app;
    this.playback = new ReplyPlayback(app, (playedFrames) => this.#cancelResponse(playedFrames));
    // Otherwise the server would keep the history until `resume_seconds` elapse.
    addEventListener("pagehide", () => this.#conversation?.close());
  }

  /** Returns the Conversation with `options` applied, opening it if necessary. */
  async ensureConversation(options) {
    try {
      return await this.#applyOptions(options);
    } catch (error) {
      if (!(error.code in SESSION_LOSS_NOTES)) throw error;
      return this.#applyOptions(options);
    }
  }

  /**
   * Displays a pending turn while `prepareTurn(signal, setStatus)` runs and its result is sent.
   * That result has the session's `options`, and `commit(conversation)`, which sends the turn.
   * Resolves to whether the server accepted the turn.
   */
  submitTurn(origin, prepareTurn) {
    this.clearMessages();
    return this.turnRunner.runTask(async (signal) => {
      const { setStatus, remove } = addPendingTurn(origin.label, "Sending…");
      signal.addEventListener("abort", remove);
      try {
        const turn = await prepareTurn(signal, setStatus);
        setStatus("Sending…");
        await this.#commitTurn(origin, turn, signal).catch((error) => {
          if (!(error.code in SESSION_LOSS_NOTES)) throw error;
          return this.#commitTurn(origin, turn, signal);
        });
      } finally {
        remove();
      }
    });
  }

  /** `utterance` is `{ text }` or `{ glosses }`. */
  submitUtterance(origin, utterance, options) {
    const commit = (conversation) => conversation.commit(utterance);
    return this.submitTurn(origin, () => ({ options, commit }));
  }

  /** Applies to the next reply, even if the user's turn has already started. */
  updateDominantHand() {
    const options = { dominant_hand: this.#app.hand };
    this.#conversation?.update(options).catch((error) => this.#handleError(error));
  }

  clearMessages() {
    this.turnRunner.clearError();
    showWarnings("converse-warnings", []);
  }

  /** Erases the server's history, and everything that the page displays about it. */
  restartConversation() {
    this.turnRunner.abortTask();
    this.#conversation?.close();
    this.playback.clearPlayback();
    this.clearMessages();
    clearTranscript();
  }

  async #applyOptions(options) {
    if (!this.#conversation || this.#conversation.state === "closed") {
      this.#conversation = null;
      this.#openPromise ??= this.#openConversation().finally(() => (this.#openPromise = null));
      this.#conversation = await this.#openPromise;
    }
    const conversation = this.#conversation;
    await conversation.update({ ...options, dominant_hand: this.#app.hand });
    return conversation;
  }

  async #commitTurn(origin, { options, commit }, signal) {
    const conversation = await this.ensureConversation(options);
    signal.throwIfAborted();
    this.playback.stopReply();
    this.#turnOrigin = origin;
    try {
      await commit(conversation);
    } finally {
      this.#turnOrigin = CAMERA_ORIGIN;
    }
  }

  #cancelResponse(playedFrames) {
    if (!this.#conversation || this.#conversation.state === "closed") return;
    this.#conversation.cancel(playedFrames).catch((error) => this.#handleError(error));
  }

  async #openConversation() {
    return this.#observeConversation(await client.converse({ encoding: "float16" }));
  }

  #observeConversation(conversation) {
    const replyEntries = new Map();
    let turnEntry;
    const correctTurn = (glosses) =>
      this.submitUtterance({ kind: "corrected", label: "Corrected" }, { glosses });
    const listeners = {
      state: () => showConnectionState(conversation),
      error: (error) => this.#handleError(error),
      reply: (reply) => {
        const { understood, warnings } = reply;
        if (understood) {
          const entry = (turnEntry = new TurnEntry(this.#turnOrigin, understood, correctTurn));
          reply.finished.then((done) => done.understood || entry.showCorrectionHint());
        }
        showWarnings("converse-warnings", warnings);
        // A turn that ends at `max_turn_seconds` is committed right after its error.
        if (this.#errorCode !== "limit_exceeded") this.turnRunner.clearError();
        this.#errorCode = null;
        replyEntries.set(reply.id, new WeakRef(this.playback.startReply(reply)));
      },
      english: ({ english, response_id }) =>
        (response_id ? replyEntries.get(response_id)?.deref() : turnEntry)?.setEnglish(english),
    };
    for (const [type, listener] of Object.entries(listeners)) {
      conversation.addEventListener(type, ({ detail }) => listener(detail));
    }
    showConnectionState(conversation);
    return conversation;
  }

  #handleError(error) {
    const isReportedAsNote = error.code in SESSION_LOSS_NOTES || error.code === "unreachable";
    if (isReportedAsNote || error.code === "closed") return;
    this.#errorCode = error.code;
    this.turnRunner.showError(error);
  }
}

function showConnectionState({ state, closeError }) {
  getElement("connection").textContent = STATE_LABELS[state];
  getElement("connection").dataset.state = state;
  if (state !== "closed" || closeError.code === "closed") return;
  const cause = SESSION_LOSS_NOTES[closeError.code] ?? "The connection to the server was lost.";
  addNote(`${cause} The avatar has forgotten the turns above.`);
}
