// What a task does, drawn event by event. docs/tasks.md lists the events.
import { add, fill, h } from "../lib/dom.js";
import { uncoloured } from "../lib/format.js";
import { markdown } from "../lib/markdown.js";
import { image } from "../lib/transfer.js";

const PYTHON_TOKEN = /(#.*|"[^"\n]{0,400}"|'[^'\n]{0,400}'|\b(?:and|as|class|def|elif|else|except|for|from|if|import|in|is|lambda|not|or|raise|return|try|while|with)\b)/;

/** @param {string} source */
const highlighted = (source) =>
  source.split(PYTHON_TOKEN).map((part, index) =>
    index % 2 ? h("span", { "#": "comment", '"': "string", "'": "string" }[part[0]] ?? "keyword", part) : part);

export class Transcript {
  element = h("div", "stack transcript");
  /** @type {HTMLElement | null} the model's words in this step */
  #reply = null;
  /** @type {HTMLElement | null} */
  #cell = null;

  /** @param {Record<string, any>} event */
  show(event) {
    switch (event.type) {
      case "step":
        return this.settle();
      case "model":
        return this.#note(`Model: ${event.model}${event.reason ? ` (${event.reason})` : ""}`);
      case "install":
        return this.#note(`Installing packages with ${event.manager}`);
      case "notice":
        return this.#note(event.text);
      case "text":
        this.#reply ??= this.element.appendChild(h("div", "reply"));
        return add(this.#reply, event.text);
      case "code":
        return this.#startCell(event.step, event.code);
      case "stdout":
      case "stderr":
        return this.#print(event.type, event.text);
      case "image":
        return add(this.#cell ?? this.element, image(event.format, event.base64, "A figure that the code showed"));
      case "result":
        return this.#endCell(event.ok, event.output);
      case "answer":
        this.#reply?.remove();
        this.#reply = null;
        return add(this.element, h("section", { class: "card answer", "aria-label": "Answer" }, markdown(event.text)));
    }
  }

  /** Formats the words that have streamed in. */
  settle(withCode = true) {
    this.#reply?.replaceWith(markdown(this.#reply.textContent ?? "", withCode));
    this.#reply = null;
  }

  /** @param {string} text */
  #note(text) {
    add(this.element, h("p", "muted", text));
  }

  /** @param {number} step @param {string} source */
  #startCell(step, source) {
    this.settle(false); // a model without tools has written this code among its words
    const summary = h("summary", "", `Step ${step}`, h("span", "badge active", "running"));
    const code = h("pre", { class: "source", tabindex: 0 }, highlighted(source.trim()));
    this.#cell = this.element.appendChild(h("div", "card cell", h("details", { open: true }, summary, code)));
  }

  /** @param {string} stream @param {string} text */
  #print(stream, text) {
    const parent = this.#cell ?? this.element;
    if (!parent.lastElementChild?.matches(".output")) parent.append(h("pre", { class: "output", tabindex: 0 }));
    parent.lastElementChild?.append(h("span", stream, uncoloured(text)));
  }

  /** @param {boolean} ok @param {string} output */
  #endCell(ok, output) {
    if (!ok && !this.#cell?.querySelector(".output")) this.#print("stderr", output);
    const state = this.#cell?.querySelector("summary span");
    if (state instanceof HTMLElement) {
      state.className = ok ? "badge good" : "badge bad";
      fill(state, ok ? "ran" : "failed");
    }
    this.#cell = null;
  }

  end() {
    this.settle();
    this.#cell?.querySelector("summary span")?.remove();
  }
}
