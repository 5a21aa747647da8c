// What a sandbox did, as docs/receipts.md describes it.
import { get, url } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { bytes, duration, number, printable } from "../lib/format.js";
import { live } from "../lib/live.js";
import { save } from "../lib/transfer.js";
import { button, code, empty, facts, row, section, table } from "../lib/widgets.js";

/** @param {{ hosts: Record<string, any>[], hostsTruncated: boolean } | null} network */
const hosts = (network) => [
  table(network?.hosts ?? [], [
    ["Host", ({ host, port }) => code(printable(port ? `${host}:${port}` : host)), "main"],
    ["Connected", ({ connections }) => number(connections), "number"],
    ["Refused", ({ refusals }) => number(refusals), "number"],
    ["Sent", ({ bytesSent }) => bytes(bytesSent), "number extra"],
    ["Received", ({ bytesReceived }) => bytes(bytesReceived), "number extra"],
  ], "It contacted no host."),
  network?.hostsTruncated && h("p", "muted", "There were more hosts than a receipt holds."),
];

/** @param {Record<string, any>} files */
function changes(files) {
  const all = ["created", "changed", "deleted"].flatMap((how) =>
    [...files[how]].sort().map((path) => ({ how, path })));
  return [
    table(all, [["Path", ({ path }) => code(printable(path))], ["Change", ({ how }) => how]], "It changed no file."),
    files.truncated && h("p", "muted", "There were more changes than a receipt holds."),
  ];
}

/** @param {Record<string, any>} receipt */
function draw(receipt) {
  const { usage, network, files, secrets, volumeMounts, endedAt, reportedByGuest } = receipt;
  /** @type {{ name: string, path: string }[]} */
  const mounts = volumeMounts ?? [];
  return [
    facts([
      ["CPU time", usage && duration(usage.cpuMs)],
      ["Peak memory", usage && bytes(usage.memoryPeakBytes)],
      ["Killed for memory", usage?.oomKills || null],
      ["Secrets", secrets.join(", ") || "None"],
      ["Workspaces", mounts.map(({ name, path }) => `${name} at ${path}`).join(", ") || "None"],
    ]),
    reportedByGuest && h("p", "muted", "Files and memory are as the sandbox's guest reported them."),
    section("Network", hosts(network)),
    section("Files", files ? changes(files) : empty(endedAt ? "They were not recorded." : "They are listed when it ends.")),
    row(button("Download as JSON", () => save(`receipt-${receipt.sandboxID}.json`, JSON.stringify(receipt, null, 2)))),
  ];
}

/** @param {string} id @param {AbortSignal} signal */
export const receiptPane = (id, signal) => live(signal, () => get(url`/areia/v1/sandboxes/${id}/receipt`), draw).element;
