// Every public files method of the JavaScript SDK.
import assert from "node:assert/strict";
import { createHash, randomBytes } from "node:crypto";
import { after, test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";

import { FileType, NotFoundError, Sandbox } from "e2b";

const sandbox = await Sandbox.create();
const { commands, files } = sandbox;
after(() => sandbox.kill());

test("every way of writing and reading keeps the bytes", async () => {
  for (const options of [{}, { useOctetStream: true }, { gzip: true }]) {
    for (const size of [17_000, 19_000, 3_000_000]) {
      const data = randomBytes(size);
      const blob = new Blob([data]);
      await files.write("data", size === 19_000 ? blob.stream() : blob, options);
      const digest = createHash("sha256").update(data).digest("hex");
      assert.equal((await commands.run("sha256sum <data")).stdout, `${digest}  -\n`);

      const bytes = await files.read("data", { format: "bytes", gzip: "gzip" in options });
      assert.ok(data.equals(bytes));
      assert.equal((await files.read("data", { format: "blob" })).size, size);
      const stream = await files.read("data", { format: "stream" });
      assert.ok(data.equals(new Uint8Array(await new Response(stream).arrayBuffer())));
    }
  }
});

test("odd names come back unchanged, through signed URLs too", async () => {
  const names = ["🎉.txt", "日本語.txt", "a b", "a+b", "100%", "%41", 'say "hi"', "a\\b", "a\nb"];
  const written = await files.writeFiles(names.map((name) => ({ path: `odd/${name}`, data: name })));
  assert.deepEqual(
    written.map(({ name }) => name),
    names,
  );

  for (const name of names) {
    assert.equal(await files.read(`odd/${name}`), name);
    const body = new FormData();
    body.append("file", new Blob([name]), "ignored");
    assert.equal((await fetch(await sandbox.uploadUrl(name), { method: "POST", body })).status, 200);
    assert.equal(await (await fetch(await sandbox.downloadUrl(name))).text(), name);
  }
});

test("directories, information and metadata", async () => {
  assert.equal(await files.makeDir("top/a"), true);
  assert.equal(await files.makeDir("top/a"), false);
  await files.write("top/f", "12345", { metadata: { Author: "Ana" } });
  assert.equal((await files.rename("top/f", "top/a/g")).path, "/home/user/top/a/g");

  const { type, size, mode, owner, metadata } = await files.getInfo("top/a/g");
  assert.deepEqual([type, size, mode, owner], [FileType.FILE, 5, 0o644, "user"]);
  assert.deepEqual(metadata, { author: "Ana" });
  const listed = (await files.list("top", { depth: 2 })).map(({ name }) => name);
  assert.deepEqual(listed, ["a", "g"]);

  await files.remove("top");
  assert.equal(await files.exists("top"), false);
  await assert.rejects(files.read("top/a/g"), NotFoundError);
});

test("watchDir reports changes below a directory", async () => {
  /** @type {import("e2b").FilesystemEvent[]} */
  const events = [];
  await files.makeDir("watched/sub");
  const handle = await files.watchDir("watched", (event) => void events.push(event), {
    recursive: true,
    includeEntry: true,
  });
  await commands.run("echo hello >watched/sub/f");
  while (events.length < 2) await sleep(20);
  await handle.stop();

  const seen = events.map(({ type, name }) => `${type} ${name}`);
  assert.deepEqual(seen, ["create sub/f", "write sub/f"]);
  assert.equal(events[1].entry?.size, 6);
});
