// The suggested turns under the transcript.
import { client } from "../api.js";
import { addClickListener, createButton, getElement } from "../ui/dom.js";
import { TaskRunner } from "../ui/task.js";

const PAGE_SIZE = 4;

/** Returns a function that loads the suggestions, unless they are already loaded. */
export function bindSuggestions(onSelect) {
  const loadRunner = new TaskRunner("converse-error");
  let suggestions = null;
  let pageIndex = 0;

  // The server's list is grouped by topic, so a page takes evenly spaced entries.
  function showNextPage() {
    const pageCount = Math.ceil(suggestions.length / PAGE_SIZE);
    const texts = suggestions.filter((_, index) => index % pageCount === pageIndex % pageCount);
    pageIndex++;
    const buttons = texts.map((text) => createButton("chip", () => onSelect(text), text));
    getElement("suggestions").replaceChildren(...buttons);
    getElement("suggestions").scrollLeft = 0;
    getElement("other-suggestions").hidden = pageCount <= 1;
  }

  addClickListener("other-suggestions", showNextPage);
  return () => {
    if (suggestions) return;
    loadRunner.runTask(async (signal) => {
      ({ suggestions } = await client.getModelInfo(signal));
      showNextPage();
    });
  };
}
