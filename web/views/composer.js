// The form that starts a task, or follows one up.
/** @import { Model, Task, Workspace } from "../types" */
import { get, request } from "../lib/api.js";
import { add, fill, go, h, valuesOf } from "../lib/dom.js";
import { bytes, printable } from "../lib/format.js";
import { tar } from "../lib/tar.js";
import { filePicker } from "../lib/transfer.js";
import { busy, button, code, field, input, problem, row, select } from "../lib/widgets.js";

/** The server keeps no inputs, so a follow-up sends them again. @type {Map<string, File[]>} */
const inputsOf = new Map();

/** @param {Record<string, string>} values @param {File[]} files @param {Task} [earlier] */
async function start({ prompt, model, budget, network, workspace }, files, earlier) {
  const order = {
    prompt,
    model: model || undefined,
    budget: budget ? Number(budget) : undefined,
    workspace: workspace || undefined,
    sandbox: network ? { metadata: { "areia.network": network } } : undefined,
    continue: earlier?.taskID,
  };
  const response = await request("POST", "/areia/v1/tasks", files.length === 0 ? { json: order } : {
    body: new Blob([JSON.stringify(order), "\n", tar(files)]),
    headers: { "Content-Type": "application/vnd.areia.job+tar" },
  });
  const { taskID } = await response.json();
  inputsOf.set(taskID, files);
  return taskID;
}

/** @param {Task} [earlier] */
export async function composer(earlier) {
  /** @type {[{ models: Model[] }, Workspace[]]} */
  const [{ models }, workspaces] = await Promise.all([get("/areia/v1/models"), get("/volumes")]);
  const priced = models.filter((model) => model.inputPrice !== null && model.outputPrice !== null);
  if (priced.length === 0)
    return h("p", "empty", "Tasks need a model. The operator adds one with ", code("areia provider add"), " and ", code("areia model add"), ".");

  const files = new Map((inputsOf.get(earlier?.taskID ?? "") ?? []).map((file) => [file.name, file]));
  const [chips, failure, form] = [h("div", "row"), h("div"), h("form", "card composer")];
  const run = h("button", { class: "primary", title: "Ctrl+Enter" }, "Run");
  const hint = earlier && !inputsOf.has(earlier.taskID) ? "Inputs are not kept: add again those that it needs." : "Drop files here.";

  function drawFiles() {
    fill(chips, files.size === 0 && h("span", "muted", hint), [...files.values()].map(({ name, size }) =>
      h("span", "chip", printable(name), h("span", "muted", bytes(size)),
        button("×", () => files.delete(name) && drawFiles(), { class: "quiet", "aria-label": `Remove ${name}` }))));
  }

  /** @param {File[]} chosen */
  function addFiles(chosen) {
    for (const file of chosen) files.set(file.name, file);
    drawFiles();
  }

  /** @param {KeyboardEvent} event */
  const onkeydown = ({ key, ctrlKey, metaKey }) => key === "Enter" && (ctrlKey || metaKey) && form.requestSubmit();
  const label = earlier ? "Follow up" : "What do you want done?";
  const usable = workspaces.filter(({ customerKey }) => !customerKey).map(({ name }) => [name]);
  const modelChoices = [...(earlier ? [["", "Same model"]] : []), ["auto"], ...priced.map(({ name }) => [name])];

  add(form,
    h("textarea", { name: "prompt", required: true, rows: earlier ? 2 : 3, placeholder: label, "aria-label": label, onkeydown }),
    chips,
    h("div", "toolbar",
      row(filePicker(form, "Add files", addFiles), select(modelChoices, { name: "model", "aria-label": "Model" })),
      run),
    h("details", "", h("summary", "", "Options"), row(
      input("Budget in credits", { name: "budget", type: "number", min: 0, step: "any", placeholder: "No limit" }),
      field("Network", select([["", "Default"], ["none"], ["packages"], ["open"]], { name: "network" })),
      field("Workspace", select([["", earlier ? "The same" : "Default"], ...usable], { name: "workspace" })))),
    failure);
  drawFiles();

  form.addEventListener("submit", (event) => {
    event.preventDefault();
    const submit = async () => {
      const taskID = await start(valuesOf(form), [...files.values()], earlier);
      if (form.isConnected) go("tasks", taskID);
    };
    busy(run, submit, (error) => fill(failure, problem(error)));
  });
  return form;
}
