// The Dictionary's review mode: set a sign's verdict, edit its entry, and download the changes.
import * as api from "../api.js";
import { addClickListener, downloadBlob, getElement } from "../ui/dom.js";
import { TaskRunner } from "../ui/task.js";
import { showCorrections } from "./notation-corrections.js";
import { loadNotationHelp } from "./notation-help.js";
import { renderReviewList } from "./review-list.js";
import * as store from "./review-store.js";

const PREVIEW_DEBOUNCE_MS = 250;
const STATUS_MESSAGES = {
  right: "Right: it is saved as reviewed.",
  corrected: "Corrected: your entry is saved as reviewed.",
  wrong: "Wrong: it will be fingerspelled. Or correct it below.",
  regional: "Regional: it stays in use. Say where in the note.",
  noted: "Your note is saved.",
};
const EDITED_STATUS_MESSAGES = {
  ...STATUS_MESSAGES,
  wrong: "Wrong: it will be fingerspelled. To use your edit instead, press Right.",
};
const RECORDED_STATUS_MESSAGES = {
  ...STATUS_MESSAGES,
  right: "Right: a recording keeps its status, so this is saved as a comment.",
  wrong: "Wrong: it will be fingerspelled.",
};

/** `onChange` is called whenever the result of `getReview` may have changed. */
export function createReviewPanel({ playSelectedSign, selectGloss, onChange }) {
  const [panel, editor, noteInput] = ["review", "entry", "review-note"].map(getElement);
  const [modeButton, downloadButton] = ["review-mode", "review-download"].map(getElement);
  const verdictButtons = [...getElement("verdicts").children];
  const loadRunner = new TaskRunner("dictionary-error");
  const saveRunner = new TaskRunner("dictionary-error");
  let isEnabled = false;
  let gloss = null;
  let serverEntry = null;
  let debounceTimer = 0;

  function openEntry(selectedGloss) {
    clearTimeout(debounceTimer);
    loadRunner.abortTask();
    [gloss, serverEntry] = [selectedGloss, null];
    // The previous sign's form stays visible while loading, to avoid a layout shift.
    panel.inert = true;
    if (!isEnabled || !gloss) return void (panel.hidden = true);
    loadRunner.runTask(async (signal) => {
      serverEntry = await api.fetchReviewEntry(gloss, signal);
      const review = store.loadReview(gloss);
      editor.value = review.text ?? serverEntry.text ?? "";
      noteInput.value = review.note ?? "";
      getElement("entry-editor").hidden = serverEntry.text === null;
      getElement("wrong").disabled = !serverEntry.can_reject;
      panel.hidden = panel.inert = false;
      renderPanel();
      await loadNotationHelp();
    });
  }

  function showEntryError(message) {
    getElement("entry-error").textContent = message;
    showCorrections(message, editor, handleEdit);
  }

  function removeReview(removedGloss) {
    store.deleteReview(removedGloss);
    renderPanel();
    removedGloss === gloss ? reloadEntry() : onChange();
  }

  function reloadEntry() {
    openEntry(gloss);
    onChange();
    playSelectedSign();
  }

  function updateReview(changes) {
    saveRunner.runTask(() => store.saveReview({ ...store.loadReview(gloss), ...changes }));
    renderPanel();
    onChange();
  }

  function renderPanel() {
    const reviewCount = store.countReviews();
    downloadButton.textContent = `Download ${reviewCount} change${reviewCount === 1 ? "" : "s"}`;
    downloadButton.disabled = getElement("review-discard").disabled = !reviewCount;
    renderReviewList({ onSelect: selectGloss, onRemove: removeReview });
    if (!serverEntry) return;
    const review = store.loadReview(gloss);
    for (const button of verdictButtons) {
      button.setAttribute("aria-pressed", button.id === review.verdict);
    }
    let messages = review.text === undefined ? STATUS_MESSAGES : EDITED_STATUS_MESSAGES;
    if (serverEntry.text === null) messages = RECORDED_STATUS_MESSAGES;
    getElement("review-outcome").textContent = messages[store.getReviewStatus(review)] ?? "";
    getElement("entry-revert").disabled = review.text === undefined;
    const lineNumbers = editor.value.split("\n").map((_, index) => index + 1);
    getElement("entry-lines").textContent = lineNumbers.join("\n");
    editor.rows = lineNumbers.length + 1;
  }

  function handleEdit() {
    const text = editor.value.trimEnd() === serverEntry.text ? undefined : editor.value;
    const hasOnlyComments = removeComments(editor.value) === removeComments(serverEntry.text);
    updateReview({ text, hasOnlyComments });
    clearTimeout(debounceTimer);
    debounceTimer = setTimeout(playSelectedSign, PREVIEW_DEBOUNCE_MS);
  }

  modeButton.addEventListener("click", () => {
    saveRunner.runTask(() => {
      renderPanel();
      modeButton.setAttribute("aria-pressed", (isEnabled = !isEnabled));
      getElement("review-actions").hidden = getElement("saved-reviews").hidden = !isEnabled;
      document.body.classList.toggle("reviewing", isEnabled);
      reloadEntry();
    });
  });
  for (const button of verdictButtons) {
    button.addEventListener("click", () => {
      const verdict = store.loadReview(gloss).verdict === button.id ? undefined : button.id;
      updateReview({ verdict, version: serverEntry.version });
    });
  }
  noteInput.addEventListener("input", () => updateReview({ note: noteInput.value.trim() }));
  editor.addEventListener("input", handleEdit);
  addClickListener("entry-revert", () => {
    editor.value = serverEntry.text;
    handleEdit();
    editor.focus();
  });
  downloadButton.addEventListener("click", () =>
    saveRunner.runTask(async () => {
      const reviews = store.loadAllReviews().map(({ hasOnlyComments, ...review }) => review);
      downloadBlob(await api.exportReviews(reviews), "review.signs");
    }),
  );
  addClickListener("review-discard", () => {
    if (!confirm("Discard every mark, note and edit in this browser?")) return;
    store.deleteAllReviews();
    renderPanel();
    reloadEntry();
  });

  return {
    openEntry,
    showEntryError,
    /** Returns the stored review of `gloss`, or an empty object outside review mode. */
    getReview: (gloss) => (isEnabled ? store.loadReview(gloss) : {}),
    cancelPreview: () => clearTimeout(debounceTimer),
  };
}

/** Also removes blank lines and trailing spaces. A heading such as #BUS is not a comment. */
function removeComments(text) {
  const lines = text.split("\n").map((line) => line.replace(/(?!^#[A-Z]{2})#.*/, "").trimEnd());
  return lines.filter(Boolean).join("\n");
}
