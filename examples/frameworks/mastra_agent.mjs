// A Mastra agent, with Areia as its workspace's sandbox and its model's endpoint.
//
// npm install @mastra/core @mastra/e2b
import { Agent } from "@mastra/core/agent";
import { Workspace } from "@mastra/core/workspace";
import { E2BSandbox } from "@mastra/e2b";

// Without a template, Mastra first builds one for mounting buckets.
const sandbox = new E2BSandbox({ template: "base" });
const workspace = new Workspace({ sandbox });
const agent = new Agent({
  id: "analyst",
  name: "Analyst",
  instructions: "Use the sandbox to work things out.",
  model: {
    id: "areia/auto",
    url: `${process.env.E2B_API_URL}/v1`,
    apiKey: process.env.E2B_API_KEY,
  },
  workspace,
});

try {
  await sandbox.writeFiles([{ path: "sales.txt", content: "120\n80\n45\n" }]);
  console.log((await agent.generate("Add up sales.txt.")).text);
} finally {
  await workspace.destroy();
}
