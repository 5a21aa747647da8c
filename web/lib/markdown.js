// The Markdown that models write most. HTML, links and images stay as the text that they are.
/** @import { Child } from "../types" */
import { h } from "./dom.js";

const FENCE = /^\s*```/;
const HEADING = /^#{1,6} /;
const BULLET = /^\s*[-*+] /;
const NUMBERED = /^\s*\d{1,9}[.)] /;
const TABLE_ROW = /^\s*\|/;
const SPAN = /(`[^`\n]{1,500}`|\*\*[^*\n]{1,500}\*\*)/;

/** @param {string} text @returns {Child} */
const inline = (text) =>
  text.split(SPAN).map((part, index) => {
    if (index % 2 === 0) return part;
    return part[0] === "`" ? h("code", "", part.slice(1, -1)) : h("strong", "", inline(part.slice(2, -2)));
  });

/** @param {string[]} lines */
function table(lines) {
  const rows = lines.filter((line) => !/^[\s|:-]+$/.test(line)).map((line, index) => {
    const cells = line.trim().replace(/^\||\|$/g, "").split("|");
    return h("tr", "", cells.map((cell) => h(index ? "td" : "th", "", inline(cell.trim()))));
  });
  return h("div", "table", h("table", "", rows));
}

/** @param {string} text @param {boolean} withCode false leaves out fenced blocks */
export function markdown(text, withCode = true) {
  const lines = text.split(/\r?\n/);
  /** @type {Child[]} */
  const blocks = [];
  let next = 0;

  /** @param {(line: string) => boolean} belongs */
  function take(belongs) {
    const first = next;
    while (next < lines.length && belongs(lines[next])) next++;
    return lines.slice(first, next);
  }
  /** @param {RegExp} mark */
  const items = (mark) => take((line) => mark.test(line)).map((line) => h("li", "", inline(line.replace(mark, ""))));
  /** @param {string} line */
  const isProse = (line) =>
    line.trim() !== "" && ![FENCE, HEADING, BULLET, NUMBERED, TABLE_ROW].some((mark) => mark.test(line));

  while (next < lines.length) {
    const line = lines[next];
    if (FENCE.test(line)) {
      next++;
      const source = take((each) => !FENCE.test(each)).join("\n");
      next++;
      blocks.push(withCode && h("pre", "", source));
    } else if (HEADING.test(line)) blocks.push(h("h3", "", inline(lines[next++].replace(HEADING, ""))));
    else if (BULLET.test(line)) blocks.push(h("ul", "", items(BULLET)));
    else if (NUMBERED.test(line)) blocks.push(h("ol", { start: parseInt(line) }, items(NUMBERED)));
    else if (TABLE_ROW.test(line)) blocks.push(table(take((each) => TABLE_ROW.test(each))));
    else if (isProse(line)) blocks.push(h("p", "", inline(take(isProse).join("\n"))));
    else next++;
  }
  return h("div", "prose", blocks);
}
