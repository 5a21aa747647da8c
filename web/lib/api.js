// Calls to the server. The session's token travels in a header: no browser adds it unasked, and no
// sandbox's page on a neighbouring host can read or replace it, as it could a cookie.

const TOKEN = "areia.session.1";

export const session = {
  token: () => localStorage.getItem(TOKEN),
  /** @param {string} token */
  keep: (token) => localStorage.setItem(TOKEN, token),
  forget: () => localStorage.removeItem(TOKEN),
};

export class Refusal extends Error {
  /** @param {number} status @param {string} message */
  constructor(status, message) {
    super(message);
    this.status = status;
  }
}

/**
 * A template literal whose values are percent-encoded.
 * @param {TemplateStringsArray} parts
 * @param {(string | number)[]} values
 */
export const url = (parts, ...values) => String.raw({ raw: parts }, ...values.map(encodeURIComponent));

/** @typedef {Omit<RequestInit, "headers"> & { json?: unknown, headers?: Record<string, string> }} Options */

/**
 * A request without the session. Anything but success is thrown.
 * @param {string} method @param {string} path @param {Options} options
 */
export async function send(method, path, { json, headers, ...options } = {}) {
  const response = await fetch(path, {
    method,
    cache: "no-store",
    credentials: "omit",
    redirect: "error",
    body: json === undefined ? undefined : JSON.stringify(json),
    headers: { ...(json === undefined ? {} : { "Content-Type": "application/json" }), ...headers },
    ...options,
  }).catch((error) => {
    throw options.signal?.aborted ? error : new Error("the request did not reach the server");
  });
  if (response.ok) return response;
  const refusal = await response.json().catch(() => null);
  throw new Refusal(response.status, refusal?.message ?? `the server answered ${response.status}`);
}

/** @param {string} method @param {string} path @param {Options} options */
export async function request(method, path, options = {}) {
  const token = session.token();
  try {
    return await send(method, path, { ...options, headers: { "X-API-Key": token ?? "", ...options.headers } });
  } catch (error) {
    if (error instanceof Refusal && error.status === 401 && token === session.token()) {
      session.forget();
      dispatchEvent(new Event("signedout"));
    }
    throw error;
  }
}

/** @param {string} method @param {string} path @param {unknown} [json] @returns {Promise<any>} */
export async function call(method, path, json) {
  const response = await request(method, path, { json });
  return response.status === 204 ? null : response.json();
}

/** @param {string} path */
export const get = (path) => call("GET", path);

/**
 * The first pages of a list.
 * @param {string} path
 * @returns {Promise<{ items: any[], more: boolean }>}
 */
export async function getPages(path, pages = Infinity) {
  const items = [];
  let next = "";
  do {
    const query = next && (path.includes("?") ? "&" : "?") + url`nextToken=${next}`;
    const response = await request("GET", path + query);
    items.push(...(await response.json()));
    next = response.headers.get("X-Next-Token") ?? "";
  } while (next && --pages > 0);
  return { items, more: next !== "" };
}

/** A body, piece by piece. @param {Response} response */
export async function* pieces(response) {
  const reader = response.body?.getReader();
  try {
    for (let piece; reader && (piece = (await reader.read()).value); ) yield piece;
  } finally {
    reader?.cancel().catch(() => {});
  }
}

/**
 * Server-sent events, as this server writes them. EventSource cannot send a header.
 * @param {Response} response
 */
export async function* events(response) {
  const decoder = new TextDecoder();
  let unfinished = "";
  for await (const piece of pieces(response)) {
    const lines = decoder.decode(piece, { stream: true }).split("\n");
    lines[0] = unfinished + lines[0];
    unfinished = lines.pop() ?? "";
    for (const line of lines) if (line.startsWith("data:")) yield JSON.parse(line.slice(5));
  }
}
