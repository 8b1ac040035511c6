// The transcript entry of a user's turn: its English, and glosses that the signer can correct.
import { createButton, createElement } from "../ui/dom.js";
import { explainGloss, formatSentence } from "../ui/gloss-notation.js";
import { GlossDetail } from "./gloss-detail.js";
import { appendEntry, createRoleLabel, followLatestEntry } from "./transcript.js";

const MIN_UNMARKED_CONFIDENCE = 0.6;
const MAX_INLINE_ALTERNATIVES = 2;
const MAX_OFFERED_ALTERNATIVES = 4;

export class TurnEntry {
  #understood;
  #onCorrect;
  #element;
  #englishLine = createElement("q");
  #detail = new GlossDetail();

  /**
   * `kind` is "signed", "typed" or "corrected", and `understood` is the `turn.understood` message.
   * `onCorrect` receives the turn's inline glosses after a correction, and resolves to whether the
   * server accepted them.
   */
  constructor({ kind, label }, understood, onCorrect) {
    this.#understood = understood;
    this.#onCorrect = onCorrect;
    const isTyped = kind === "typed";
    const { glosses, confidence, english } = understood;
    const glossNodes = glosses.flatMap((gloss, index) => [
      isTyped ? this.#detail.createGlossNode(gloss) : this.#createCorrectableGloss(index),
      " ",
    ]);
    if (kind === "signed") glossNodes.push(`(${Math.round(100 * confidence)}% sure)`);
    const glossLine = glosses.length ? ["Understood: ", ...glossNodes] : ["No sign was understood"];
    this.setEnglish(english);
    this.#element = appendEntry(
      `turn user-turn ${kind}`,
      createRoleLabel("You: "),
      createElement("p", {}, label),
      // A typed turn's label is its English.
      ...(isTyped ? [] : [this.#englishLine]),
      createElement("small", {}, ...glossLine),
      this.#detail.element,
    );
  }

  setEnglish(english) {
    this.#englishLine.textContent = english;
  }

  showCorrectionHint() {
    if (!this.#understood.alternatives.some((candidates) => candidates.length)) return;
    const text = "Tap a sign to correct it.";
    this.#detail.element.before(createElement("div", { className: "correction-hint" }, text));
    followLatestEntry();
  }

  #createCorrectableGloss(index) {
    const { glosses, confidences, alternatives } = this.#understood;
    const otherGlosses = (alternatives[index] ?? []).map(({ gloss }) => gloss);
    const choices = otherGlosses.slice(0, MAX_OFFERED_ALTERNATIVES).map((gloss) => {
      const button = createButton("chip", () => this.#replaceGloss(index, gloss), gloss);
      return Object.assign(button, { title: explainGloss(gloss) });
    });
    if (glosses.length > 1) {
      choices.push(createButton("text-button", () => this.#replaceGloss(index, null), "Remove"));
    }
    let label = glosses[index];
    if (confidences[index] < MIN_UNMARKED_CONFIDENCE) {
      const suffix = otherGlosses.slice(0, MAX_INLINE_ALTERNATIVES).join(", ");
      const text = `${label}?${suffix && ` (or ${suffix})`}`;
      label = createElement("mark", { className: "low-confidence" }, text);
    }
    return this.#detail.createGlossNode(glosses[index], { label, choices });
  }

  async #replaceGloss(index, gloss) {
    const { glosses, marks } = this.#understood;
    this.#detail.collapsePanel();
    const correctedGlosses = formatSentence({ glosses: glosses.with(index, gloss), marks });
    if (await this.#onCorrect(correctedGlosses)) this.#element.classList.add("superseded");
  }
}
