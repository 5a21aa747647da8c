// A thread that reads the guest's lines. Node handles signals only between callbacks, so a cell
// that spins can be stopped only from here.
"use strict";

const inspector = require("node:inspector");
const net = require("node:net");
const { parentPort, workerData: responsive } = require("node:worker_threads");

const PATIENCE_MS = 100;

function interrupt() {
  Atomics.store(responsive, 0, 0);
  parentPort?.postMessage("interrupt");
  if (Atomics.wait(responsive, 0, 0, PATIENCE_MS) !== "timed-out") return;
  const session = new inspector.Session();
  session.connectToMainThread();
  session.post("Runtime.terminateExecution", () => session.disconnect());
}

/** @param {string} text */
function unescaped(text) {
  return text.replace(/\\(.)/g, (_, escaped) => (escaped === "n" ? "\n" : escaped));
}

/** @param {string} text @param {string} separator */
function splitOnce(text, separator) {
  const at = text.indexOf(separator);
  return at < 0 ? [text, ""] : [text.slice(0, at), text.slice(at + 1)];
}

/** @type {Record<string, string>} */
let env = {};
let code = "";

/** @param {string} line */
function obey(line) {
  const [word, argument] = splitOnce(unescaped(line), " ");
  if (word === "env") {
    const [name, value] = splitOnce(argument, "=");
    env[name] = value;
  }
  if (word === "code") code = argument;
  if (word === "forked") parentPort?.postMessage({ forkedAs: argument });
  if (word === "run") parentPort?.postMessage({ code, env, count: Number(argument) });
  if (word === "run" || word === "setup") env = {};
  if (word === "interrupt") interrupt();
}

let partial = "";
const guest = new net.Socket({ fd: 3, writable: false }).setEncoding("utf8");
// The main thread writes to the same socket, and counts on it to block.
Reflect.get(guest, "_handle").setBlocking(true);
guest.on("data", (/** @type {string} */ chunk) => {
  const lines = chunk.split("\n");
  lines[0] = partial + lines[0];
  partial = lines.pop() ?? "";
  lines.forEach(obey);
});
