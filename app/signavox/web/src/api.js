// The page's client, which prompts for an API key when one is rejected, and the review routes.
import { Client } from "./lib/client.js";
import { getApiKey, promptForApiKey } from "./ui/api-key.js";

// Relative to the page, so that it also works under a reverse proxy's path prefix.
export const client = new Client(new URL(".", location.href), {
  key: getApiKey(),
  refreshKey: (rejectedKey) => promptForApiKey(rejectedKey).then(getApiKey),
});

export const fetchReviewEntry = (gloss, signal) =>
  client.fetchJson("v1/review/entry", { query: { gloss }, signal });
export const fetchNotation = () => client.fetchJson("v1/review/notation");
export const previewEntry = (json, signal) =>
  client.fetchJson("v1/review/preview", { json, signal });
export const exportReviews = async (reviews) =>
  (await client.sendRequest("v1/review/file", { json: { reviews } })).blob();
