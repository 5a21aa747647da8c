// A tar archive as parts of a Blob, so that the browser streams the files from its disk.

const BLOCK = 512;
const SIZE_MAX = 8 ** 11 - 1;
const encoder = new TextEncoder();

/** @param {string} type @param {number} size @param {number} modifiedMs */
function header(type, size, modifiedMs) {
  const block = new Uint8Array(BLOCK);
  /** @param {number} offset @param {string} text */
  const put = (offset, text) => block.set(encoder.encode(text), offset);
  /** @param {number} offset @param {number} digits @param {number} value */
  const putOctal = (offset, digits, value) => put(offset, value.toString(8).padStart(digits, "0"));

  put(0, "input");
  putOctal(100, 7, 0o644);
  putOctal(108, 7, 0);
  putOctal(116, 7, 0);
  putOctal(124, 11, size);
  putOctal(136, 11, Math.floor(Math.min(Math.max(modifiedMs, 0), Date.now()) / 1000));
  put(148, " ".repeat(8));
  put(156, type);
  put(257, "ustar  ");
  put(148, `${block.reduce((sum, byte) => sum + byte).toString(8).padStart(6, "0")}\0`);
  return block;
}

/** @param {string} type @param {Blob} content */
const member = (type, content, modifiedMs = 0) =>
  [header(type, content.size, modifiedMs), content, new Uint8Array((BLOCK - (content.size % BLOCK)) % BLOCK)];

/** Each name is a member of its own, GNU's "L", which holds any length. @param {File[]} files */
export function tar(files) {
  const large = files.find((file) => file.size > SIZE_MAX);
  if (large) throw new Error(`${large.name} is over 8 GB; put it in the workspace instead`);
  const members = files.flatMap((file) =>
    [...member("L", new Blob([file.name, "\0"])), ...member("0", file, file.lastModified)]);
  return new Blob([...members, new Uint8Array(2 * BLOCK)]);
}
