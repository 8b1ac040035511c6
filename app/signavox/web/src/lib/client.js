// @ts-check
// REST client for a SignaVox server. It also opens conversations with the same URL and API key.
import { Conversation, SignavoxError, createUnreachableError } from "./conversation.js";
/** @import * as types from "./types.js" */

export class Client {
  /** The server's base URL, with a trailing slash. @type {URL} */
  url;
  #key;
  #refreshKey;

  /**
   * @param {string | URL} url May have a path prefix, and in a browser may be relative.
   * @param {types.ClientOptions} [options]
   */
  constructor(url, { key = null, refreshKey } = {}) {
    this.url = new URL(String(url).replace(/\/?$/, "/"), globalThis.location?.href);
    this.#key = key;
    this.#refreshKey = refreshKey;
  }

  /**
   * @param {string} text
   * @param {AbortSignal} [signal]
   * @returns {Promise<types.GlossResult>}
   */
  gloss(text, signal) {
    return this.fetchJson("v1/gloss", { json: { text }, signal });
  }

  /**
   * @param {types.ComposeRequest} request
   * @param {AbortSignal} [signal]
   * @returns {Promise<types.ComposedClip>}
   */
  compose(request, signal) {
    return this.fetchJson("v1/compose", { json: request, signal });
  }

  /**
   * @param {types.ComposeRequest & { format: types.FileFormat }} request
   * @param {AbortSignal} [signal]
   * @returns {Promise<Blob>}
   */
  async composeFile(request, signal) {
    return (await this.sendRequest("v1/compose", { json: request, signal })).blob();
  }

  /**
   * Read a motion file, whose name gives its format.
   * @param {File} file
   * @param {types.UploadOptions} [options]
   * @param {AbortSignal} [signal]
   * @returns {Promise<types.Clip>}
   */
  convert(file, options, signal) {
    return this.fetchJson("v1/convert", { query: { name: file.name, ...options }, file, signal });
  }

  /**
   * Recognize the signs in a landmark or motion file, whose name gives its format.
   * @param {File} file
   * @param {types.UploadOptions} [options]
   * @param {AbortSignal} [signal]
   * @returns {Promise<types.RecognizedTurn>}
   */
  recognize(file, options, signal) {
    return this.fetchJson("v1/recognize", { query: { name: file.name, ...options }, file, signal });
  }

  /**
   * @param {{ q?: string, offset?: number, limit?: number }} [query]
   * @param {AbortSignal} [signal]
   * @returns {Promise<types.LexiconPage>}
   */
  searchLexicon(query, signal) {
    return this.fetchJson("v1/lexicon", { query, signal });
  }

  /**
   * @param {AbortSignal} [signal]
   * @returns {Promise<types.ModelInfo>}
   */
  getModelInfo(signal) {
    return this.fetchJson("v1/model", { signal });
  }

  /**
   * @param {types.SessionOptions} [options]
   * @returns {Promise<Conversation>}
   */
  converse(options) {
    return this.#callWithKey((key) => Conversation.open(this.url, { ...options, key }));
  }

  /**
   * `sendRequest`, with the response parsed as JSON.
   * @param {string} path
   * @param {types.RequestOptions} [options]
   * @returns {Promise<any>}
   */
  async fetchJson(path, options) {
    return (await this.sendRequest(path, options)).json();
  }

  /**
   * Request any route. Rejects with a SignavoxError unless the status is 2xx.
   * @param {string} path Relative to `url`.
   * @param {types.RequestOptions} [options]
   * @returns {Promise<Response>}
   */
  sendRequest(path, { query = {}, json, file, signal } = {}) {
    // The prefix keeps an absolute `path` from sending the key to another origin.
    const url = new URL(`./${path.replace(/^\//, "")}`, this.url);
    for (const [name, value] of Object.entries(query)) {
      if (value != null) url.searchParams.set(name, String(value));
    }
    const body = json ? JSON.stringify(json) : file;
    return this.#callWithKey(async (key) => {
      const headers = {
        ...(json && { "Content-Type": "application/json" }),
        ...(key && { Authorization: `Bearer ${key}` }),
      };
      const init = { method: body ? "POST" : "GET", headers, body, signal };
      const response = await fetch(url, init).catch((error) => {
        throw signal?.aborted ? error : createUnreachableError();
      });
      if (!response.ok) throw await readResponseError(response);
      return response;
    });
  }

  async #callWithKey(call) {
    const key = this.#key;
    try {
      return await call(key);
    } catch (error) {
      if (error.code !== "unauthorized" || !this.#refreshKey) throw error;
      this.#key = await this.#refreshKey(key);
      return this.#callWithKey(call);
    }
  }
}

async function readResponseError(response) {
  // A proxy's error page is not JSON.
  const body = await response.json().catch(() => null);
  const code = response.status === 401 ? "unauthorized" : "http";
  const message = `The server answered with status ${response.status}.`;
  const fields = body?.error?.message ? body.error : { code, message };
  const retryAfter = Number.parseFloat(response.headers.get("Retry-After"));
  return new SignavoxError({ retry_after: retryAfter >= 0 ? retryAfter : null, ...fields });
}
