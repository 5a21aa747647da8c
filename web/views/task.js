/** @import { Task, TaskFile, View } from "../types" */
import { Refusal, call, events, get, request, url } from "../lib/api.js";
import { confirmed } from "../lib/dialog.js";
import { add, fill, go, h } from "../lib/dom.js";
import { bytes, credits, duration, number, printable, when } from "../lib/format.js";
import { sleep } from "../lib/live.js";
import { IMAGE_MAX, imageType, preview, save, showFile } from "../lib/transfer.js";
import { badge, button, facts, heading, link, problem, report, rowButton, section, table } from "../lib/widgets.js";
import { composer } from "./composer.js";
import { Transcript } from "./transcript.js";

const RETRY_MS = 1000;
const PREVIEWS_MAX = 6;
const FILES_AT_ONCE = 500;
const TITLE_MAX = 140;

/**
 * Every event once, also across lost connections. Their ids count from 1.
 * @param {string} path @param {AbortSignal} signal @param {HTMLElement} status
 */
async function* follow(path, signal, status) {
  for (let seen = 0; !signal.aborted; await sleep(RETRY_MS)) {
    try {
      const response = await request("GET", `${path}/events?after=${seen}`, { signal });
      status.textContent = "Working…";
      for await (const event of events(response)) {
        seen++;
        yield event;
        if (event.type === "end") return;
      }
    } catch (error) {
      if (error instanceof Refusal && error.status < 500) throw error;
    }
    status.textContent = "The connection was lost. Trying again…";
  }
}

/** @param {Task} task */
const summary = ({ status, model, usage, createdAt, sandboxID, continues }) =>
  facts([
    ["Status", badge(status)],
    ["Model", model],
    ["Cost", usage && `${credits(usage.cost)} credits`],
    ["Tokens", usage && `${number(usage.inputTokens)} in, ${number(usage.outputTokens)} out`],
    ["Sandbox time", usage?.sandboxMs ? duration(usage.sandboxMs) : null],
    ["Started", when(createdAt)],
    ["Sandbox", link("Log and receipt", "sandboxes", sandboxID)],
    ["Follows", continues && link("An earlier task", "tasks", continues)],
  ]);

/** @param {string} path @param {TaskFile[]} files @param {boolean} withImages */
function results(path, files, withImages) {
  /** @param {TaskFile} file */
  const read = (file) => request("GET", `${path}/files/${file.number}`);
  const [gallery, list] = [h("div", "stack"), h("div", "stack")];

  /** @param {number} count @returns {void} */
  const draw = (count) => fill(list,
    table(files.slice(0, count), [
      ["File", (file) => button(printable(file.path), async () => showFile(file.path, await read(file)), { class: "name" }), "main"],
      ["Size", (file) => bytes(file.size), "number"],
      ["Actions", (file) => rowButton("Download", printable(file.path), async () => save(file.path, await (await read(file)).blob())), "actions"],
    ], null),
    files.length > count && button("Show more", () => draw(count + FILES_AT_ONCE)));

  draw(FILES_AT_ONCE);
  const images = files.filter((file) => withImages && imageType(file.path) && file.size <= IMAGE_MAX);
  Promise.all(images.slice(0, PREVIEWS_MAX).map(async (file) => preview(file.path, await read(file))))
    .then((shown) => fill(gallery, shown), (error) => fill(gallery, problem(error)));
  return section("Results", gallery, list);
}

/** @param {View} view */
export default async function task({ root, args: [id], signal }) {
  const path = url`/areia/v1/tasks/${id}`;
  const [top, status] = [h("div", "stack"), h("p", { class: "muted working", role: "status" })];
  const transcript = new Transcript();
  /** @type {TaskFile[]} */
  const files = [];

  async function remove() {
    const loss = "Its conversation and its copies of the results will be gone. The workspace keeps its files.";
    if (await confirmed("Delete", "this task", loss, () => call("DELETE", path))) go("tasks");
  }

  async function refresh() {
    /** @type {Task & { code: string }} */
    const task = await get(path);
    const actions = task.status === "running"
      ? button("Stop", () => call("POST", `${path}/cancel`))
      : [task.code ? button("Download code", () => save("task.py", task.code)) : null, button("Delete", remove)];
    const isLong = task.prompt.length > TITLE_MAX;
    fill(top,
      heading(isLong ? `${task.prompt.slice(0, TITLE_MAX)}…` : task.prompt, null, actions),
      isLong && h("details", "", h("summary", "", "The whole prompt"), h("p", "reply", task.prompt)),
      summary(task));
    return task;
  }

  const wasRunning = (await refresh()).status === "running";
  add(root, top, transcript.element, status);
  for await (const event of follow(path, signal, status)) {
    transcript.show(event);
    if (event.type === "file") files.push(event);
    if (event.type === "result" && wasRunning) await refresh().catch(report);
    if (event.type === "end" && event.error) add(root, problem(event.error));
  }
  if (signal.aborted) return;

  transcript.end();
  status.remove();
  add(root, files.length > 0 && results(path, files, !transcript.element.querySelector("img")));
  add(root, await composer(await refresh()));
}
