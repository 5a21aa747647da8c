// The terminal's screen. It has no origin and no network: views/terminal.js is its only peer.
/** @import { Terminal } from "./xterm.js" */
import Xterm from "./xterm.js";

const SCROLL_BAR = 12;
const OPTIONS = {
  rendererType: "dom",
  fontFamily: "ui-monospace, Menlo, Consolas, monospace",
  fontSize: 14,
  scrollback: 5000,
  linkHandler: { activate() {} },
  theme: { background: "#171512", foreground: "#ece6dc", cursor: "#e9a36a", blue: "#7aa7e0", brightBlue: "#9cc0f0" },
};

/** @param {string} type */
const tell = (type, members = {}) => parent.postMessage({ type, ...members }, new URL(location.href).origin);

/** @param {Terminal} terminal */
function fit(terminal) {
  const row = document.querySelector(".xterm-rows > div")?.getBoundingClientRect();
  if (!row?.width || !document.body.clientWidth) return;
  const cols = Math.max(Math.floor((terminal.cols * (document.body.clientWidth - SCROLL_BAR)) / row.width), 2);
  const rows = Math.max(Math.floor(document.body.clientHeight / row.height), 2);
  terminal.resize(cols, rows);
  tell("size", { cols, rows });
}

/** @param {Terminal} terminal @param {string} text */
function draw(terminal, text) {
  if (terminal.onData) return terminal.write(text, () => tell("drawn"));
  const check = () => (terminal._core.writeBuffer.length > 0 ? setTimeout(check) : tell("drawn"));
  terminal.write(text);
  check();
}

/** @param {Terminal} terminal */
function start(terminal) {
  /** @param {string} keys */
  const onKeys = (keys) => tell("keys", { keys });

  terminal.open(document.body);
  if (terminal.onData) terminal.onData(onKeys);
  else terminal.on("data", onKeys);
  terminal.attachCustomKeyEventHandler(({ key, shiftKey }) => {
    if (key !== "Escape" || !shiftKey) return true;
    tell("leave");
    return false;
  });
  addEventListener("message", ({ source, data }) => source === parent && draw(terminal, data));
  addEventListener("focus", () => setTimeout(() => document.hasFocus() && terminal.focus()));
  new ResizeObserver(() => fit(terminal)).observe(document.body);
}

if (Xterm) {
  // Cells are measured once, so not before the frame has been laid out.
  const waiting = new ResizeObserver(() => {
    if (!document.body.clientWidth || !Xterm) return;
    waiting.disconnect();
    start(new Xterm(OPTIONS));
  });
  waiting.observe(document.body);
} else tell("missing");
