/** @import { Child, Usage, View } from "../types" */
import { get, request, url } from "../lib/api.js";
import { barChart } from "../lib/chart.js";
import { add, h } from "../lib/dom.js";
import { credits as amount, duration, number } from "../lib/format.js";
import { live } from "../lib/live.js";
import { save } from "../lib/transfer.js";
import { button, code, facts, heading, link, section, select, table } from "../lib/widgets.js";

/** @typedef {Usage & Record<"day" | "model" | "key" | "task", string | null>} Row */
const DAY_MS = 86400e3;
const ROWS_MAX = 500;

/** @type {Record<string, (row: Row) => Child>} */
const GROUPS = {
  model: ({ model }) => model ?? "Sandbox time",
  key: ({ key }) => (key ? code(key) : "No key"),
  task: ({ task }) => (task ? link(code(task), "tasks", task) : "Outside tasks"),
  day: ({ day }) => day,
};

/** @param {Record<string, any>} account */
function drawAccount({ metered, balance, reserved, available, prices, caps }) {
  const figures = facts([
    ["Balance", metered ? amount(balance) : "Unmetered"],
    ["Reserved", metered ? amount(reserved) : null],
    ["Available", metered ? amount(available) : null],
    ["CPU hour", amount(prices.cpuHour)],
    ["GiB hour", amount(prices.gibHour)],
  ]);
  figures.classList.add("card", "figures");
  return [figures, caps.length > 0 && table(/** @type {Record<string, any>[]} */ (caps), [
    ["Cap on", ({ scope, key }) => [scope, " ", key && code(key)], "main"],
    ["Period", ({ per }) => per],
    ["Spent", ({ spent }) => spent != null && amount(spent), "number"],
    ["Cap", ({ cap }) => amount(cap), "number"],
  ], null)];
}

/** @param {number} count of days, up to today in UTC @param {string} by */
async function loadUsage(count, by) {
  const days = Array.from({ length: count }, (_, index) =>
    new Date(Date.now() - (count - 1 - index) * DAY_MS).toISOString().slice(0, 10));
  const [daily, grouped] = await Promise.all(["day", by].map((group) =>
    get(url`/areia/v1/credits/usage?by=${group}&from=${days[0]}&to=${days[count - 1]}`)));
  const costs = new Map(daily.rows.map((/** @type {Row} */ row) => [row.day, row.cost]));
  return {
    by,
    total: daily.total.cost,
    points: days.map((label) => ({ label, value: costs.get(label) ?? 0 })),
    rows: /** @type {Row[]} */ (grouped.rows).sort((a, b) => (by === "day" ? 0 : b.cost - a.cost)),
  };
}

/** @param {Awaited<ReturnType<typeof loadUsage>>} usage */
const drawUsage = ({ by, total, points, rows }) => [
  barChart(`${amount(total)} credits in ${points.length} days`, points, amount),
  table(rows.slice(0, ROWS_MAX), [
    [by[0].toUpperCase() + by.slice(1), GROUPS[by], "main"],
    ["Tokens in", ({ inputTokens }) => number(inputTokens), "number extra"],
    ["Tokens out", ({ outputTokens }) => number(outputTokens), "number extra"],
    ["Sandbox time", ({ sandboxMs }) => duration(sandboxMs), "number extra"],
    ["Cost", ({ cost }) => amount(cost), "number"],
  ], "Nothing was spent in these days."),
  rows.length > ROWS_MAX && h("p", "muted", `These are the ${ROWS_MAX} largest. The export has everything.`),
];

const exportAll = async () => save("credits.csv", await (await request("GET", "/areia/v1/credits/export")).blob());

/** @param {View} view */
export default function credits({ root, signal }) {
  const onchange = () => usage.refresh();
  const period = select(["30", "7", "90"].map((days) => [days, `Last ${days} days`]), { "aria-label": "Period", onchange });
  const group = select(Object.keys(GROUPS).map((by) => [by, `By ${by}`]), { "aria-label": "Grouping", onchange });
  /** @type {ReturnType<typeof live>} */
  const usage = live(signal, () => loadUsage(Number(period.value), group.value), drawUsage, 15000);
  add(root,
    heading("Credits", "One balance pays for model tokens and sandbox time.", button("Export CSV", exportAll)),
    live(signal, () => get("/areia/v1/credits"), drawAccount).element,
    section("Usage", h("div", "row", period, group), usage.element));
}
