import assert from "node:assert/strict";
import { test } from "node:test";

import { Sandbox, Secret } from "e2b";

test("a secret is stored, listed, injected and destroyed", async (t) => {
  const made = await Secret.create("JS_KEY", "one", { metadata: { owner: "ana" } });
  assert.deepEqual([made.name, made.version, made.metadata], ["js_key", 1, { owner: "ana" }]);
  await Secret.update(made.secretId, "two");
  assert.equal((await Secret.getInfo("js_key")).version, 2);
  assert.ok((await Secret.list().nextItems()).some(({ name }) => name === "js_key"));

  const sandbox = await Sandbox.create({ metadata: { "areia.secrets": "JS_KEY" } });
  t.after(() => sandbox.kill());
  assert.equal((await sandbox.commands.run("echo $JS_KEY")).stdout, "two\n");

  assert.equal(await Secret.destroy("js_key"), true);
  assert.equal(await Secret.exists("js_key"), false);
});
