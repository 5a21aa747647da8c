// Files on their way into and out of the browser. What comes out may be hostile.
import { pieces } from "./api.js";
import { dialog } from "./dialog.js";
import { h } from "./dom.js";
import { MB, bytes, printable } from "./format.js";
import { button, empty, report } from "./widgets.js";

export const IMAGE_MAX = 8 * MB;
const TEXT_MAX = MB / 4;
const SAVING_MS = 60e3;
const IMAGE_TYPES = new Map([
  ["png", "png"], ["jpg", "jpeg"], ["jpeg", "jpeg"], ["gif", "gif"], ["webp", "webp"], ["svg", "svg+xml"],
]);

/** @param {string} path */
export const baseName = (path) => path.slice(path.lastIndexOf("/") + 1);

/** @param {string} name of a file, or of a format */
export const imageType = (name) => IMAGE_TYPES.get(name.slice(name.lastIndexOf(".") + 1).toLowerCase());

/** A blob: URL has the console's origin, so its type is one that no browser shows. @param {string} name @param {BlobPart} content */
export function save(name, content) {
  const href = URL.createObjectURL(new Blob([content], { type: "application/octet-stream" }));
  h("a", { href, download: printable(baseName(name)) }).click();
  setTimeout(() => URL.revokeObjectURL(href), SAVING_MS);
}

/**
 * An SVG runs nothing in an <img>, and as a data: URL it has no origin if it is opened by itself.
 * @param {string} name @param {string} base64 @param {string} alt
 */
export const image = (name, base64, alt) =>
  h("img", { class: "figure", alt, src: `data:image/${imageType(name) ?? "png"};base64,${base64}` });

/** @param {Uint8Array} content */
export const toBase64 = (content) => btoa(Array.from(content, (byte) => String.fromCharCode(byte)).join(""));

/** Stops reading soon after `limit`, whatever size was announced. @param {Response} response @param {number} limit */
async function readStart(response, limit) {
  const parts = [];
  let size = 0;
  for await (const piece of pieces(response)) {
    parts.push(piece);
    if ((size += piece.length) > limit) break;
  }
  return { content: new Uint8Array(await new Blob(parts).slice(0, limit).arrayBuffer()), isCut: size > limit };
}

/** Unicode, or failing that what Windows programs save. @param {Uint8Array} content */
function decode(content) {
  const encoding = { 0xfffe: "utf-16le", 0xfeff: "utf-16be" }[(content[0] << 8) | content[1]] ?? "utf-8";
  try {
    return new TextDecoder(encoding, { fatal: true }).decode(content, { stream: true });
  } catch {
    return new TextDecoder("windows-1252").decode(content);
  }
}

/** An image, or the start of a text. HTML is shown as its source. @param {string} name @param {Response} response */
export async function preview(name, response) {
  const { content, isCut } = await readStart(response, imageType(name) ? IMAGE_MAX : TEXT_MAX);
  if (imageType(name))
    return isCut ? empty("This image is too large to show.") : image(name, toBase64(content), printable(name));

  const text = decode(content);
  if (text.includes("\0")) return empty("This is not a text file. Download it to open it.");
  return [h("pre", { class: "card", tabindex: 0 }, text), isCut && h("p", "muted", `Only the first ${bytes(TEXT_MAX)} are shown.`)];
}

/** @param {string} name @param {Response} response */
export const showFile = async (name, response) => dialog(printable(name), await preview(name, response), { wide: true });

/**
 * Takes the files that are dropped on `zone`, or chosen with the button that it returns.
 * @param {HTMLElement} zone @param {string} label @param {(files: File[]) => unknown} take
 */
export function filePicker(zone, label, take) {
  const chooser = h("input", { type: "file", multiple: true, hidden: true });
  /** @param {Iterable<File>} files */
  const accept = async (files) => take([...files]);

  chooser.addEventListener("change", () => {
    accept(chooser.files ?? []).catch(report);
    chooser.value = "";
  });
  zone.addEventListener("dragover", (event) => {
    if (event.dataTransfer?.types.includes("Files")) zone.classList.add("dropping");
  });
  zone.addEventListener("dragleave", () => zone.classList.remove("dropping"));
  zone.addEventListener("drop", ({ dataTransfer }) => {
    zone.classList.remove("dropping");
    const folder = [...(dataTransfer?.items ?? [])].map((item) => item.webkitGetAsEntry()).find((entry) => entry?.isDirectory);
    if (folder) report(`“${folder.name}” is a folder. Drop the files in it, or an archive of it.`);
    else accept(dataTransfer?.files ?? []).catch(report);
  });
  return [button(label, () => chooser.click()), chooser];
}
