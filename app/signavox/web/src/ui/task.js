import { getElement } from "./dom.js";

/** Runs one async task at a time, aborting the previous one. Errors go to `errorElementId`. */
export class TaskRunner {
  #abortController = null;
  #errorElement;
  #progressElement;

  /** The optional element `progressElementId` displays its `data-label` while a task runs. */
  constructor(errorElementId, progressElementId) {
    this.#errorElement = getElement(errorElementId);
    this.#progressElement = progressElementId && getElement(progressElementId);
  }

  /** `task` receives an AbortSignal. Resolves to whether it completed without an error or abort. */
  async runTask(task) {
    this.abortTask();
    this.clearError();
    const { signal } = (this.#abortController = new AbortController());
    this.#showProgress(true);
    try {
      await task(signal);
      return !signal.aborted;
    } catch (error) {
      if (!signal.aborted) this.showError(error);
      return false;
    } finally {
      if (!signal.aborted) this.#showProgress(false);
    }
  }

  abortTask() {
    this.#abortController?.abort();
    this.#showProgress(false);
  }

  showError(error) {
    this.#errorElement.textContent = error.message;
    this.#errorElement.scrollIntoView({ block: "nearest" });
  }

  clearError() {
    this.#errorElement.textContent = "";
  }

  #showProgress(isRunning) {
    const element = this.#progressElement;
    if (element) element.textContent = isRunning ? element.dataset.label : "";
  }
}
