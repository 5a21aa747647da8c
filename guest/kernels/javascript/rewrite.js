// Turns a cell into a script whose declarations a later cell can repeat, and whose imports are
// calls. Lines keep their numbers.
"use strict";

const acorn = require("acorn");
const walk = require("acorn-walk");

const IMPORT = "__areiaImport";

/** @typedef {{ source: string, declared: string[], endsInExpression: boolean }} Script */
/** @typedef {{ start: number, end: number, text: string }} Edit */

/** @param {string} code */
function parse(code) {
  return acorn.parse(code, {
    ecmaVersion: "latest",
    allowAwaitOutsideFunction: true,
    allowImportExportEverywhere: true,
  });
}

/** A cell such as `{ a: 1 }` means an object, not a block. @param {string} code */
function preferObject(code) {
  if (!/^\s*\{/.test(code)) return code;
  try {
    parse(`(${code}\n)`);
    return `(${code}\n)`;
  } catch {
    return code;
  }
}

/** @param {acorn.ImportDeclaration} node */
function importAsCall({ source, specifiers }) {
  const json = String(source.value).endsWith(".json") ? ', { with: { type: "json" } }' : "";
  const module = `await ${IMPORT}(${source.raw}${json})`;
  const bindings = specifiers.map((specifier) => {
    const { name } = specifier.local;
    if (specifier.type === "ImportNamespaceSpecifier") return `var ${name} = ${module};`;
    if (specifier.type === "ImportDefaultSpecifier") return `var ${name} = (${module}).default;`;
    const { imported } = specifier;
    const key = imported.type === "Identifier" ? `"${imported.name}"` : imported.raw;
    // Node cannot see every export of a CommonJS package.
    return `var ${name} = ((m) => ${key} in m ? m[${key}] : m.default?.[${key}])(${module});`;
  });
  return bindings.join("") || `${module};`;
}

/** @param {number} start @param {number} end @param {string} text @returns {Edit} */
function edit(start, end, text) {
  return { start, end, text };
}

/** @param {acorn.AnyNode} node a statement at the top level @returns {Edit[]} */
function editsFor(node) {
  switch (node.type) {
    case "VariableDeclaration":
      if (node.kind !== "let" && node.kind !== "const") return [];
      return [
        edit(node.start, node.start + node.kind.length, "var".padEnd(node.kind.length)),
        ...node.declarations.filter(({ init }) => !init).map(({ end }) => edit(end, end, "=void 0")),
      ];
    case "ClassDeclaration":
      if (!node.id) return [edit(node.start, node.start, "void "), edit(node.end, node.end, ";")];
      return [edit(node.start, node.start, `var ${node.id.name} = `), edit(node.end, node.end, ";")];
    case "FunctionDeclaration":
      return node.id ? [] : [edit(node.start, node.start, "void "), edit(node.end, node.end, ";")];
    case "ImportDeclaration":
      return [edit(node.start, node.end, importAsCall(node))];
    case "ExportAllDeclaration":
      return [edit(node.start, node.end, ";")];
    case "ExportNamedDeclaration":
    case "ExportDefaultDeclaration":
      if (!node.declaration) return [edit(node.start, node.end, ";")];
      return [edit(node.start, node.declaration.start, ";"), ...editsFor(node.declaration)];
    default:
      return [];
  }
}

/** @param {string} code @param {Edit[]} edits */
function applyEdits(code, edits) {
  let source = "";
  let copied = 0;
  for (const { start, end, text } of edits.sort((a, b) => a.start - b.start)) {
    source += code.slice(copied, start) + text + code.slice(start, end).replace(/[^\n]/g, "");
    copied = end;
  }
  return source + code.slice(copied);
}

/** @param {string} cell @returns {Script} */
function toScript(cell) {
  const code = preferObject(cell);
  const program = parse(code);
  const edits = program.body.flatMap(editsFor);
  /** @type {string[]} */
  const declared = [];
  walk.full(program, (visited) => {
    const node = /** @type {acorn.AnyNode} */ (visited);
    if (node.type === "ImportExpression") {
      edits.push(edit(node.start, node.start + "import".length, IMPORT));
    } else if (node.type === "VariableDeclarator" && node.id.type === "Identifier") {
      declared.push(node.id.name);
    } else if (node.type === "ImportDeclaration") {
      declared.push(...node.specifiers.map(({ local }) => local.name));
    }
  });
  // TypeScript ends a module with "export {}".
  const last = program.body.filter(({ type }) => type !== "ExportNamedDeclaration").at(-1);
  return {
    source: applyEdits(code, edits),
    declared,
    endsInExpression: last?.type === "ExpressionStatement",
  };
}

/** Compiles TypeScript without checking its types. @param {string} code */
function stripTypes(code) {
  const ts = require("typescript");
  // An import that this cell does not use is for the next one.
  const keepImports = parseInt(ts.version) < 5 ? "preserveValueImports" : "verbatimModuleSyntax";
  const { outputText, diagnostics = [] } = ts.transpileModule(code, {
    reportDiagnostics: true,
    compilerOptions: {
      target: ts.ScriptTarget.ES2022,
      module: ts.ModuleKind.ESNext,
      experimentalDecorators: true,
      [keepImports]: true,
    },
  });
  if (diagnostics.length === 0) return outputText;
  const [{ messageText, start = 0 }] = diagnostics;
  const line = code.slice(0, start).split("\n").length;
  const error = new Error(`${ts.flattenDiagnosticMessageText(messageText, "\n")} (line ${line})`);
  throw Object.assign(error, { name: "TypeScriptCompilerError" });
}

module.exports = { IMPORT, stripTypes, toScript };
