// The Dictionary view: paginated lexicon search, and playback of the selected sign.
import { client, previewEntry } from "../api.js";
import * as dom from "../ui/dom.js";
import { TaskRunner } from "../ui/task.js";
import { getReviewStatus } from "./review-store.js";
import { createReviewPanel } from "./review.js";

const PAGE_SIZE = 60;
const SEARCH_DEBOUNCE_MS = 120;
const STATUS_DESCRIPTIONS = {
  described: "Written from a description. No signer has reviewed it.",
  matched: "Written from a description and matched against recordings. No signer has reviewed it.",
  reviewed: "Reviewed by a signer.",
  rejected: "Rejected in review.",
  recorded: "Made from a recording.",
};

export function createDictionaryView(app) {
  const [resultList, searchInput, moreButton] = ["signs", "search", "more"].map(dom.getElement);
  const searchRunner = new TaskRunner("dictionary-error");
  const playbackRunner = new TaskRunner("dictionary-error");
  const reviewPanel = createReviewPanel({
    playSelectedSign,
    selectGloss: (gloss) => selectSign({ gloss }),
    onChange: updateReviewBadges,
  });
  let displayedQuery = null;
  let selectedGloss = null;
  /** The clip of `selectedGloss`, and the `hand` that it was composed for. */
  let lastResult = null;
  let debounceTimer = 0;

  async function loadPage(query, offset, signal) {
    const parameters = { q: query, offset, limit: PAGE_SIZE };
    const { total, signs } = await client.searchLexicon(parameters, signal);
    displayedQuery = query;
    if (!offset) resultList.replaceChildren();
    resultList.append(...signs.map(createResultItem));
    updateReviewBadges();
    moreButton.hidden = resultList.children.length >= total;
    dom.getElement("sign-count").textContent = total
      ? `${total.toLocaleString("en")} ${total === 1 ? "sign" : "signs"}`
      : `No sign matches “${query}”. Translate can fingerspell it.`;
  }

  function createResultItem(sign) {
    const glossLabel = dom.createElement("b", {}, sign.gloss);
    const englishLabel = dom.createElement("span", {}, sign.english.join(", "));
    const handleClick = () => selectSign(sign);
    const button = dom.createButton("sign", handleClick, glossLabel, englishLabel);
    Object.assign(button, { tabIndex: -1, value: sign.gloss });
    if (sign.gloss === selectedGloss) button.setAttribute("aria-current", "true");
    return dom.createElement("li", {}, button);
  }

  function updateReviewBadges() {
    for (const button of resultList.querySelectorAll("button")) {
      button.firstChild.dataset.review = getReviewStatus(reviewPanel.getReview(button.value));
    }
  }

  function selectSign({ gloss, status = "", source }) {
    for (const button of resultList.querySelectorAll("button")) {
      button.ariaCurrent = button.value === gloss ? "true" : null;
    }
    selectedGloss = gloss;
    const description = ` ${STATUS_DESCRIPTIONS[status] ?? status}`;
    dom.getElement("sign-detail").replaceChildren(dom.createElement("b", {}, gloss), description);
    // A number is composed from components, and has no entry to review.
    reviewPanel.openEntry(source === "number" ? null : gloss);
    playSelectedSign();
  }

  /** Composes the sign, so that it starts from the rest pose and uses the dominant hand. */
  function playSelectedSign() {
    if (!selectedGloss) return;
    lastResult = null;
    clearMessages();
    playbackRunner.runTask(async (signal) => {
      const [gloss, dominant_hand] = [selectedGloss, app.hand];
      const { text } = reviewPanel.getReview(gloss);
      reviewPanel.showEntryError("");
      if (text !== undefined) return playPreview({ gloss, text, dominant_hand }, signal);
      const request = { sentences: [{ glosses: [gloss] }], dominant_hand };
      const clip = await client.compose(request, signal);
      dom.showWarnings("dictionary-warnings", clip.warnings);
      playClip(clip);
    });
  }

  async function playPreview(request, signal) {
    try {
      playClip(await previewEntry(request, signal));
    } catch (error) {
      if (signal.aborted) return;
      reviewPanel.showEntryError(error.message);
      // The loaded clip no longer matches the entry's text.
      app.show();
    }
  }

  /** Does not scroll while the entry editor has the focus. */
  function playClip(clip) {
    lastResult = { clip, hand: app.hand };
    app.play(clip, { scrollToStage: document.activeElement !== dom.getElement("entry") });
  }

  function clearMessages() {
    searchRunner.clearError();
    dom.showWarnings("dictionary-warnings", []);
  }

  function runSearch({ selectFirst = false } = {}) {
    clearTimeout(debounceTimer);
    clearMessages();
    searchRunner.runTask(async (signal) => {
      await loadPage(searchInput.value, 0, signal);
      const firstButton = resultList.querySelector("button");
      if (firstButton) firstButton.tabIndex = 0;
      if (selectFirst) firstButton?.click();
    });
  }

  searchInput.addEventListener("input", () => {
    clearTimeout(debounceTimer);
    debounceTimer = setTimeout(runSearch, SEARCH_DEBOUNCE_MS);
  });
  dom.addSubmitListener("search-form", () => runSearch({ selectFirst: true }));
  moreButton.addEventListener("click", () =>
    searchRunner.runTask(async (signal) => {
      const offset = resultList.children.length;
      await loadPage(displayedQuery, offset, signal);
      resultList.children[offset]?.firstChild.focus();
    }),
  );
  bindRovingTabindex(resultList);

  return {
    onEnter() {
      app.show(lastResult?.clip);
      if (displayedQuery !== searchInput.value) runSearch();
      if (lastResult?.hand !== app.hand) playSelectedSign();
    },
    onLeave() {
      clearTimeout(debounceTimer);
      reviewPanel.cancelPreview();
      searchRunner.abortTask();
      playbackRunner.abortTask();
      clearMessages();
    },
    onHandChange: playSelectedSign,
  };
}

/** Makes `list` a single tab stop, within which the arrow keys move the focus. */
function bindRovingTabindex(list) {
  list.addEventListener("focusin", ({ target }) => {
    if (target === list) return;
    list.querySelectorAll('[tabindex="0"]').forEach((button) => (button.tabIndex = -1));
    target.tabIndex = 0;
  });
  list.addEventListener("keydown", (event) => {
    const { previousSibling, nextSibling } = event.target.parentNode;
    const nextItem = { ArrowUp: previousSibling, ArrowDown: nextSibling }[event.key];
    if (!nextItem) return;
    event.preventDefault();
    nextItem.firstChild.focus();
  });
}
