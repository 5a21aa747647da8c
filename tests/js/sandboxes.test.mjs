// The control plane through the JavaScript SDK.
import assert from "node:assert/strict";
import { randomUUID } from "node:crypto";
import { test } from "node:test";

import { AuthenticationError, NotFoundError, Sandbox } from "e2b";

/**
 * @param {import("node:test").TestContext} t
 * @param {import("e2b").SandboxOpts} options
 */
async function create(t, options = {}) {
  const sandbox = await Sandbox.create(options);
  t.after(() => sandbox.kill());
  return sandbox;
}

/** @param {Sandbox} sandbox */
async function secondsLeft(sandbox) {
  return ((await sandbox.getInfo()).endAt.getTime() - Date.now()) / 1000;
}

test("a sandbox is created, described, reached again and killed", async (t) => {
  const sandbox = await create(t, { metadata: { "areia.cpu": "1" }, envs: { NAME: "é" } });
  const info = await Sandbox.getInfo(sandbox.sandboxId);
  assert.deepEqual([info.templateId, info.state, info.cpuCount], ["base", "running", 1]);

  const again = await Sandbox.connect(sandbox.sandboxId);
  assert.equal((await again.commands.run("echo $NAME")).stdout, "é\n");
  assert.equal((await sandbox.getMetrics())[0].memTotal, 2 ** 30);

  assert.equal(await Sandbox.kill(sandbox.sandboxId), true);
  assert.equal(await sandbox.isRunning(), false);
  assert.equal(await Sandbox.kill(sandbox.sandboxId), false);
  await assert.rejects(sandbox.getInfo(), NotFoundError);
  await assert.rejects(sandbox.connect(), NotFoundError);
});

test("setTimeout may shorten, and connect may not", async (t) => {
  const sandbox = await create(t, { timeoutMs: 2000_000 });

  await sandbox.setTimeout(1000_000);
  await sandbox.connect({ timeoutMs: 10_000 });
  const left = await secondsLeft(sandbox);
  assert.ok(900 < left && left <= 1000, `${left} seconds are left`);
});

test("list filters by awkward metadata, in pages and in either order", async (t) => {
  const metadata = { test: randomUUID(), "a b": "c&d=e +100% 🙂" };
  const made = [];
  for (let i = 0; i < 3; i++) made.push((await create(t, { metadata })).sandboxId);
  await create(t, { metadata: { ...metadata, "a b": "c" } });

  for (const order of /** @type {const} */ (["asc", "desc"])) {
    const pages = Sandbox.list({ query: { metadata, state: ["running"] }, limit: 2, order });
    const found = [];
    while (pages.hasNext) found.push((await pages.nextItems()).map((info) => info.sandboxId));
    assert.deepEqual(found, [made.slice(0, 2), made.slice(2)]);
    made.reverse();
  }
});

test("an idempotency key makes one sandbox", async (t) => {
  const options = { idempotencyKey: randomUUID() };
  const [first, second] = await Promise.all([create(t, options), create(t, options)]);

  assert.equal(first.sandboxId, second.sandboxId);
});

test("a network update is reported", async (t) => {
  const sandbox = await create(t);

  await sandbox.updateNetwork({ denyOut: ["203.0.113.0/24"] });
  const info = await Sandbox.getFullInfo(sandbox.sandboxId);
  assert.deepEqual(info.network?.denyOut, ["203.0.113.0/24"]);
});

test("refusals say why", async (t) => {
  const sandbox = await create(t);

  await assert.rejects(Sandbox.create({ apiKey: `e2b_${"0".repeat(40)}` }), AuthenticationError);
  await assert.rejects(Sandbox.create("nonesuch"), /template 'nonesuch' not found/);
  assert.ok(await sandbox.isRunning());
});
