// Modal questions. The browser holds the focus inside one, and Escape closes it.
/** @import { Child } from "../types" */
import { fill, h, valuesOf } from "./dom.js";
import { busy, button, problem, row } from "./widgets.js";

/**
 * With `submit`, it stays open until that succeeds, so a refusal loses nothing that was typed.
 * @param {string} title
 * @param {Child} body
 * @param {{ verb?: string, tone?: string, wide?: boolean, submit?: (values: Record<string, string>) => unknown }} options
 * @returns {Promise<boolean>} whether it was submitted
 */
export function dialog(title, body, { verb, tone = "primary", wide, submit } = {}) {
  const failure = h("div");
  const close = button(submit ? "Cancel" : "Close", () => element.close());
  const confirm = h("button", tone, verb);
  const form = h("form", "stack", h("h2", "", title), body, failure, row(close, submit && confirm));
  const element = h("dialog", { "aria-label": title, class: wide && "wide" }, form);

  form.addEventListener("submit", (event) => {
    event.preventDefault();
    const finish = async () => {
      await submit?.(valuesOf(form));
      element.close("submitted");
    };
    busy(confirm, finish, (error) => fill(failure, problem(error)));
  });
  document.body.append(element);
  element.showModal();
  return new Promise((resolve) =>
    element.addEventListener("close", () => {
      element.remove();
      resolve(element.returnValue === "submitted");
    }));
}

/**
 * Asks before something that cannot be undone.
 * @param {string} verb @param {string} subject @param {string} consequence @param {() => unknown} submit
 */
export const confirmed = (verb, subject, consequence, submit) =>
  dialog(`${verb} ${subject}?`, h("p", "", consequence), { verb, tone: "danger", submit });
