// The element's conversation: one that it opens on demand, or one that its user passes to `join`.

export class ConversationLink {
  conversation = null;
  #listeners;
  #isOwner = false;
  #controller = new AbortController();
  #openPromise = null;
  #commitPromise = null;
  /** The AbortSignal of the turn that is awaiting its reply. */
  #commitSignal = null;
  /** The latest reply, until it is canceled. */
  #reply = null;
  #playedFrames = 0;

  /** `listeners` are by event type. `reply` skips the replies that `commitTurn` requested. */
  constructor(player, listeners) {
    this.#listeners = listeners;
    player.addEventListener("change", () => {
      if (player.clip !== this.#reply) return;
      this.#playedFrames = Math.max(this.#playedFrames, player.playedFrames);
    });
  }

  joinConversation(conversation) {
    if (conversation === this.conversation) return;
    this.leaveConversation();
    this.#observeConversation(conversation);
  }

  /** Also closes the conversation, which erases its history, unless it was joined. */
  leaveConversation() {
    this.cancelReply();
    this.#controller.abort();
    this.#controller = new AbortController();
    if (this.#isOwner) this.conversation.close();
    this.#isOwner = false;
    this.conversation = this.#openPromise = this.#commitPromise = this.#commitSignal = null;
  }

  /** `turn` is `{ text }`, `{ glosses }` or an array of rows. Resolves as `Conversation.commit`. */
  async commitTurn(client, turn, options, signal) {
    if (this.#isOwner && this.conversation.state === "closed") this.leaveConversation();
    if (!this.conversation) await (this.#openPromise ??= this.#openConversation(client));
    // A superseded turn's reply must be canceled before the next turn enters the history.
    await this.#commitPromise;
    signal.throwIfAborted();
    const { conversation } = this;
    if (this.#isOwner) await conversation.update(options);
    signal.throwIfAborted();
    this.#commitSignal = signal;
    const result = Array.isArray(turn) ? conversation.ask(turn) : conversation.commit(turn);
    this.#commitPromise = Promise.allSettled([result]).then(() => {
      if (this.#commitSignal === signal) this.#commitSignal = null;
    });
    return result;
  }

  /** Truncates the latest reply in the server's history to the frames that were played. */
  cancelReply() {
    const reply = this.#reply;
    this.#reply = null;
    if (!reply || (!reply.streaming && this.#playedFrames >= reply.frames.length)) return;
    this.conversation.cancel(this.#playedFrames).catch((error) => {
      if (error.code !== "closed") this.#listeners.error(error);
    });
  }

  async #openConversation(client) {
    const { signal } = this.#controller;
    const conversation = await client.converse().finally(() => {
      if (!signal.aborted) this.#openPromise = null;
    });
    if (signal.aborted) return conversation.close();
    this.#isOwner = true;
    this.#observeConversation(conversation);
    // Otherwise the server would keep the history until `resume_seconds` elapse.
    addEventListener("pagehide", () => conversation.close(), { signal });
  }

  #observeConversation(conversation) {
    this.conversation = conversation;
    const { signal } = this.#controller;
    const listeners = { ...this.#listeners, reply: (reply) => this.#handleReply(reply) };
    for (const [type, listener] of Object.entries(listeners)) {
      conversation.addEventListener(type, ({ detail }) => listener(detail), { signal });
    }
  }

  #handleReply(reply) {
    this.#reply = reply;
    this.#playedFrames = 0;
    if (this.#commitSignal?.aborted) this.cancelReply();
    else if (!this.#commitSignal) this.#listeners.reply(reply);
  }
}
