// A sandbox's files and processes, through E2B's protocol. The guest gets its own token, never the session's.
/** @import { FileTree, Sandbox } from "../types" */
/** @import { Options } from "./api.js" */
import { pieces, send, url } from "./api.js";
import { MB } from "./format.js";

const FRAME_HEAD = 5;
const FRAME_MAX = 16 * MB;

/** @param {Sandbox} sandbox @param {string} method @param {string} path @param {Options} options */
const visit = (sandbox, method, path, options = {}) =>
  send(method, path, {
    ...options,
    headers: {
      "E2b-Sandbox-Id": sandbox.sandboxID,
      "E2b-Sandbox-Port": "49983",
      "X-Access-Token": sandbox.envdAccessToken ?? "",
      ...options.headers,
    },
  });

/** @param {Sandbox} sandbox @param {string} name @param {unknown} json @param {Options} options */
export const rpc = async (sandbox, name, json, options = {}) =>
  (await visit(sandbox, "POST", `/${name}`, { json, ...options })).json();

/**
 * The messages of a Connect stream. A frame is a byte of flags, a length, and JSON.
 * @param {Sandbox} sandbox @param {string} name @param {unknown} json @param {AbortSignal} signal
 */
export async function* rpcStream(sandbox, name, json, signal) {
  const message = new TextEncoder().encode(JSON.stringify(json));
  const head = new DataView(new ArrayBuffer(FRAME_HEAD));
  head.setUint32(1, message.length);
  const headers = { "Content-Type": "application/connect+json" };
  const response = await visit(sandbox, "POST", `/${name}`, { body: new Blob([head, message]), headers, signal });

  let unread = new Uint8Array();
  for await (const piece of pieces(response)) {
    const joined = new Uint8Array(unread.length + piece.length);
    joined.set(unread);
    joined.set(piece, unread.length);
    for (unread = joined; unread.length >= FRAME_HEAD; ) {
      const end = FRAME_HEAD + new DataView(unread.buffer, unread.byteOffset).getUint32(1);
      if (end > FRAME_MAX) throw new Error("the sandbox sent too large a message");
      if (end > unread.length) break;
      const frame = JSON.parse(new TextDecoder().decode(unread.subarray(FRAME_HEAD, end)));
      if (frame.error) throw new Error(frame.error.message);
      yield frame;
      unread = unread.subarray(end);
    }
  }
}

/** @param {Sandbox} sandbox @returns {Promise<string>} */
export const workingFolder = async (sandbox) =>
  `${(await rpc(sandbox, "filesystem.Filesystem/Stat", { path: "" })).entry.path}`;

/** @param {Sandbox} sandbox @returns {FileTree} */
export const guestFiles = (sandbox) => ({
  async list(path) {
    /** @type {{ entries?: Record<string, string>[] }} */
    const { entries = [] } = await rpc(sandbox, "filesystem.Filesystem/ListDir", { path, depth: 1 });
    return entries.map(({ name, type, size, modifiedTime }) =>
      ({ name: `${name}`, isFolder: type === "FILE_TYPE_DIRECTORY", size: Number(size ?? 0), modified: modifiedTime }));
  },
  read: (path) => visit(sandbox, "GET", url`/files?path=${path}`),
  write: (path, body) =>
    visit(sandbox, "POST", url`/files?path=${path}`, { body, headers: { "Content-Type": "application/octet-stream" } }),
  remove: (path) => rpc(sandbox, "filesystem.Filesystem/Remove", { path }),
});
