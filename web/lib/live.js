// Parts of a page that keep themselves up to date.
/** @import { Child } from "../types" */
import { getPages } from "./api.js";
import { fill, h } from "./dom.js";
import { button, problem } from "./widgets.js";

/** @param {number} ms @returns {Promise<void>} */
export const sleep = (ms) => new Promise((resolve) => setTimeout(resolve, ms));

/**
 * Calls `step` now and then every `ms`, while `element` can be seen, until it returns true.
 * @param {HTMLElement} element @param {AbortSignal} signal @param {number} ms @param {() => Promise<unknown>} step
 */
export async function poll(element, signal, ms, step) {
  for (let first = true; !signal.aborted; first = false) {
    if ((first || (!document.hidden && element.offsetParent)) && (await step()) === true) return;
    await sleep(ms);
  }
}

/**
 * Shows what `load` gives, and draws it again when that changes.
 * @template Data
 * @param {AbortSignal} signal
 * @param {() => Promise<Data>} load
 * @param {(data: Data) => Child} draw
 */
export function live(signal, load, draw, everyMs = 5000) {
  const failure = h("div");
  const content = h("div", "stack");
  const element = h("div", "stack", failure, content);
  let [shown, latest] = ["", 0];

  async function refresh() {
    const turn = ++latest;
    try {
      const data = await load();
      if (turn !== latest || signal.aborted) return;
      const text = JSON.stringify(data);
      if (text !== shown) fill(content, draw(data));
      shown = text;
      fill(failure);
    } catch (error) {
      const message = problem(error);
      if (message.textContent !== failure.textContent) fill(failure, message);
    }
  }

  poll(element, signal, everyMs, refresh);
  return { element, refresh };
}

/**
 * As live(), for a list that comes in pages.
 * @param {AbortSignal} signal
 * @param {string} path
 * @param {(items: any[]) => Child} draw
 * @param {(items: any[]) => Promise<unknown>} [complete] adds to the items
 */
export function liveList(signal, path, draw, complete) {
  let pages = 1;
  const load = async () => {
    const list = await getPages(path, pages);
    await complete?.(list.items);
    return list;
  };
  const showMore = () => {
    pages++;
    return list.refresh();
  };
  /** @type {ReturnType<typeof live>} */
  const list = live(signal, load, ({ items, more }) => [draw(items), more && button("Show more", showMore)], 2000);
  return list;
}
