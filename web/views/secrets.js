/** @import { View } from "../types" */
import { call, url } from "../lib/api.js";
import { confirmed, dialog } from "../lib/dialog.js";
import { add, h } from "../lib/dom.js";
import { when } from "../lib/format.js";
import { liveList } from "../lib/live.js";
import { button, code, field, heading, input, rowButton, table } from "../lib/widgets.js";

/** @typedef {{ secretID: string, name: string, currentVersion: number, updatedAt: string }} Secret */

/** A password field would drop a key file's line ends, and a spelling checker may send text away. */
const valueField = () =>
  field("Value", h("textarea", { name: "value", class: "masked", required: true, rows: 3, spellcheck: "false", autocomplete: "off", autocapitalize: "off" }));

/** A pasted token often ends in a line break, which no header can carry. @param {string} value */
const cleaned = (value) => (value.trim().includes("\n") ? value : value.replace(/\n+$/, ""));

const create = () =>
  dialog("New secret", [input("Name", { name: "name", required: true }), valueField()], {
    verb: "Save",
    submit: ({ name, value }) => call("POST", "/secrets", { name: name.trim(), value: cleaned(value) }),
  });

/** @param {Secret} secret */
const replace = ({ secretID, name }) =>
  dialog(`Replace ${name}`, valueField(), {
    verb: "Save",
    submit: ({ value }) => call("POST", url`/secrets/${secretID}`, { value: cleaned(value) }),
  });

/** @param {Secret} secret */
const remove = ({ secretID, name }) =>
  confirmed("Delete", name, "Its value cannot be recovered.", () => call("DELETE", url`/secrets/${secretID}`));

/** @param {View} view */
export default function secrets({ root, signal }) {
  /** @type {ReturnType<typeof liveList>} */
  const list = liveList(signal, "/secrets", (/** @type {Secret[]} */ all) =>
    table(all, [
      ["Secret", ({ name }) => code(name), "main"],
      ["Version", ({ currentVersion }) => currentVersion, "number extra"],
      ["Changed", ({ updatedAt }) => when(updatedAt), "extra"],
      ["Actions", (secret) => [
        rowButton("Replace", secret.name, () => replace(secret).then(list.refresh)),
        rowButton("Delete", secret.name, () => remove(secret).then(list.refresh)),
      ], "actions"],
    ], "No secrets yet."));
  const action = button("New secret", () => create().then(list.refresh), { class: "primary" });
  add(root, heading("Secrets", "Values for your sandboxes. Once saved, a value is never shown again.", action), list.element);
}
