/** @import { Model, View } from "../types" */
import { get } from "../lib/api.js";
import { add } from "../lib/dom.js";
import { credits } from "../lib/format.js";
import { code, heading, section, table } from "../lib/widgets.js";

/** @param {number | null} value */
const price = (value) => (value === null ? "Not set" : credits(value));

/** @param {View} view */
export default async function models({ root }) {
  /** @type {{ models: Model[], rules: { kind: string, first: string | null, models: string[] }[] }} */
  const { models, rules } = await get("/areia/v1/models");
  add(root,
    heading("Models", "What the operator offers. Prices are in credits for a million tokens."),
    table(models, [
      ["Model", ({ name }) => name, "main"],
      ["Provider", ({ provider }) => provider, "extra"],
      ["Takes", ({ tools, images }) => ["Text", tools && ", tools", images && ", images"], "extra"],
      ["Input", ({ inputPrice }) => price(inputPrice), "number"],
      ["Cached", ({ cachedPrice, inputPrice }) => price(cachedPrice ?? inputPrice), "number extra"],
      ["Output", ({ outputPrice }) => price(outputPrice), "number"],
    ], ["No models yet. The operator adds them with ", code("areia provider add"), " and ", code("areia model add"), "."]),
    models.length > 0 && section("How auto chooses", table(rules, [
      ["Kind of work", ({ kind }) => kind],
      ["Starts with", ({ first }) => first],
      ["Steps up to", ({ first, models }) => models.slice(models.indexOf(first ?? "") + 1).join(", "), "main"],
    ], null)));
}
