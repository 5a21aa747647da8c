// The proxy, as the JavaScript SDK and Node's own clients see it.
import assert from "node:assert/strict";
import dns from "node:dns";
import { once } from "node:events";
import { readFile } from "node:fs/promises";
import { after, mock, test } from "node:test";

import { Sandbox } from "e2b";

// Browsers resolve names under .localhost themselves, and not every system's resolver does.
const { lookup } = dns;
mock.method(dns, "lookup", (/** @type {string} */ _name, /** @type {unknown[]} */ ...rest) =>
  Reflect.apply(lookup, dns, ["127.0.0.1", ...rest]),
);

const sandbox = await Sandbox.create();
after(() => sandbox.kill());

test("a WebSocket talks to a server on the sandbox's loopback", async () => {
  const source = await readFile(new URL("../proxy/web_app.py", import.meta.url), "utf8");
  await sandbox.files.write("web_app.py", source);
  await new Promise((resolve, reject) => {
    sandbox.commands
      .run("python3 web_app.py 127.0.0.1 8000", { background: true, onStdout: resolve })
      .catch(reject);
  });

  const socket = new WebSocket(`ws://${sandbox.getHost(8000)}/socket`);
  await once(socket, "open");
  socket.send("olá");
  assert.equal((await once(socket, "message"))[0].data, "olá");
  socket.close();
  assert.ok((await once(socket, "close"))[0].wasClean);
});

test("signed URLs upload and download with no other credential", async () => {
  const name = "a b+c%.txt";
  const body = new FormData();
  body.set("file", new Blob(["content"]));
  assert.equal((await fetch(await sandbox.uploadUrl(name), { method: "POST", body })).status, 200);

  const url = await sandbox.downloadUrl(name, { useSignatureExpiration: 600 });
  assert.equal(await (await fetch(url)).text(), "content");
  assert.equal((await fetch(url.replace("path=", "path=x"))).status, 401);
});

test("a stream that loses its sandbox says so", async () => {
  const doomed = await Sandbox.create();
  const handle = await doomed.commands.run("sleep 300", { background: true });
  await Promise.all([assert.rejects(handle.wait(), /killed/), doomed.kill()]);
  assert.equal(await doomed.isRunning(), false);
});
