/** @import { FileTree, View, Workspace } from "../types" */
import { call, get, send, url } from "../lib/api.js";
import { confirmed, dialog } from "../lib/dialog.js";
import { add, fill, go, h } from "../lib/dom.js";
import { MB, bytes, when } from "../lib/format.js";
import { live } from "../lib/live.js";
import { button, empty, heading, input, row, rowButton, table, tabs, toast } from "../lib/widgets.js";
import { fileBrowser } from "./files.js";

/** @param {Workspace} workspace @param {string} [key] its owner's, which is kept only here @returns {FileTree} */
function contentOf({ volumeID, token }, key) {
  const headers = { Authorization: `Bearer ${token}`, ...(key && { "X-Areia-Workspace-Key": key }) };
  /** @param {string} method @param {string} route @param {File} [body] */
  const visit = (method, route, body) => send(method, url`/volumecontent/${volumeID}/` + route, { headers, body });
  return {
    async list(path) {
      /** @type {{ name: string, type: string, size: number, mtime: string }[]} */
      const entries = await (await visit("GET", url`dir?path=${path}`)).json();
      return entries.map(({ name, type, size, mtime }) => ({ name, size, isFolder: type === "directory", modified: mtime }));
    },
    read: (path) => visit("GET", url`file?path=${path}`),
    write: (path, file) => visit("PUT", url`file?force=true&path=${path}`, file),
    remove: (path) => visit("DELETE", url`path?path=${path}`),
  };
}

/** @param {string} path @param {AbortSignal} signal @param {() => void} onRestored */
function checkpoints(path, signal, onRestored) {
  /** @param {string} name */
  async function restore(name) {
    const loss = "What was written since that checkpoint will be gone.";
    if (!(await confirmed("Restore", name, loss, () => call("POST", path + url`/${name}/restore`)))) return;
    toast(`Restored ${name}`);
    onRestored();
  }
  /** @param {string} name */
  const remove = (name) =>
    confirmed("Delete", name, "The workspace itself stays as it is.", () => call("DELETE", path + url`/${name}`));
  const take = () =>
    dialog("New checkpoint", input("Name, if you like", { name: "name" }), {
      verb: "Create",
      submit: ({ name }) => call("POST", path, { name: name.trim() || undefined }),
    });

  /** @type {ReturnType<typeof live>} */
  const list = live(signal, () => get(path), (/** @type {Workspace[]} */ all) =>
    table(all, [
      ["Checkpoint", ({ name }) => name, "main"],
      ["Taken", ({ createdAt }) => when(createdAt), "extra"],
      ["Actions", ({ name }) => [
        rowButton("Restore", name, () => restore(name)),
        rowButton("Delete", name, () => remove(name).then(list.refresh)),
      ], "actions"],
    ], "A checkpoint is a copy of the workspace that you can go back to."));
  return [row(button("New checkpoint", () => take().then(list.refresh))), list.element];
}

/** @param {View} view */
export default async function workspace({ root, args: [id], signal }) {
  /** @type {Workspace} */
  const record = await get(url`/volumes/${id}`);
  const path = url`/areia/v1/workspaces/${id}`;
  const [files, size] = [h("div"), h("span", "", bytes(record.sizeMB * MB))];
  let tree = record.customerKey ? null : contentOf(record);

  const unlock = () =>
    dialog("Unlock", input("The workspace's key", { name: "key", type: "password", required: true }), {
      verb: "Unlock",
      async submit({ key }) {
        const unlocked = contentOf(record, key.trim());
        await unlocked.list("/");
        tree = unlocked;
      },
    }).then(showFiles);
  function showFiles() {
    fill(files, tree ? fileBrowser(tree, "/") : empty("Only your own key opens this workspace. ", button("Unlock", unlock)));
  }
  async function reload() {
    record.sizeMB = (await get(url`/volumes/${id}`)).sizeMB;
    size.textContent = bytes(record.sizeMB * MB);
    showFiles();
  }
  const grow = () =>
    dialog("Grow", input("Size in MB", { name: "size", type: "number", min: record.sizeMB, value: record.sizeMB * 2 }), {
      verb: "Grow",
      submit: ({ size }) => call("PATCH", path, { sizeMB: Number(size) }).then(reload),
    });
  async function remove() {
    const loss = "Its files and its checkpoints will be gone.";
    if (await confirmed("Delete", record.name, loss, () => call("DELETE", url`/volumes/${id}`))) go("workspaces");
  }

  showFiles();
  add(root,
    heading(record.name, size, button("Grow", grow), button("Delete", remove, { class: "danger" })),
    tabs({ Files: () => files, Checkpoints: () => checkpoints(`${path}/checkpoints`, signal, reload) }).element);
}
