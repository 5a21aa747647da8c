import assert from "node:assert/strict";
import { test } from "node:test";

import { Sandbox } from "e2b";

// It answers the handshake, whose id is 1, and then only listens.
const HANDSHAKE = JSON.stringify({ jsonrpc: "2.0", id: 1, result: { capabilities: {} } });

test("the mcp option starts a gateway behind a token", async (t) => {
  /** @type {import("e2b").McpServer} */
  const mcp = Object.fromEntries([
    ["quiet", { runCmd: `read -r; echo '${HANDSHAKE}'; cat >/dev/null` }],
  ]);
  const sandbox = await Sandbox.create({ mcp });
  t.after(() => sandbox.kill());
  assert.equal(sandbox.getMcpUrl(), `https://${sandbox.getHost(50005)}/mcp`);

  const token = await (await Sandbox.connect(sandbox.sandboxId)).getMcpToken();
  const response = await fetch(`${process.env.E2B_SANDBOX_URL}/mcp`, {
    method: "POST",
    headers: {
      "E2b-Sandbox-Id": sandbox.sandboxId,
      "E2b-Sandbox-Port": "50005",
      Authorization: `Bearer ${token}`,
    },
    body: JSON.stringify({ jsonrpc: "2.0", id: 7, method: "tools/list" }),
  });
  assert.deepEqual(await response.json(), { jsonrpc: "2.0", id: 7, result: { tools: [] } });
});

test("a server of Docker's catalogue is refused", async () => {
  await assert.rejects(Sandbox.create({ mcp: { duckduckgo: {} } }), /catalogue is not supported/);
});
