// A log that grows as it is written, and stays at its end unless the reader has scrolled away.
/** @import { LogEntry } from "../types" */
import { add, fill, h } from "../lib/dom.js";
import { clock, uncoloured } from "../lib/format.js";
import { poll } from "../lib/live.js";
import { problem } from "../lib/widgets.js";

const LINES_MAX = 10000;

/** @param {LogEntry} entry */
const line = ({ timestamp, level, message, fields }) =>
  h("div", { "data-level": level },
    h("time", "", clock(timestamp)),
    fields && h("span", "logger", fields.logger),
    h("span", "", uncoloured(message)));

/** @param {AbortSignal} signal @param {() => Promise<{ entries: LogEntry[], ended?: boolean }>} readMore */
export function logPane(signal, readMore) {
  const lines = h("div", { class: "card log", role: "log", "aria-label": "Log", tabindex: 0 });
  const failure = h("div");

  async function catchUp() {
    while (!signal.aborted) {
      const { entries, ended } = await readMore();
      fill(failure);
      if (entries.length === 0) return ended;

      const wasAtEnd = lines.scrollHeight - lines.scrollTop - lines.clientHeight < 20;
      add(lines, entries.map(line));
      for (let excess = lines.childElementCount - LINES_MAX; excess > 0; excess--) lines.firstChild?.remove();
      if (wasAtEnd) lines.scrollTop = lines.scrollHeight;
    }
  }

  poll(lines, signal, 1000, () => catchUp().catch((error) => fill(failure, problem(error))));
  return [failure, lines];
}
