// Every public interpreter method of the JavaScript SDK.
import assert from "node:assert/strict";
import { after, test } from "node:test";

import { NotFoundError, Sandbox, TimeoutError } from "@e2b/code-interpreter";

const sandbox = await Sandbox.create();
after(() => sandbox.kill());

test("runCode returns output, results and errors, and calls back", async () => {
  /** @type {(string | undefined)[]} */
  const seen = [];
  const code = "import sys; print('a'); print('b', file=sys.stderr); display(1); raise KeyError";
  const execution = await sandbox.runCode(code, {
    onStdout: ({ line }) => seen.push(line),
    onStderr: ({ line }) => seen.push(line),
    onResult: ({ text }) => seen.push(text),
    onError: ({ name }) => seen.push(name),
  });
  assert.deepEqual(seen, ["a\n", "b\n", "1", "KeyError"]);
  assert.deepEqual(execution.logs, { stdout: ["a\n"], stderr: ["b\n"] });
  assert.equal(execution.executionCount, 1);
});

test("runCode takes a language and variables", async () => {
  const code = "const name: string = process.env.NAME; name";
  const execution = await sandbox.runCode(code, { language: "ts", envs: { NAME: "é'\n" } });
  assert.equal(execution.text, "é'\n");
});

test("a timeout interrupts the cell and keeps the state", async () => {
  await sandbox.runCode("kept = 7");
  await assert.rejects(sandbox.runCode("while True: pass", { timeoutMs: 2000 }), TimeoutError);
  assert.equal((await sandbox.runCode("kept")).text, "7");
});

test("a crash is an error of the execution", async () => {
  const { error } = await sandbox.runCode("process.exit(3)", { language: "js" });
  assert.equal(error?.name, "ContextRestarting");
  assert.match(error.value, /exited with status 3/);
});

test("contexts are created, listed, restarted and removed", async () => {
  const ids = async () => (await sandbox.listCodeContexts()).map(({ id }) => id);
  const context = await sandbox.createCodeContext({ language: "javascript", cwd: "/tmp" });
  assert.ok((await ids()).includes(context.id));
  assert.equal((await sandbox.runCode("var x = process.cwd(); x", { context })).text, "/tmp");

  await sandbox.restartCodeContext(context);
  assert.equal((await sandbox.runCode("x", { context })).error?.name, "ReferenceError");

  await sandbox.removeCodeContext(context);
  assert.ok(!(await ids()).includes(context.id));
  // The SDK leaves its request timer running after an error, which would delay our exit.
  await assert.rejects(sandbox.runCode("1", { context, requestTimeoutMs: 3000 }), NotFoundError);
});
