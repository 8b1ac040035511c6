// The transcript entry of a reply. It displays only what the avatar has signed, so that the user
// does not answer a question that canceling the reply would remove from the history.
import { createButton, createElement } from "../ui/dom.js";
import { GlossDetail } from "./gloss-detail.js";
import { appendEntry, createRoleLabel, followLatestEntry } from "./transcript.js";

const STATUS_LABELS = { incomplete: "Cut off at the length limit", failed: "The reply broke off" };
const sentenceSegmenter = new Intl.Segmenter("en", { granularity: "sentence" });

export class ReplyEntry {
  /** The number of frames that have been displayed at least once. */
  playedFrames = 0;
  #isStopped = false;
  #english = "";
  #displayedSignCount = 0;
  #element;
  #replayButton;
  #englishLine = createElement("q");
  #glossLine = createElement("p");
  #statusLine = createElement("small");
  #detail = new GlossDetail();

  constructor(reply, onReplay) {
    this.reply = reply;
    this.#replayButton = createButton("text-button replay", () => onReplay(this), "Replay");
    const lines = [this.#englishLine, this.#glossLine, this.#detail.element, this.#statusLine];
    const children = [createRoleLabel("Avatar: "), ...lines, this.#replayButton];
    this.#element = appendEntry("turn reply-turn", ...children);
    reply.addEventListener("change", () => this.#renderEntry());
    reply.finished.then(({ status, english }) => {
      this.#statusLine.textContent ||= STATUS_LABELS[status] ?? "";
      this.setEnglish(english);
    });
    this.#renderEntry();
  }

  get hasUnplayedFrames() {
    const { streaming, frames } = this.reply;
    return !this.#isStopped && (streaming || this.playedFrames < frames.length);
  }

  /** Returns the reply or, once it is stopped, a clip of its played frames. */
  buildClip() {
    if (!this.#isStopped) return this.reply;
    const { fps, frames } = this.reply;
    return { fps, frames: frames.slice(0, this.playedFrames), signs: this.#listPlayedSigns() };
  }

  setEnglish(english) {
    this.#english = english;
    this.#renderEntry();
  }

  markPlayed(frameCount) {
    if (this.#isStopped || frameCount <= this.playedFrames) return;
    this.playedFrames = frameCount;
    this.#renderEntry();
  }

  markStopped() {
    this.#isStopped = true;
    if (!this.#isFullySigned) this.#statusLine.textContent = "Stopped";
    this.#renderEntry();
  }

  get #isFullySigned() {
    return !this.reply.streaming && this.#listPlayedSigns().length === this.reply.signs.length;
  }

  #listPlayedSigns() {
    return this.reply.signs.filter((sign) => sign.start < this.playedFrames);
  }

  /** A sentence is displayed once its last sign starts or, in a stopped reply, if any sign did. */
  #buildPlayedEnglish() {
    if (this.#isFullySigned) return this.#english;
    const { signs, sentenceEnds } = this.reply;
    let sentences = Array.from(sentenceSegmenter.segment(this.#english), ({ segment }) => segment);
    let ends = sentenceEnds;
    // The English cannot be aligned with the signed sentences, so it is treated as one.
    if (sentences.length !== ends.length) [sentences, ends] = [[this.#english], [Infinity]];
    const isSentencePlayed = (_, index) => {
      const isInSentence = ({ start }) => (ends[index - 1] ?? 0) <= start && start < ends[index];
      const sign = this.#isStopped ? signs.find(isInSentence) : signs.findLast(isInSentence);
      return sign?.start < this.playedFrames;
    };
    return sentences.filter(isSentencePlayed).join("").trim();
  }

  #renderEntry() {
    const newSigns = this.#listPlayedSigns().slice(this.#displayedSignCount);
    this.#displayedSignCount += newSigns.length;
    for (const { gloss } of newSigns) {
      this.#glossLine.append(this.#detail.createGlossNode(gloss), " ");
    }
    const english = this.#buildPlayedEnglish();
    const hasNewEnglish = english !== this.#englishLine.textContent;
    if (hasNewEnglish) this.#englishLine.textContent = english;
    const isInProgress = !this.#isStopped && !this.#isFullySigned;
    const isReplayable = !isInProgress && this.#displayedSignCount > 0;
    const hasNewButton = isReplayable && this.#replayButton.hidden;
    this.#replayButton.hidden = !isReplayable;
    // Screen readers defer the announcement until the reply is complete.
    this.#element.ariaBusy = isInProgress;
    if (newSigns.length || hasNewEnglish || hasNewButton) followLatestEntry();
  }
}
