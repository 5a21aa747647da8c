// Pausing, snapshots and forks through the JavaScript SDK.
import assert from "node:assert/strict";
import { test } from "node:test";

import { Sandbox } from "e2b";

/** @param {Sandbox} sandbox */
async function pids(sandbox) {
  return (await sandbox.commands.list()).map((process) => process.pid);
}

test("a sandbox is paused, woken, forked and started from a snapshot", async (t) => {
  const sandbox = await Sandbox.create({ lifecycle: { onTimeout: "pause", autoResume: true } });
  t.after(() => sandbox.kill());
  const sleeper = await sandbox.commands.run("sleep 600", { background: true, timeoutMs: 0 });
  await sleeper.disconnect();

  assert.deepEqual([await sandbox.pause(), await sandbox.betaPause()], [true, false]);
  assert.equal((await sandbox.getInfo()).state, "paused");
  assert.deepEqual(await pids(sandbox), [sleeper.pid]);

  const [fork] = await sandbox.fork();
  assert.ok(fork instanceof Sandbox, String(fork));
  t.after(() => fork.kill());
  assert.deepEqual(await pids(fork), [sleeper.pid]);

  const { snapshotId } = await sandbox.createSnapshot();
  const listed = await sandbox.listSnapshots().nextItems();
  assert.deepEqual(
    listed.map((snapshot) => snapshot.snapshotId),
    [snapshotId],
  );
  const child = await Sandbox.create(snapshotId);
  assert.deepEqual(await pids(child), [sleeper.pid]);
  await child.kill();
  assert.ok(await Sandbox.deleteSnapshot(snapshotId));
});
