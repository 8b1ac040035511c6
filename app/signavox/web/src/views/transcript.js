// The conversation's log: its container, notes, and the turn that the server has not yet accepted.
import { createElement, getElement } from "../ui/dom.js";

// A reply's entry retains its frames for replay, so the log is bounded.
const MAX_ENTRIES = 200;
const transcript = getElement("transcript");

export const clearTranscript = () => transcript.replaceChildren();
export const isTranscriptEmpty = () => !transcript.children.length;
export const scrollToLatestEntry = () => (transcript.scrollTop = transcript.scrollHeight);

/** Follows a growing reply, unless the user has expanded a gloss in it or in its turn. */
export function followLatestEntry() {
  const selector = ':scope > :nth-last-child(-n + 2) [aria-expanded="true"]';
  if (!transcript.querySelector(selector)) scrollToLatestEntry();
}

export function appendEntry(className, ...children) {
  const entry = transcript.appendChild(createElement("div", { className }, ...children));
  if (transcript.children.length > MAX_ENTRIES) transcript.firstChild.remove();
  scrollToLatestEntry();
  return entry;
}

export const addNote = (text) => appendEntry("note", text);

export const createRoleLabel = (name) =>
  createElement("span", { className: "visually-hidden" }, name);

/** Adds a provisional turn. Returns `{ setStatus(text), remove() }`. */
export function addPendingTurn(label, status) {
  const statusLine = createElement("small", {}, status);
  const entry = appendEntry("turn pending-turn", createElement("p", {}, label), statusLine);
  entry.setAttribute("aria-busy", "true");
  return { setStatus: (text) => (statusLine.textContent = text), remove: () => entry.remove() };
}
