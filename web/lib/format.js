// Values as people read them.
import { h } from "./dom.js";

export const MB = 1 << 20;

/** @param {number} value */
export const number = (value, maximumFractionDigits = 0) => value.toLocaleString("en", { maximumFractionDigits });

/** The ledger counts millionths. @param {number} value */
export const credits = (value) => number(value, 6);

/** @param {number} count @param {string} noun */
export const plural = (count, noun) => `${number(count)} ${noun}${count === 1 ? "" : "s"}`;

/** @param {number} count */
export function bytes(count) {
  const units = ["B", "KB", "MB", "GB", "TB"];
  const power = Math.min(Math.floor(Math.log2(Math.max(count, 1)) / 10), units.length - 1);
  return `${number(count / 1024 ** power, 1)} ${units[power]}`;
}

/** @param {number} ms */
export function duration(ms) {
  if (ms < 60e3) return `${number(ms / 1e3, 1)} s`;
  return ms < 3600e3 ? `${number(ms / 60e3, 1)} min` : `${number(ms / 3600e3, 1)} h`;
}

const clockFormat = new Intl.DateTimeFormat(undefined, { timeStyle: "medium", hourCycle: "h23" });
const dayFormat = new Intl.DateTimeFormat(undefined, { dateStyle: "medium" });

/** @param {string} timestamp */
export const clock = (timestamp) => clockFormat.format(new Date(timestamp));

/** The time if it is today's, and otherwise the day. @param {string} timestamp */
export function when(timestamp) {
  const date = new Date(timestamp);
  if (Number.isNaN(date.getTime())) return null;
  const isToday = date.toDateString() === new Date().toDateString();
  return h("time", { datetime: timestamp, title: date.toString() }, (isToday ? clockFormat : dayFormat).format(date));
}

/** A name with nothing in it that hides or reorders its letters. @param {string} name */
export const printable = (name) => name.replace(/[\p{Cc}\p{Bidi_Control}]/gu, "\uFFFD");

/** Output without a terminal's colours. @param {string} text */
// eslint-disable-next-line no-control-regex
export const uncoloured = (text) => text.replace(/\x1b\[[0-9;?]{0,32}[A-Za-z]/g, "");

/** The server's messages have no capital. @param {unknown} error */
export function sentence(error) {
  const text = error instanceof Error ? error.message : `${error}`;
  return text.charAt(0).toUpperCase() + text.slice(1);
}
