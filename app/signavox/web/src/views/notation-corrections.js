// Buttons that replace the token that an entry's error message names.
import { createButton, getElement } from "../ui/dom.js";
import { loadNotationHelp } from "./notation-help.js";

const MAX_CORRECTIONS = 3;

/** Offers corrections for the server's error `message`, and calls `onEdit` after one is applied. */
export async function showCorrections(message, editor, onEdit) {
  const container = getElement("entry-corrections");
  container.replaceChildren();
  const [, lineNumber, token] = message.match(/^line (\d+): '(\S+)' is not /) ?? [];
  const text = editor.value;
  const lines = text.split("\n");
  // The odd elements are the separators, so that joining restores the line.
  const parts = lines[lineNumber - 1]?.split(/(\s+|\/|#.*)/) ?? [];
  const partIndex = parts.indexOf(token);
  if (partIndex < 0) return;
  let names = message.match(/Did you mean '(.+)'\?/)?.slice(1) ?? [];
  if (parts[partIndex - 2] === "at") {
    // `openEntry` reports a failure to load.
    const { locations = [] } = await loadNotationHelp().catch(() => ({}));
    names = [...new Set([...names, ...rankNames(token.toLowerCase(), locations)])];
  }

  function applyCorrection(name) {
    container.replaceChildren();
    if (editor.value !== text) return;
    editor.value = lines.with(lineNumber - 1, parts.with(partIndex, name).join("")).join("\n");
    onEdit();
    editor.focus();
  }

  const createChip = (name) => createButton("chip", () => applyCorrection(name), `Use ${name}`);
  if (editor.value !== text) return;
  container.replaceChildren(...names.slice(0, MAX_CORRECTIONS).map(createChip));
}

/** Sorts `names` by similarity to `token`. One that contains it counts as one edit away. */
function rankNames(token, names) {
  const computeCost = (name) => {
    const distance = computeEditDistance(token, name);
    return name.includes(token) ? distance / name.length + Math.sign(distance) : distance;
  };
  const costs = new Map(names.map((name) => [name, computeCost(name)]));
  return names.toSorted((a, b) => costs.get(a) - costs.get(b));
}

/** Levenshtein distance. */
function computeEditDistance(source, target) {
  let previousRow = Array.from({ length: target.length + 1 }, (_, index) => index);
  for (const character of source) {
    const row = [previousRow[0] + 1];
    for (let index = 0; index < target.length; index++) {
      const substitutionCost = previousRow[index] + (character === target[index] ? 0 : 1);
      row.push(Math.min(substitutionCost, previousRow[index + 1] + 1, row[index] + 1));
    }
    previousRow = row;
  }
  return previousRow.at(-1);
}
