// The English under the input box, with the source of the current sign highlighted.
import { signAt } from "../lib/player.js";
import { createElement, getElement } from "./dom.js";

/** Returns a function that sets `{ text, textSpans }` for a clip, or null for no English. */
export function bindSourceText(player) {
  const paragraph = getElement("source-text");
  let clip, characters, textSpans, highlightedSpan;

  function renderText(span) {
    highlightedSpan = span;
    const [start, end] = span ?? [0, 0];
    const sliceText = (...range) => characters.slice(...range).join("");
    const marks = span ? [createElement("mark", {}, sliceText(start, end))] : [];
    paragraph.replaceChildren(sliceText(0, start), ...marks, sliceText(end));
    if (span) paragraph.scrollTop = marks[0].offsetTop - paragraph.clientHeight / 2;
  }

  player.addEventListener("change", () => {
    if (!textSpans) return;
    const sign = player.clip === clip && !player.ended ? signAt(clip, player.position) : null;
    const span = textSpans[clip.signs.indexOf(sign)];
    if (span !== highlightedSpan) renderText(span);
  });

  return (sourceClip, source) => {
    [clip, textSpans] = [sourceClip, source?.textSpans];
    // Spans count code points, whereas string indices count UTF-16 units.
    characters = Array.from(source?.text ?? "");
    paragraph.hidden = !source;
    renderText(null);
  };
}
