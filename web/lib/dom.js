// Pages are built from nodes, never from markup, so text stays text whoever wrote it.
/** @import { Child } from "../types" */

/**
 * Makes an element. An attribute that is a function listens for the event after its "on".
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Record<string, unknown> | string} attributes or the classes alone
 * @param {Child[]} children
 * @returns {HTMLElementTagNameMap[Tag]}
 */
export function h(tag, attributes = {}, ...children) {
  const element = document.createElement(tag);
  const all = typeof attributes === "string" ? { class: attributes || null } : attributes;
  for (const [name, value] of Object.entries(all)) {
    if (typeof value === "function") element.addEventListener(name.slice(2), (event) => value(event));
    else if (value != null && value !== false) element.setAttribute(name, value === true ? "" : `${value}`);
  }
  add(element, children);
  return element;
}

/** @param {Element} parent @param {Child[]} children */
export function add(parent, ...children) {
  for (const child of children) {
    if (Array.isArray(child)) child.forEach((each) => add(parent, each));
    else if (child != null && child !== false) parent.append(child instanceof Node ? child : `${child}`);
  }
}

/** @param {Element} control */
const nameOf = (control) => control.getAttribute("href") ?? control.ariaLabel ?? control.textContent;

/**
 * Replaces the children. The keyboard's focus moves to the like control among the new ones.
 * @param {HTMLElement} parent
 * @param {Child[]} children
 */
export function fill(parent, ...children) {
  const focused = parent.contains(document.activeElement) ? document.activeElement : null;
  parent.replaceChildren();
  add(parent, children);
  if (!focused || focused === parent) return;

  const controls = /** @type {HTMLElement[]} */ ([...parent.querySelectorAll("a, button")]);
  const heir = controls.find((control) => nameOf(control) === nameOf(focused));
  if (!heir) parent.tabIndex = -1;
  (heir ?? parent).focus({ preventScroll: true });
}

/** The address of a view. @param {string[]} segments */
export const address = (...segments) => `#/${segments.map(encodeURIComponent).join("/")}`;

/** @param {string[]} segments */
export function go(...segments) {
  location.hash = address(...segments);
}

/** @param {HTMLFormElement} form */
export const valuesOf = (form) => Object.fromEntries([...new FormData(form)].map(([name, value]) => [name, `${value}`]));
