// Reviews in localStorage, keyed by gloss. Each has `verdict`, `note`, `text` if the entry was
// edited, `hasOnlyComments` if that edit changes no pose or word, and the `version` of the entry
// that the verdict applies to.

// One item per sign, so that two tabs do not overwrite each other's reviews.
const PREFIX = "signavox.review.1:";

export const loadReview = (gloss) => JSON.parse(localStorage.getItem(PREFIX + gloss)) ?? { gloss };

export function saveReview(review) {
  const key = PREFIX + review.gloss;
  const isEmpty = !review.verdict && !review.note && review.text === undefined;
  isEmpty ? localStorage.removeItem(key) : localStorage.setItem(key, JSON.stringify(review));
}

const listKeys = () => Object.keys(localStorage).filter((key) => key.startsWith(PREFIX));

export const countReviews = () => listKeys().length;
export const loadAllReviews = () =>
  listKeys()
    .sort()
    .map((key) => loadReview(key.slice(PREFIX.length)));
export const deleteReview = (gloss) => localStorage.removeItem(PREFIX + gloss);
export const deleteAllReviews = () => listKeys().forEach((key) => localStorage.removeItem(key));

/** Returns "corrected", the verdict, "noted", or "" for an empty review. */
export function getReviewStatus({ verdict, text, note, hasOnlyComments }) {
  const isCorrected = text !== undefined && !hasOnlyComments;
  if (isCorrected && (verdict ?? "right") === "right") return "corrected";
  return verdict ?? (note || text !== undefined ? "noted" : "");
}
