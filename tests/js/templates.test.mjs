// Templates through the JavaScript SDK.
import assert from "node:assert/strict";
import { mkdirSync, mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { test } from "node:test";

import { Sandbox, Template, waitForURL } from "e2b";

test("a build with files, logs, a start command and tags", async (t) => {
  const context = mkdtempSync(join(tmpdir(), "areia-test-"));
  t.after(() => rmSync(context, { recursive: true }));
  mkdirSync(join(context, "site"));
  writeFileSync(join(context, "site/index.html"), "olá");
  const template = Template({ fileContextPath: context })
    .fromDockerfile("FROM e2bdev/base\nWORKDIR /srv\nCOPY site/ www/\nRUN cat www/index.html")
    .setStartCmd("python3 -m http.server -d www 8000", waitForURL("http://localhost:8000"));
  let log = "";

  const built = await Template.build(template, "js-site:v1", {
    memoryMB: 512,
    onBuildLogs: ({ message }) => (log += `${message}\n`),
  });

  assert.match(log, /^olá$/m);
  assert.equal((await Template.getBuildStatus(built)).status, "ready");
  assert.equal(await Template.exists("js-site"), true);
  await Template.assignTags("js-site:v1", "default");
  await Template.removeTags("js-site", "v1");
  const tags = await Template.getTags(built.templateId);
  assert.deepEqual(
    tags.map(({ tag, buildId }) => [tag, buildId]),
    [["default", built.buildId]],
  );

  const sandbox = await Sandbox.create("js-site");
  t.after(() => sandbox.kill());
  assert.equal((await sandbox.commands.run("curl -s localhost:8000")).stdout, "olá");
  assert.equal((await sandbox.getInfo()).memoryMB, 512);
});

test("a failed build names its step", async () => {
  const template = Template().fromBaseImage().runCmd("true").runCmd("exit 4");
  await assert.rejects(Template.build(template, "js-broken"), /step 2 .* exit status 4/);
});
