// The list of the reviews that are saved in this browser.
import { createButton, createElement, getElement } from "../ui/dom.js";
import { getReviewStatus, loadAllReviews } from "./review-store.js";

/** `onSelect` and `onRemove` receive a gloss. */
export function renderReviewList({ onSelect, onRemove }) {
  const items = loadAllReviews().map((review) => {
    const { gloss, note = "" } = review;
    const glossLabel = createElement("b", {}, gloss);
    glossLabel.dataset.review = getReviewStatus(review);
    const noteLabel = createElement("span", { title: note }, note);
    const selectButton = createButton("sign", () => onSelect(gloss), glossLabel, noteLabel);
    const removeButton = createButton("text-button", () => onRemove(gloss), "Remove");
    removeButton.ariaLabel = `Remove the review of ${gloss}`;
    return createElement("li", {}, selectButton, removeButton);
  });
  getElement("saved-reviews-summary").textContent = `Saved reviews (${items.length})`;
  getElement("review-list").replaceChildren(...items);
}
