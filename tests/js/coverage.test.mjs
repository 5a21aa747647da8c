// Fails when the SDK has a public method that no test here calls.
import assert from "node:assert/strict";
import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";

import ts from "typescript";

// Each class, with what stands before the dot in a call to it.
const RECEIVERS = {
  Sandbox: "",
  Filesystem: "files",
  Commands: "commands",
  Pty: "pty",
  Git: "git",
  CommandHandle: "",
  WatchHandle: "",
};

/** @param {string} path of a package's type declarations */
function* publicMethods(path) {
  const text = readFileSync(join(import.meta.dirname, "../../node_modules", path), "utf8");
  const source = ts.createSourceFile(path, text, ts.ScriptTarget.Latest, true);

  for (const type of source.statements.filter(ts.isClassDeclaration)) {
    const name = type.name?.text.replace(/\$\d+$|Api$/, "");
    const receiver = Object.entries(RECEIVERS).find(([known]) => known === name)?.[1];
    if (receiver === undefined) continue;

    for (const method of type.members.filter(ts.isMethodDeclaration)) {
      const hidden =
        ts.getCombinedModifierFlags(method) & ts.ModifierFlags.NonPublicAccessibilityModifier ||
        ts.getJSDocTags(method).some(({ tagName }) => /internal|hidden/.test(tagName.text));
      if (!hidden && ts.isIdentifier(method.name)) yield { receiver, name: method.name.text };
    }
  }
}

test("every public method is called", () => {
  const tests = readdirSync(import.meta.dirname)
    .map((name) => readFileSync(join(import.meta.dirname, name), "utf8"))
    .join("");
  const methods = [
    ...publicMethods("e2b/dist/index.d.ts"),
    ...publicMethods("@e2b/code-interpreter/dist/index.d.ts"),
  ];
  const calls = methods.map(({ receiver, name }) => `${receiver}.${name}(`);

  assert.ok(calls.length > 60, "the declarations were not understood");
  assert.deepEqual([...new Set(calls.filter((call) => !tests.includes(call)))], []);
});
