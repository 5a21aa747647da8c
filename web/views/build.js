/** @import { View } from "../types" */
import { get, url } from "../lib/api.js";
import { add, fill, h } from "../lib/dom.js";
import { badge, code, facts, heading, problem } from "../lib/widgets.js";
import { logPane } from "./log.js";

/** @param {View} view */
export default async function build({ root, args: [templateID, buildID], signal }) {
  const { aliases } = await get(url`/v2/templates/${templateID}`);
  const summary = h("div", "stack");
  let [offset, shown] = [0, ""];

  async function readMore() {
    const { status, reason, logEntries } = await get(url`/templates/${templateID}/builds/${buildID}/status?logsOffset=${offset}`);
    offset += logEntries.length;
    if (status !== shown) fill(summary, facts([["Status", badge(status)], ["Build", code(buildID)]]), reason && problem(reason.message));
    shown = status;
    return { entries: logEntries, ended: status === "ready" || status === "error" };
  }

  add(root, heading(aliases[0] ?? templateID, null), summary, logPane(signal, readMore));
}
