// Runs scripts in the global scope through V8's own console mode, which has top-level await.
"use strict";

const inspector = require("node:inspector");
const { createRequire } = require("node:module");
const path = require("node:path");
const { pathToFileURL } = require("node:url");
const vm = require("node:vm");

const { IMPORT } = require("./rewrite.js");

const RECEIVE = "__areiaReceive";

// Packages resolve as they would for a file in the context's directory.
const filename = path.resolve("cell.js");
const cellRequire = createRequire(filename);
const cellImport = vm.runInThisContext("(name, options) => import(name, options)", {
  filename,
  importModuleDynamically: vm.constants.USE_MAIN_CONTEXT_DEFAULT_LOADER,
});

/** Also finds what only require() would: NODE_PATH, names without an extension.
 * @param {string} name @param {object} [options] */
async function importModule(name, options) {
  try {
    return await cellImport(name, options);
  } catch (error) {
    if (Reflect.get(Object(error), "code") !== "ERR_MODULE_NOT_FOUND") throw error;
    return cellImport(pathToFileURL(cellRequire.resolve(name)).href, options);
  }
}

const session = new inspector.Session();
session.connect();

/** @type {unknown} */
let received;

/** The value that the inspector describes. @param {inspector.Runtime.RemoteObject} remote */
function materialize({ objectId, value, unserializableValue }) {
  if (objectId === undefined) {
    return unserializableValue === undefined ? value : vm.runInThisContext(unserializableValue);
  }
  const functionDeclaration = `function () { "use strict"; ${RECEIVE}(this); }`;
  session.post("Runtime.callFunctionOn", { objectId, functionDeclaration });
  session.post("Runtime.releaseObjectGroup", { objectGroup: "cell" });
  return received;
}

/** Globals such as `crypto` are accessors, which would swallow a `var` of that name.
 * @param {string} name */
function makeAssignable(name) {
  const property = Object.getOwnPropertyDescriptor(globalThis, name);
  if (property?.get && property.configurable) {
    Object.defineProperty(globalThis, name, { value: Reflect.get(globalThis, name), writable: true });
  }
}

/** @param {import("./rewrite.js").Script} script @param {string} name */
function evaluate({ source, declared }, name) {
  declared.forEach(makeAssignable);
  const expression = `${source}\n//# sourceURL=${name}`;
  const options = { expression, replMode: true, awaitPromise: true, objectGroup: "cell" };
  /** @type {inspector.Runtime.EvaluateParameterType} */
  const request = options; // Node's type lacks replMode
  return new Promise((resolve, reject) => {
    session.post("Runtime.evaluate", request, (error, reply) => {
      if (error) reject(error);
      else if (reply.exceptionDetails) reject(materialize(reply.result));
      else resolve(materialize(reply.result));
    });
  });
}

const cellModule = { exports: {} };
Object.assign(globalThis, {
  require: cellRequire,
  module: cellModule,
  exports: cellModule.exports,
  __filename: filename,
  __dirname: path.dirname(filename),
});
Object.defineProperties(globalThis, {
  [IMPORT]: { value: importModule },
  [RECEIVE]: { value: (/** @type {unknown} */ value) => (received = value) },
});

module.exports = { evaluate };
