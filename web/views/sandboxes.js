/** @import { Metric, Sandbox, View } from "../types" */
import { call, get, getPages, url } from "../lib/api.js";
import { dialog } from "../lib/dialog.js";
import { add, go } from "../lib/dom.js";
import { bytes, number, sentence, when } from "../lib/format.js";
import { liveList } from "../lib/live.js";
import { badge, button, code, field, heading, input, link, select, table, tabs } from "../lib/widgets.js";

/** @typedef {Sandbox & { metric?: Metric }} Measured */
const IDS_AT_ONCE = 100;

/** @param {Measured[]} sandboxes */
async function measure(sandboxes) {
  const running = sandboxes.filter(({ state }) => state === "running");
  while (running.length > 0) {
    const some = running.splice(0, IDS_AT_ONCE);
    const latest = await get(url`/sandboxes/metrics?sandbox_ids=${some.map(({ sandboxID }) => sandboxID).join()}`);
    for (const sandbox of some) sandbox.metric = latest.sandboxes[sandbox.sandboxID];
  }
}

/** @param {Sandbox} sandbox */
const name = ({ sandboxID }) => link(code(sandboxID), "sandboxes", sandboxID);
/** @param {Sandbox} sandbox */
const template = ({ alias, templateID }) => alias || templateID;

/** @param {Measured[]} sandboxes */
const drawLive = (sandboxes) =>
  table(sandboxes, [
    ["Sandbox", name, "main"],
    ["State", ({ state }) => badge(state)],
    ["Template", template, "extra"],
    ["CPU", ({ metric }) => metric && `${number(metric.cpuUsedPct)}%`, "number"],
    ["Memory", ({ metric }) => metric && `${bytes(metric.memUsed)} of ${bytes(metric.memTotal)}`, "number extra"],
    ["Started", ({ startedAt }) => when(startedAt), "extra"],
  ], "No sandbox is running or paused.");

/** @param {Sandbox[]} sandboxes */
const drawEnded = (sandboxes) =>
  table(sandboxes, [
    ["Sandbox", name, "main"],
    ["Template", template, "extra"],
    ["Why", ({ endMessage }) => sentence(endMessage), "extra"],
    ["Ended", ({ endAt }) => when(endAt)],
  ], "No sandbox has ended lately.");

async function create() {
  const [builtIn, own] = await Promise.all([get("/default-templates"), getPages("/v2/templates")]);
  const names = [...builtIn, ...own.items].map(({ aliases, templateID }) => [aliases[0] ?? templateID]);
  let id = "";
  const created = await dialog("New sandbox", [
    field("Template", select(names, { name: "templateID" })),
    input("Minutes until it ends", { name: "minutes", type: "number", min: 1, value: 30, required: true }),
  ], {
    verb: "Create",
    async submit({ templateID, minutes }) {
      id = (await call("POST", "/v2/sandboxes", { templateID, timeout: 60 * Number(minutes) })).sandboxID;
    },
  });
  if (created) go("sandboxes", id);
}

/** @param {View} view */
export default function sandboxes({ root, signal }) {
  add(root,
    heading("Sandboxes", "What your team is running, and what it has run.", button("New sandbox", create, { class: "primary" })),
    tabs({
      Live: () => liveList(signal, "/areia/v1/sandboxes?state=running,paused", drawLive, measure).element,
      Ended: () => liveList(signal, "/areia/v1/sandboxes?state=ended", drawEnded).element,
    }).element);
}
