import { createElement } from "../lib/elements.js";

export { createButton, createElement } from "../lib/elements.js";

export const getElement = (id) => document.getElementById(id);

export function showWarnings(listId, warnings) {
  getElement(listId).replaceChildren(...warnings.map((text) => createElement("li", {}, text)));
}

export const addClickListener = (id, listener) =>
  getElement(id).addEventListener("click", listener);

export function addSubmitListener(formId, listener) {
  const form = getElement(formId);
  form.addEventListener("submit", (event) => {
    event.preventDefault();
    listener();
  });
  // Enter also submits from a textarea. Shift+Enter inserts a newline.
  form.querySelector("textarea")?.addEventListener("keydown", (event) => {
    if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
    event.preventDefault();
    form.requestSubmit();
  });
}

/** Makes a button open a hidden file input. `onSelect` also runs if the same file is reselected. */
export function bindFilePicker(buttonId, inputId, onSelect) {
  const input = getElement(inputId);
  addClickListener(buttonId, () => input.click());
  input.addEventListener("change", () => {
    const [file] = input.files;
    input.value = "";
    if (file) onSelect(file);
  });
}

export function downloadBlob(blob, fileName) {
  const href = URL.createObjectURL(blob);
  createElement("a", { href, download: fileName }).click();
  // Some browsers read the blob only after click() has returned.
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}
