// The kernel for JavaScript and, with the argument "typescript", for TypeScript.
"use strict";

// Cells share our globals and may redefine any of them.
const { Buffer } = require("node:buffer");
const fs = require("node:fs");
const path = require("node:path");
const process = require("node:process");
const { setImmediate } = require("node:timers");
const util = require("node:util");
const { Worker } = require("node:worker_threads");

const { evaluate } = require("./evaluate.js");
const { stripTypes, toScript } = require("./rewrite.js");

const GUEST = 3;
const OUR_FRAME = /^ +at .*(\/kernels\/javascript\/|\/acorn\/|node:inspector)/;
const typescript = process.argv[2] === "typescript";

/** @typedef {{ code: string, count: number, env: Record<string, string> }} Cell */

/** Abandons the running cell. @type {(reason: Error) => void} */
let abandon = () => {};

/** @param {string} line */
function send(line) {
  const bytes = Buffer.from(`${line}\n`);
  for (let sent = 0; sent < bytes.length; ) sent += fs.writeSync(GUEST, bytes, sent);
}

/** @param {object} event */
function emit(event) {
  send(`event ${JSON.stringify(event)}`);
}

/** Plain data also goes out as JSON, unless it has cycles or big integers. @param {unknown} value */
function asJson(value) {
  if (typeof value !== "object" || value === null) return undefined;
  if (!Array.isArray(value) && Object.getPrototypeOf(value) !== Object.prototype) return undefined;
  try {
    return JSON.parse(JSON.stringify(value));
  } catch {
    return undefined;
  }
}

/** @param {unknown} value */
function resultEvent(value) {
  const text = typeof value === "string" ? value : util.inspect(value);
  return { type: "result", is_main_result: true, text, json: asJson(value) };
}

/** @param {unknown} thrown */
function errorEvent(thrown) {
  if (!(thrown instanceof Error)) {
    const value = typeof thrown === "string" ? thrown : util.inspect(thrown);
    return { type: "error", name: "Error", value, traceback: `Uncaught ${value}` };
  }
  const lines = String(thrown.stack).split("\n");
  const ours = lines.findIndex((line) => OUR_FRAME.test(line));
  const traceback = (ours < 0 ? lines : lines.slice(0, ours)).join("\n");
  return { type: "error", name: String(thrown.name), value: String(thrown.message), traceback };
}

/** Sets variables, and returns what puts them back. @param {Record<string, string | undefined>} env */
function swapEnvironment(env) {
  const before = Object.fromEntries(Object.keys(env).map((name) => [name, process.env[name]]));
  for (const [name, value] of Object.entries(env)) {
    if (value === undefined) delete process.env[name];
    else process.env[name] = value;
  }
  return before;
}

/** V8's generator cannot be reseeded, so a fork reads the system's instead. @param {string} id */
function becomeFork(id) {
  const source = fs.openSync("/dev/urandom", "r");
  const pool = Buffer.alloc(6 * 4096);
  let at = pool.length - 6;

  process.env.E2B_SANDBOX_ID = id;
  Math.random = () => {
    at = (at + 6) % pool.length;
    if (at === 0) fs.readSync(source, pool);
    return pool.readUIntLE(at, 6) / 2 ** 48;
  };
}

/** @param {Cell} cell */
async function valueOf({ code, count }) {
  const script = toScript(typescript ? stripTypes(code) : code);
  const value = await evaluate(script, `cell-${count}`);
  return script.endsInExpression ? value : undefined;
}

/** @param {Cell} cell */
async function run(cell) {
  const before = swapEnvironment(cell.env);
  send("started");
  try {
    const value = await new Promise((resolve, reject) => {
      abandon = reject;
      // In a turn of its own, so that stopping the cell does not stop this function too.
      setImmediate(() => valueOf(cell).then(resolve, reject));
    });
    if (value !== undefined) emit(resultEvent(value));
  } catch (thrown) {
    emit(errorEvent(thrown));
  }
  swapEnvironment(before);
  send("done");
}

// Node would queue what a full pipe does not take, and so let "done" overtake it.
for (const stream of [process.stdout, process.stderr]) {
  Reflect.get(stream, "_handle").setBlocking(true);
}
process.on("SIGINT", () => {});
process.on("uncaughtException", (thrown) => {
  process.stderr.write(`${errorEvent(thrown).traceback}\n`);
});

const responsive = new Int32Array(new SharedArrayBuffer(Int32Array.BYTES_PER_ELEMENT));
const listener = new Worker(path.join(__dirname, "listener.js"), { workerData: responsive });
listener.on("exit", () => process.exit());
listener.on("message", (/** @type {Cell | { forkedAs: string } | "interrupt"} */ message) => {
  if (message !== "interrupt") {
    return void ("forkedAs" in message ? becomeFork(message.forkedAs) : run(message));
  }
  Atomics.store(responsive, 0, 1);
  Atomics.notify(responsive, 0);
  abandon(new Error("The cell was interrupted"));
});
send(`hello ${process.pid}`);
