// The gloss buttons of a transcript entry, and the panel that one of them expands.
import { createButton, createElement } from "../ui/dom.js";
import { explainGloss } from "../ui/gloss-notation.js";

export class GlossDetail {
  element = createElement("div", { className: "gloss-detail", hidden: true });
  #expandedButton = null;

  /**
   * Returns a button for `gloss`, or only `label` if there is no explanation and no choice.
   * `choices` are the buttons that the panel offers.
   */
  createGlossNode(gloss, { label = gloss, choices = [] } = {}) {
    const explanation = explainGloss(gloss);
    if (!explanation && !choices.length) return label;
    const handleClick = () => this.#togglePanel(button, gloss, explanation, choices);
    const button = createButton("transcript-gloss", handleClick, label);
    if (explanation) button.title = explanation;
    button.setAttribute("aria-expanded", "false");
    return button;
  }

  collapsePanel() {
    if (this.element.contains(document.activeElement)) this.#expandedButton.focus();
    this.#expandedButton?.setAttribute("aria-expanded", "false");
    this.#expandedButton = null;
    this.element.hidden = true;
  }

  #togglePanel(button, gloss, explanation, choices) {
    const wasExpanded = button === this.#expandedButton;
    this.collapsePanel();
    if (wasExpanded) return;
    (this.#expandedButton = button).setAttribute("aria-expanded", "true");
    const text = [explanation, choices.length && "Not what you signed?"].filter(Boolean);
    const heading = createElement("div", {}, createElement("b", {}, gloss), `: ${text.join(". ")}`);
    this.element.replaceChildren(heading, ...choices);
    this.element.hidden = false;
    this.element.scrollIntoView({ block: "nearest" });
  }
}
