/** @import { Identity, Metric, Sandbox, View } from "../types" */
import { call, get, url } from "../lib/api.js";
import { areaChart } from "../lib/chart.js";
import { confirmed, dialog } from "../lib/dialog.js";
import { add, fill, go, h } from "../lib/dom.js";
import { MB, bytes, clock, number, plural, sentence, when } from "../lib/format.js";
import { guestFiles, workingFolder } from "../lib/guest.js";
import { live } from "../lib/live.js";
import { badge, button, code, empty, facts, heading, input, section, tabs } from "../lib/widgets.js";
import { fileBrowser } from "./files.js";
import { logPane } from "./log.js";
import { receiptPane } from "./receipt.js";
import { terminalPane } from "./terminal.js";

/** How long a sandbox runs after it is resumed, forked or extended here. */
const TIMEOUT_S = 30 * 60;

/** @param {Metric[]} samples */
function charts(samples) {
  if (samples.length === 0) return empty("Nothing was measured.");
  /** @param {"cpuUsedPct" | "memUsed" | "diskUsed"} name */
  const points = (name) => samples.map((sample) => ({ label: clock(sample.timestamp), value: sample[name] }));
  const { memTotal, diskTotal } = samples[samples.length - 1];
  return h("div", "charts",
    areaChart("CPU", points("cpuUsedPct"), (value) => `${number(value)}%`, 100),
    areaChart("Memory", points("memUsed"), bytes, memTotal),
    areaChart("Disk", points("diskUsed"), bytes, diskTotal));
}

/** @param {string} id @param {AbortSignal} signal */
function sandboxLog(id, signal) {
  let cursor = 0;
  return logPane(signal, async () => {
    const { logs } = await get(url`/v2/sandboxes/${id}/logs?cursor=${cursor}`);
    if (logs.length > 0) cursor = Date.parse(logs.at(-1).timestamp) + 1;
    return { entries: logs };
  });
}

/** The page is the sandbox's, so it gets a tab of its own and no way back to this one. @param {string} id @param {Identity} me */
const openPort = (id, me) =>
  dialog("Open a port", input("Port", { name: "port", type: "number", min: 1, max: 65535, value: 8000, required: true }), {
    verb: "Open",
    submit: ({ port }) => open(`${location.protocol}//${Number(port)}-${id}.${me.domain}/`, "_blank", "noopener,noreferrer"),
  });

/** @param {Sandbox} sandbox @param {Identity} me @param {() => Promise<void>} refresh */
function actions({ sandboxID: id, state, endAt }, me, refresh) {
  const path = url`/sandboxes/${id}`;
  /** @param {string} verb @param {object} body */
  const post = (verb, body) => call("POST", `${path}/${verb}`, body).then(refresh);
  const extend = () => post("timeout", { timeout: Math.round((Date.parse(endAt) - Date.now()) / 1000) + TIMEOUT_S });
  const kill = () => confirmed("Kill", "this sandbox", "Its processes and its disk will be gone.", () => call("DELETE", path));

  async function fork() {
    const [{ sandbox, error }] = await call("POST", `${path}/fork`, { timeout: TIMEOUT_S });
    if (error) throw new Error(error.message);
    go("sandboxes", sandbox.sandboxID);
  }

  return state !== "ended" && [
    state === "paused" ? button("Resume", () => post("connect", { timeout: TIMEOUT_S }), { class: "primary" }) : [
      button("Open a port", () => openPort(id, me)),
      button("Add 30 min", extend),
      button("Pause", () => post("pause", {})),
      button("Fork", fork),
    ],
    button("Kill", () => kill().then(refresh), { class: "danger" }),
  ];
}

/** @param {Sandbox} sandbox */
const summary = (sandbox) =>
  facts([
    ["State", badge(sandbox.state)],
    ["Template", sandbox.alias || sandbox.templateID],
    ["Size", `${plural(sandbox.cpuCount, "CPU")}, ${bytes(sandbox.memoryMB * MB)}`],
    ["Isolation", sandbox.isolation],
    ["Started", when(sandbox.startedAt)],
    [sandbox.state === "ended" ? "Ended" : "Ends", sandbox.state === "paused" ? null : when(sandbox.endAt)],
    ["Why", sandbox.endMessage && sentence(sandbox.endMessage)],
  ]);

/** @param {Sandbox} sandbox @param {AbortSignal} signal */
function panes(sandbox, signal) {
  const id = sandbox.sandboxID;
  const asleep = sandbox.state !== "running" && (() => empty(`This sandbox is not running: it is ${sandbox.state}.`));
  const metadata = Object.entries(sandbox.metadata);
  return {
    Metrics: () => [
      live(signal, () => get(url`/sandboxes/${id}/metrics`), charts).element,
      metadata.length > 0 && section("Metadata", facts(metadata)),
    ],
    Terminal: asleep || (() => terminalPane(sandbox, signal)),
    Files: asleep || (() => fileBrowser(guestFiles(sandbox), workingFolder(sandbox))),
    Log: () => sandboxLog(id, signal),
    Receipt: () => receiptPane(id, signal),
  };
}

/** @param {View} view */
export default function sandbox({ root, args: [id], signal, me }) {
  const body = h("div");
  let [state, inState] = ["", new AbortController()];
  /** @type {ReturnType<typeof tabs> | undefined} */
  let shown;

  /** @returns {Promise<Sandbox>} */
  async function load() {
    const record = await get(url`/areia/v1/sandboxes/${id}`);
    // Only E2B's route has the guest's token.
    return record.state === "running" && state !== "running" ? get(url`/sandboxes/${id}`) : record;
  }

  /** @param {Sandbox} record */
  function draw(record) {
    if (record.state !== state) {
      inState.abort();
      [state, inState] = [record.state, new AbortController()];
      shown = tabs(panes(record, inState.signal), shown?.current());
      fill(body, shown.element);
    }
    return [heading(code(record.sandboxID), null, actions(record, me, top.refresh)), summary(record)];
  }

  /** @type {ReturnType<typeof live>} */
  const top = live(signal, load, draw, 2000);
  signal.addEventListener("abort", () => inState.abort());
  add(root, top.element, body);
}
