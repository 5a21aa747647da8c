/** @import { View, Workspace } from "../types" */
import { call, get } from "../lib/api.js";
import { dialog } from "../lib/dialog.js";
import { add } from "../lib/dom.js";
import { MB, bytes, when } from "../lib/format.js";
import { live } from "../lib/live.js";
import { button, heading, input, link, table } from "../lib/widgets.js";

/** @param {Workspace[]} workspaces */
const draw = (workspaces) =>
  table(workspaces, [
    ["Workspace", ({ name, volumeID }) => link(name, "workspaces", volumeID), "main"],
    ["Size", ({ sizeMB }) => bytes(sizeMB * MB), "number"],
    ["Key", ({ customerKey }) => (customerKey ? "Your own" : "The team's"), "extra"],
    ["Created", ({ createdAt }) => when(createdAt), "extra"],
  ], "No workspaces yet. The first task or job makes one.");

const create = () =>
  dialog("New workspace", [
    input("Name", { name: "name", required: true }),
    input("Size in MB", { name: "size", type: "number", min: 16, value: 1024, required: true }),
  ], { verb: "Create", submit: ({ name, size }) => call("POST", "/volumes", { name: name.trim(), sizeMB: Number(size) }) });

/** @param {View} view */
export default function workspaces({ root, signal }) {
  const list = live(signal, () => get("/volumes"), draw);
  const action = button("New workspace", () => create().then(list.refresh), { class: "primary" });
  add(root, heading("Workspaces", "Encrypted folders that outlast sandboxes.", action), list.element);
}
