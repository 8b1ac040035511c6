// The names that an entry can use, which come from the server's lexicon.
import { fetchNotation } from "../api.js";
import { createElement, getElement } from "../ui/dom.js";

const GROUP_LABELS = {
  handshapes: "Handshapes",
  directions: "Directions",
  locations: "Locations",
  hand_points: "Points",
  head_movements: "head …",
  faces: "face …",
};
const DERIVED_LOCATIONS_HINT =
  ". The prefix far- gives the opposite side, and left.palm is a point of the other hand.";

let notationPromise = null;

/** Resolves to /v1/review/notation, and lists its names in the help. Caches success. */
export function loadNotationHelp() {
  notationPromise ??= fetchNotation().then(renderNames, (error) => {
    notationPromise = null;
    throw error;
  });
  return notationPromise;
}

function renderNames(notation) {
  const isDerived = (name) =>
    name.startsWith("far-") || notation.hand_points.some((point) => name === `left.${point}`);
  const rows = Object.entries(GROUP_LABELS).flatMap(([group, label]) => {
    const names = notation[group].filter((name) => !isDerived(name));
    const text = names.join(", ") + (group === "locations" ? DERIVED_LOCATIONS_HINT : "");
    return [createElement("dt", {}, label), createElement("dd", {}, text)];
  });
  getElement("notation-names").replaceChildren(...rows);
  return notation;
}
