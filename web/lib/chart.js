// Bar and area charts. The labels are HTML, so they keep their size on any screen.
import { h } from "./dom.js";

/** @typedef {{ label: string, value: number }} Point */

/** @param {string} tag @param {Record<string, string>} attributes */
function svg(tag, attributes) {
  const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  return element;
}

/** @param {string} title @param {Point[]} points @param {string} top @param {Element} plot */
const frame = (title, points, top, plot) =>
  h("figure", "card chart",
    h("figcaption", "", title),
    h("div", "axis", top),
    plot,
    h("div", "axis", h("span", "", points[0]?.label), h("span", "", points.at(-1)?.label)));

/** @param {string} title @param {Point[]} points @param {(value: number) => string} format */
export function barChart(title, points, format) {
  const top = Math.max(...points.map(({ value }) => value), 0);
  const bars = points.map(({ label, value }) => {
    const bar = h("div", value ? "bar" : "");
    bar.style.height = `${(100 * value) / (top || 1)}%`;
    return h("div", { title: `${label}: ${format(value)}` }, bar);
  });
  const plot = h("div", { class: "plot bars", role: "img", "aria-label": `${title}, at most ${format(top)}` }, bars);
  return frame(title, points, format(top), plot);
}

/** @param {string} name @param {Point[]} points @param {(value: number) => string} format @param {number} top */
export function areaChart(name, points, format, top) {
  const title = `${name}: ${format(points.at(-1)?.value ?? 0)}`;
  const heights = points.map(({ value }) => 100 - (100 * Math.min(value, top)) / (top || 1));
  if (heights.length === 1) heights.push(heights[0]);
  const line = heights.map((y, x) => `${(100 * x) / (heights.length - 1)},${y}`).join(" ");
  const plot = svg("svg", { class: "plot", viewBox: "0 0 100 100", preserveAspectRatio: "none", "aria-hidden": "true" });
  plot.append(svg("polygon", { points: `0,100 ${line} 100,100` }), svg("polyline", { points: line }));
  return frame(title, points, format(top), plot);
}
