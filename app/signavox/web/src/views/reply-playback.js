// Plays, stops and replays the conversation's replies on the player, which the views share.
import { getElement } from "../ui/dom.js";
import { ReplyEntry } from "./reply-entry.js";

export class ReplyPlayback {
  #app;
  #cancelResponse;
  #entry = null;
  /** The `clip` and `position` to restore, while another view has the player. Otherwise null. */
  #suspendedState = null;

  /** `cancelResponse` receives the number of frames that were played. */
  constructor(app, cancelResponse) {
    this.#app = app;
    this.#cancelResponse = cancelResponse;
    app.player.addEventListener("change", () => {
      if (app.player.clip === this.#entry?.reply) this.#entry.markPlayed(app.player.playedFrames);
      getElement("stop").disabled = !this.#entry?.hasUnplayedFrames;
    });
  }

  /** Returns the reply's transcript entry. */
  startReply(reply) {
    if (this.#entry?.hasUnplayedFrames) this.#entry.markStopped();
    this.#entry = new ReplyEntry(reply, (entry) => this.#replayEntry(entry));
    if (this.#suspendedState) this.#suspendedState = { clip: reply };
    else this.#app.play(reply);
    return this.#entry;
  }

  /** The avatar holds the last played frame, from which the server starts the next reply. */
  stopReply() {
    const entry = this.#entry;
    if (!entry?.hasUnplayedFrames) return;
    entry.markStopped();
    this.#cancelResponse(entry.playedFrames);
    this.#app.show(entry.buildClip(), { position: entry.playedFrames });
  }

  suspendPlayback() {
    const { clip, position } = this.#app.player;
    this.#suspendedState = { clip, position };
  }

  /** Restores the clip, paused. */
  resumePlayback() {
    const { clip, position } = this.#suspendedState ?? {};
    this.#suspendedState = null;
    this.#app.show(clip, { position });
  }

  clearPlayback() {
    this.#entry = null;
    this.#app.show();
  }

  #replayEntry(entry) {
    if (entry !== this.#entry) this.stopReply();
    this.#app.play(entry.buildClip());
  }
}
