/** @import { View } from "../types" */
import { call, get, url } from "../lib/api.js";
import { confirmed, dialog } from "../lib/dialog.js";
import { add, h } from "../lib/dom.js";
import { when } from "../lib/format.js";
import { live } from "../lib/live.js";
import { button, code, heading, input, rowButton, table } from "../lib/widgets.js";

/** @typedef {{ id: string, label: string, createdAt: string, madeBy: string | null }} Key */

async function create() {
  let key = "";
  const made = await dialog("New key", [
    input("Label", { name: "label", placeholder: "ci" }),
    h("p", "muted", "It has all of the team's rights but making keys, and is revoked along with the key that you signed in with."),
  ], {
    verb: "Create",
    async submit({ label }) {
      key = (await call("POST", "/areia/v1/keys", { label: label.trim() })).key;
    },
  });
  /** @param {{ target: HTMLInputElement }} event */
  const onfocus = ({ target }) => target.select();
  if (made) await dialog("Copy it now", input("It will not be shown again", { value: key, readonly: true, class: "mono", onfocus }));
}

/** @param {View} view */
export default function keys({ root, signal, me }) {
  /** @param {Key} key */
  function revoke({ id, label }) {
    const loss = id === me.keyID
      ? "You are signed in with it. This session and the keys that it made will end too."
      : "Programs that use it will be refused from now on.";
    return confirmed("Revoke", label || id, loss, () => call("DELETE", url`/areia/v1/keys/${id}`));
  }

  /** @type {ReturnType<typeof live>} */
  const list = live(signal, () => get("/areia/v1/keys"), (/** @type {Key[]} */ all) =>
    table(all, [
      ["Label", ({ id, label }) => [label, " ", id === me.keyID && h("span", "badge", "yours")], "main"],
      ["ID", ({ id }) => code(id)],
      ["Made by", ({ madeBy }) => (madeBy ? code(madeBy) : "The operator"), "extra"],
      ["Created", ({ createdAt }) => when(createdAt), "extra"],
      ["Actions", (key) => [key.id, key.madeBy].includes(me.keyID) && rowButton("Revoke", key.label || key.id, () => revoke(key).then(list.refresh)), "actions"],
    ], null));
  const action = me.makesKeys && button("New key", () => create().then(list.refresh), { class: "primary" });
  add(root, heading("Keys", "For the SDKs and the command line. You can revoke your key, and those that it made.", action), list.element);
}
