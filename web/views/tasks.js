/** @import { Task, View } from "../types" */
import { add } from "../lib/dom.js";
import { credits, when } from "../lib/format.js";
import { liveList } from "../lib/live.js";
import { badge, heading, link, section, table } from "../lib/widgets.js";
import { composer } from "./composer.js";

/** @param {Task[]} tasks */
const draw = (tasks) =>
  table(tasks, [
    ["Task", (task) => link(task.prompt.slice(0, 200), "tasks", task.taskID), "main"],
    ["Status", (task) => badge(task.status)],
    ["Model", (task) => task.model, "extra"],
    ["Cost", (task) => task.usage && credits(task.usage.cost), "number extra"],
    ["Started", (task) => when(task.createdAt), "extra"],
  ], "No tasks yet.");

/** @param {View} view */
export default async function tasks({ root, signal }) {
  const history = liveList(signal, "/areia/v1/tasks?limit=25", draw);
  add(root, heading("Tasks", "Give it your files and say what you want. A model writes code, and a fresh sandbox runs it."));
  add(root, await composer(), section("History", history.element));
}
