// Volumes through the JavaScript SDK.
import assert from "node:assert/strict";
import { test } from "node:test";

import { Sandbox, Volume } from "e2b";

test("a volume's content calls, and a mount", async () => {
  const volume = await Volume.create("js-volume");
  assert.ok((await Volume.list()).some(({ name }) => name === "js-volume"));
  await volume.makeDir("/a/b", { force: true });
  await volume.writeFile("/a/b/text", "olá", { mode: 0o600 });
  await volume.writeFile("/a/stream", new Blob([new Uint8Array(200_000)]).stream());
  assert.equal((await volume.readFile("/a/stream", { format: "bytes" })).length, 200_000);
  assert.equal((await volume.updateMetadata("/a/b/text", { mode: 0o644 })).mode, 0o644);
  const paths = (await volume.list("/a", { depth: 2 })).map(({ path }) => path);
  assert.deepEqual(paths, ["/a/b", "/a/b/text", "/a/stream"]);

  const sandbox = await Sandbox.create({ volumeMounts: { "/data": volume } });
  await sandbox.commands.run("cp /data/a/b/text /data/copy");
  await sandbox.kill();

  const again = await Volume.connect(volume.volumeId);
  assert.equal(await again.readFile("/copy"), "olá");
  await again.remove("/a");
  assert.equal(await again.exists("/a/b"), false);
  assert.equal(await Volume.destroy(volume.volumeId), true);
});
