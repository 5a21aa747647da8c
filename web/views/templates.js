/** @import { Build, View } from "../types" */
import { call, get, getPages, url } from "../lib/api.js";
import { confirmed } from "../lib/dialog.js";
import { add } from "../lib/dom.js";
import { MB, bytes, duration, plural, when } from "../lib/format.js";
import { live, liveList } from "../lib/live.js";
import { badge, code, heading, link, rowButton, section, table } from "../lib/widgets.js";

/** @typedef {{ templateID: string, aliases: string[], buildStatus: string, isDefault: boolean, cpuCount: number, memoryMB: number }} Template */

/** @returns {Promise<Template[]>} */
const load = async () => [...(await get("/default-templates")), ...(await getPages("/v2/templates")).items];

/** @param {Template} template */
const nameOf = ({ aliases, templateID }) => aliases[0] ?? templateID;

/** @param {Template} template */
const remove = (template) =>
  confirmed("Delete", nameOf(template), "Its builds and tags go with it.", () => call("DELETE", url`/templates/${template.templateID}`));

/** @param {Build[]} builds */
const drawBuilds = (builds) =>
  table(builds, [
    ["Log of", ({ name, templateID, buildID }) => link(name ?? templateID, "templates", templateID, buildID), "main"],
    ["Status", ({ status }) => badge(status)],
    ["Tags", ({ tags }) => tags.join(", "), "extra"],
    ["Took", ({ createdAt, finishedAt }) => finishedAt && duration(Date.parse(finishedAt) - Date.parse(createdAt)), "number extra"],
    ["Started", ({ createdAt }) => when(createdAt)],
  ], ["No builds yet. Start one with ", code("areia template build NAME --from IMAGE"), " or an SDK."]);

/** @param {View} view */
export default function templates({ root, signal }) {
  /** @type {ReturnType<typeof live>} */
  const list = live(signal, load, (all) =>
    table(all, [
      ["Template", nameOf, "main"],
      ["Status", ({ isDefault, buildStatus }) => badge(isDefault ? "built in" : buildStatus)],
      ["Size", ({ cpuCount, memoryMB }) => `${plural(cpuCount, "CPU")}, ${bytes(memoryMB * MB)}`, "extra"],
      ["Actions", (each) => !each.isDefault && rowButton("Delete", nameOf(each), () => remove(each).then(list.refresh)), "actions"],
    ], "No templates."));
  add(root,
    heading("Templates", "What a sandbox starts from."),
    list.element,
    section("Builds", liveList(signal, "/areia/v1/builds?limit=25", drawBuilds).element));
}
