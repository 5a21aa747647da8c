// A shell in a sandbox. The screen is a frame with no origin, which gets text and gives keys.
/** @import { Sandbox } from "../types" */
import { fill, h } from "../lib/dom.js";
import { sentence } from "../lib/format.js";
import { rpc, rpcStream } from "../lib/guest.js";
import { toBase64 } from "../lib/transfer.js";
import { button, code, empty, report } from "../lib/widgets.js";

const SHELL = {
  cmd: "/bin/sh",
  args: ["-c", "command -v bash >/dev/null && exec bash -il; exec sh -il"],
  envs: { TERM: "xterm-256color", LANG: "C.UTF-8" },
};

class Shell {
  #sandbox;
  #process = { pid: 0 };
  #unsent = "";
  /** @type {object | null} */
  #newSize = null;
  #isSending = false;

  /** @param {Sandbox} sandbox */
  constructor(sandbox) {
    this.#sandbox = sandbox;
  }

  /** Gives what it prints. @param {object} size @param {AbortSignal} signal */
  async *run(size, signal) {
    const decoder = new TextDecoder();
    const start = { process: SHELL, pty: { size } };
    for await (const { event } of rpcStream(this.#sandbox, "process.Process/Start", start, signal)) {
      if (event?.start) {
        this.#process.pid = event.start.pid;
        this.#flush();
      }
      if (event?.end) this.#process.pid = 0;
      if (event?.data?.pty)
        yield decoder.decode(Uint8Array.from(atob(event.data.pty), (byte) => byte.charCodeAt(0)), { stream: true });
    }
  }

  /** @param {string} name @param {object} members */
  async #call(name, members, keepalive = false) {
    if (this.#process.pid) await rpc(this.#sandbox, `process.Process/${name}`, { process: this.#process, ...members }, { keepalive });
  }

  /** One request at a time keeps keys and sizes in order. */
  async #flush() {
    if (this.#isSending) return;
    this.#isSending = true;
    while ((this.#unsent || this.#newSize) && this.#process.pid) {
      const [size, pty] = [this.#newSize, toBase64(new TextEncoder().encode(this.#unsent))];
      [this.#newSize, this.#unsent] = [null, ""];
      try {
        if (size) await this.#call("Update", { pty: { size } });
        if (pty) await this.#call("SendInput", { input: { pty } });
      } catch (error) {
        if (this.#process.pid) report(error);
      }
    }
    this.#isSending = false;
  }

  /** @param {string} keys */
  type(keys) {
    this.#unsent += keys;
    this.#flush();
  }

  /** @param {object} size */
  resize(size) {
    this.#newSize = size;
    this.#flush();
  }

  kill() {
    // It fails only if the shell has gone already.
    this.#call("SendSignal", { signal: "SIGNAL_SIGKILL" }, true).catch(() => {});
    this.#process = { pid: 0 };
  }
}

/** @param {Sandbox} sandbox @param {AbortSignal} signal */
export function terminalPane(sandbox, signal) {
  const frame = h("iframe", { class: "terminal", title: "Terminal", src: "terminal/index.html", sandbox: "allow-scripts" });
  const status = h("div", { class: "toolbar muted", tabindex: -1 });
  const element = h("div", "stack", frame, status);
  let shell = new Shell(sandbox);
  /** @type {object | undefined} */
  let size;
  /** @type {(value?: unknown) => void} */
  let onDrawn = () => {};

  /** Waiting for the screen slows down a program that floods it. @param {string} text */
  const draw = (text) => new Promise((resolve) => {
    onDrawn = resolve;
    frame.contentWindow?.postMessage(text, "*");
  });

  async function start() {
    let outcome = "The shell has ended.";
    shell.kill();
    shell = new Shell(sandbox);
    fill(status, "Shift+Escape moves the focus out of the terminal. The shell ends when you leave this sandbox's page.");
    frame.focus();
    try {
      for await (const text of shell.run(size ?? {}, signal)) await draw(text);
    } catch (error) {
      outcome = sentence(error);
    }
    fill(status, outcome, button("New shell", start));
  }

  addEventListener("message", ({ source, data }) => {
    if (source !== frame.contentWindow) return;
    if (data.type === "drawn") onDrawn();
    else if (data.type === "keys") shell.type(`${data.keys}`);
    else if (data.type === "leave") status.focus();
    else if (data.type === "missing")
      fill(element, empty("This server was built without xterm.js. Install ", code("node-xterm"), " and build it again, or use ", code("areia exec"), "."));
    else if (data.type === "size") {
      const isFirst = !size;
      size = { cols: Number(data.cols), rows: Number(data.rows) };
      if (isFirst) start();
      else shell.resize(size);
    }
  }, { signal });
  addEventListener("pagehide", () => shell.kill(), { signal });
  signal.addEventListener("abort", () => shell.kill());
  return element;
}
