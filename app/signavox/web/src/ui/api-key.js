// The API key form, shown only after a 401 response. The key is stored in sessionStorage.
import { addSubmitListener, getElement } from "./dom.js";

const STORAGE_KEY = "signavox.key";
const [form, keyInput] = ["key-form", "key"].map(getElement);
const pendingResolvers = [];

export const getApiKey = () => sessionStorage.getItem(STORAGE_KEY);

/** Resolves when the form is submitted, or immediately if the stored key is not `rejectedKey`. */
export function promptForApiKey(rejectedKey) {
  if (getApiKey() !== rejectedKey) return Promise.resolve();
  getElement("key-error").textContent = rejectedKey ? "The server did not accept that key." : "";
  form.hidden = false;
  keyInput.focus();
  return new Promise((resolve) => pendingResolvers.push(resolve));
}

addSubmitListener("key-form", () => {
  sessionStorage.setItem(STORAGE_KEY, keyInput.value.trim());
  form.reset();
  form.hidden = true;
  document.querySelector('[role="tab"][aria-selected="true"]')?.focus();
  pendingResolvers.splice(0).forEach((resolve) => resolve());
});
