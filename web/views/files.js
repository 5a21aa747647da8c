// The files of a sandbox or of a workspace.
/** @import { Entry, FileTree } from "../types" */
import { confirmed } from "../lib/dialog.js";
import { fill, h } from "../lib/dom.js";
import { bytes, number, plural, printable, when } from "../lib/format.js";
import { filePicker, save, showFile } from "../lib/transfer.js";
import { button, problem, row, rowButton, table, toast } from "../lib/widgets.js";

const ROWS_MAX = 1000;

/** @param {FileTree} tree @param {string | Promise<string>} start */
export function fileBrowser(tree, start) {
  const [trail, listing] = [h("nav", { class: "trail", "aria-label": "Folder" }), h("div", "stack")];
  const filter = h("input", { type: "search", placeholder: "Filter", "aria-label": "Filter by name", oninput: draw });
  const progress = h("span", { class: "muted", role: "status" });
  const element = h("div", "stack");
  /** @type {string[]} */
  let folder = [];
  /** @type {Entry[]} */
  let entries = [];

  /** @param {string[]} names */
  const pathOf = (...names) => `/${[...folder, ...names].join("/")}`;

  /** @param {string[]} names */
  async function open(names = folder) {
    entries = await tree.list(`/${names.join("/")}`);
    entries.sort((a, b) => Number(b.isFolder) - Number(a.isFolder));
    if (names !== folder) filter.value = "";
    folder = names;
    fill(trail, ["/", ...folder].map((name, depth) =>
      button(printable(name), () => open(folder.slice(0, depth)), { class: "quiet" })));
    draw();
  }

  /** @param {Entry} entry */
  function nameCell({ name, isFolder }) {
    const enter = async () => (isFolder ? open([...folder, name]) : showFile(name, await tree.read(pathOf(name))));
    return button(printable(name) + (isFolder ? "/" : ""), enter, { class: isFolder ? "name folder" : "name" });
  }

  /** @param {Entry} entry */
  function actionsCell({ name, isFolder }) {
    const [path, shown] = [pathOf(name), printable(name)];
    const loss = isFolder ? "The folder and all that is in it will be gone." : "The file will be gone.";
    return [
      !isFolder && rowButton("Download", shown, async () => save(name, await (await tree.read(path)).blob())),
      rowButton("Delete", shown, async () => (await confirmed("Delete", shown, loss, () => tree.remove(path))) && open()),
    ];
  }

  function draw() {
    const matches = entries.filter(({ name }) => name.toLowerCase().includes(filter.value.toLowerCase()));
    fill(listing,
      table(matches.slice(0, ROWS_MAX), [
        ["Name", nameCell, "main"],
        ["Size", ({ isFolder, size }) => !isFolder && bytes(size), "number"],
        ["Modified", ({ modified }) => when(modified), "extra"],
        ["Actions", actionsCell, "actions"],
      ], entries.length ? "No name matches." : "This folder is empty. Drop files here to upload them."),
      matches.length > ROWS_MAX && h("p", "muted", `These are ${number(ROWS_MAX)} of ${number(matches.length)}. Filter to find the others.`));
  }

  /** @param {File[]} files */
  async function upload(files) {
    const paths = files.map(({ name }) => pathOf(name));
    const names = new Set((await tree.list(pathOf())).map(({ name }) => name));
    const taken = files.map(({ name }) => name).filter((name) => names.has(name));
    if (taken.length && !(await confirmed("Replace", plural(taken.length, "file"), taken.join(", "), () => {}))) return;
    try {
      for (const [index, file] of files.entries()) {
        progress.textContent = `Uploading ${file.name} (${index + 1} of ${files.length})…`;
        await tree.write(paths[index], file);
      }
      toast(`Uploaded ${plural(files.length, "file")}`);
    } finally {
      progress.textContent = "";
      await open();
    }
  }

  const tools = row(progress, filter, button("Refresh", () => open()), filePicker(element, "Upload", upload));
  fill(element, h("div", "toolbar", trail, tools), listing);
  Promise.resolve(start)
    .then((path) => open(path.split("/").filter(Boolean)))
    .catch((error) => fill(listing, problem(error)));
  return element;
}
