// The parts that views are made of.
/** @import { Child } from "../types" */
import { address, h } from "./dom.js";
import { sentence } from "./format.js";

const TOAST_MS = 5000;
export const toasts = h("div", { class: "toasts", "aria-live": "polite" });

/** @param {string} text */
export function toast(text) {
  const item = toasts.appendChild(h("p", "toast", text));
  setTimeout(() => item.remove(), TOAST_MS);
}

/** @param {unknown} error */
export const problem = (error) => h("p", { class: "problem", role: "alert" }, sentence(error));

/** Shows a failure until it is dismissed, or the view is left. @param {unknown} error */
export function report(error) {
  if (error instanceof DOMException && error.name === "AbortError") return;
  const dismiss = button("Dismiss", () => item.remove(), { class: "quiet" });
  const item = h("div", { class: "toast bad", role: "alert" }, h("span", "", sentence(error)), dismiss);
  toasts.append(item);
}

/**
 * Runs an action, once at a time. `disabled` would drop the keyboard's focus.
 * @param {HTMLElement} control @param {() => unknown} action
 */
export async function busy(control, action, onFailure = report) {
  if (control.ariaBusy) return;
  control.ariaBusy = "true";
  try {
    await action();
  } catch (error) {
    onFailure(error);
  } finally {
    control.ariaBusy = null;
  }
}

/** @param {Child} label @param {() => unknown} action @param {Record<string, unknown>} attributes */
export function button(label, action, attributes = {}) {
  const element = h("button", { type: "button", ...attributes }, label);
  element.addEventListener("click", () => busy(element, action));
  return element;
}

/** A button in a table's row. @param {string} verb @param {string} subject @param {() => unknown} action */
export const rowButton = (verb, subject, action) =>
  button(verb, action, { class: "quiet", "aria-label": `${verb} ${subject}` });

/** @param {Child} label @param {string[]} segments */
export const link = (label, ...segments) => h("a", { href: address(...segments) }, label);

/** @param {Child} text */
export const code = (text) => h("code", "", text);

/** @param {Child[]} text */
export const empty = (...text) => h("p", "empty", text);

/** @param {Child[]} children */
export const row = (...children) => h("div", "row", children);

/** @param {Child} title @param {Child} lead @param {Child[]} actions */
export const heading = (title, lead, ...actions) =>
  h("header", "heading", h("div", "", h("h1", "", title), h("p", "muted", lead)), row(actions));

/** @param {string} title @param {Child[]} children */
export const section = (title, ...children) => h("section", "", h("h2", "", title), children);

/** @param {string} label @param {HTMLElement} control */
export const field = (label, control) => h("label", "field", h("span", "", label), control);

/** @param {string} label @param {Record<string, unknown>} attributes */
export const input = (label, attributes) =>
  field(label, h("input", { autocomplete: "off", autocapitalize: "off", spellcheck: "false", ...attributes }));

/** @param {string[][]} options each a value, and a label if that differs */
export const select = (options, attributes = {}) =>
  h("select", attributes, options.map(([value, label]) => h("option", { value }, label ?? value)));

/** @type {Record<string, string>} */
const TONES = {
  running: "active", building: "active", done: "good", ready: "good", failed: "bad", error: "bad",
  paused: "warn", step_limit: "warn", cost_limit: "warn", time_limit: "warn", interrupted: "warn",
};

/** @param {string} status */
export const badge = (status) => h("span", `badge ${TONES[status] ?? ""}`, status.replace("_", " "));

/** Those without a value are left out. @param {[string, Child][]} pairs */
export const facts = (pairs) =>
  h("dl", "facts", pairs.map(([name, value]) => value != null && h("div", "", h("dt", "", name), h("dd", "", value))));

/**
 * A column is a title, a cell and classes: "number" aligns it, and a phone leaves out "extra".
 * @template Item
 * @param {Item[]} items
 * @param {[string, (item: Item) => Child, string?][]} columns
 * @param {Child} otherwise what is said if there are no items
 */
export function table(items, columns, otherwise) {
  if (items.length === 0) return empty(otherwise);
  const titles = columns.map(([title, , kind]) =>
    h("th", { scope: "col", class: kind }, kind === "actions" ? h("span", "unseen", title) : title));
  const rows = items.map((item) => h("tr", "", columns.map(([, cell, kind]) => h("td", kind ?? "", cell(item)))));
  return h("div", "card table", h("table", "", h("thead", "", h("tr", "", titles)), h("tbody", "", rows)));
}

/**
 * A pane is made when it is first shown, and then kept.
 * @param {Record<string, () => Child>} panes
 */
export function tabs(panes, first = 0) {
  const names = Object.keys(panes);
  const panels = names.map((name) => h("div", { role: "tabpanel", "aria-label": name }));
  const buttons = names.map((name, index) => button(name, () => show(index), { role: "tab" }));
  let current = first;

  /** @param {number} index */
  function show(index) {
    current = index;
    buttons.forEach((tab, each) => {
      tab.ariaSelected = `${each === index}`;
      tab.tabIndex = each === index ? 0 : -1;
      panels[each].hidden = each !== index;
    });
    if (!panels[index].hasChildNodes()) panels[index].append(h("div", "stack", panes[names[index]]()));
  }

  /** The arrows move the focus alone, as showing a pane may start a shell. @param {KeyboardEvent} event */
  function onkeydown({ key, target }) {
    const from = buttons.findIndex((tab) => tab === target);
    const to = { ArrowLeft: from - 1, ArrowRight: from + 1, Home: 0, End: -1 }[key];
    if (to !== undefined) buttons.at(to % buttons.length)?.focus();
  }

  show(first);
  const element = h("div", "stack", h("div", { role: "tablist", onkeydown }, buttons), panels);
  return { element, current: () => current };
}
