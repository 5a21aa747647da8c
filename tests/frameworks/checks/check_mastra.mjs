// Every call that @mastra/e2b makes, other than those that mount a bucket.
import assert from "node:assert/strict";
import { test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";

import { E2BCodeModeTransport, E2BSandbox } from "@mastra/e2b";
import { Sandbox, Template } from "e2b";

async function start(t, options = {}) {
  const sandbox = new E2BSandbox({ template: "base", ...options });
  await sandbox._start();
  t.after(() => sandbox._destroy());
  return sandbox;
}

async function output(sandbox, command, options) {
  const result = await sandbox.executeCommand("sh", ["-c", command], options);
  assert.ok(result.success, result.stderr);
  return result.stdout.trim();
}

test("commands and files", async (t) => {
  const sandbox = await start(t, { env: { INK: "red" }, metadata: { by: "agent" } });
  const options = { cwd: "/tmp", env: { PAPER: "lined" } };
  assert.equal(await output(sandbox, "echo $PWD $INK $PAPER", options), "/tmp red lined");
  assert.equal((await sandbox.executeCommand("exit 3")).exitCode, 3);
  assert.equal((await sandbox.executeCommand("sleep 600", [], { timeout: 500 })).success, false);

  await sandbox.writeFiles([
    { path: "new/a.txt", content: "é" },
    { path: "/tmp/b.bin", content: Buffer.from([0, 255]) },
  ]);
  assert.equal(await output(sandbox, "cat new/a.txt /tmp/b.bin | od -An -tx1"), "c3 a9 00 ff");
  assert.equal(await sandbox.networking.getPortUrl(80), `https://${sandbox.e2b.getHost(80)}`);
});

test("a stop pauses, and another client finds the processes", async (t) => {
  const first = await start(t, { id: "kept" });
  const { sandboxId } = first.e2b;
  const reader = await first.processes.spawn("head -n 1");
  const sleeper = await first.processes.spawn("sleep 600");
  await first._stop();
  assert.equal((await Sandbox.getInfo(sandboxId)).state, "paused");

  const second = await start(t, { id: "kept" });
  assert.equal(second.e2b.sandboxId, sandboxId);
  const listed = (await second.processes.list()).map(({ pid }) => pid);
  assert.deepEqual(listed.sort(), [reader.pid, sleeper.pid].sort());
  const found = await second.processes.get(reader.pid);
  await found.sendStdin("hello\n");
  assert.equal((await found.wait()).stdout, "hello\n");
  assert.equal(await second.processes.kill(sleeper.pid), true);
});

test("a sandbox that has paused at its timeout is resumed", async (t) => {
  const sandbox = await start(t);
  const { sandboxId } = sandbox.e2b;
  await output(sandbox, "echo kept >note");
  await Sandbox.setTimeout(sandboxId, 1000);
  while ((await Sandbox.getInfo(sandboxId)).state !== "paused") await sleep(100);
  assert.equal(await output(sandbox, "cat note"), "kept");
});

test("a sandbox that was killed is replaced", async (t) => {
  const sandbox = await start(t);
  const { sandboxId } = sandbox.e2b;
  await Sandbox.kill(sandboxId);
  assert.notEqual(await output(sandbox, "echo $E2B_SANDBOX_ID"), sandboxId);
});

test("a template is built, and a clone has a sandbox of its own", async (t) => {
  const template = Template().fromTemplate("base").runCmd("echo built >/tmp/stamp");
  const sandbox = await start(t, { template, network: { allowPublicTraffic: false } });
  const clone = sandbox.clone({ idleTimeoutMinutes: 2 });
  t.after(() => clone._destroy());
  assert.equal(await output(clone, "cat /tmp/stamp"), "built");
  assert.notEqual(clone.e2b.sandboxId, sandbox.e2b.sandboxId);
});

test("code mode calls the host's tools", async (t) => {
  const done = await new E2BCodeModeTransport().run({
    sandbox: await start(t),
    program: "const n: number = await external_double({ n: 21 }); console.log('hi'); return n;",
    toolIds: ["double"],
    dispatch: async (_, { n }) => 2 * n,
    timeout: 60_000,
  });
  assert.deepEqual(done, { success: true, result: 42, logs: ["hi"] });
});
