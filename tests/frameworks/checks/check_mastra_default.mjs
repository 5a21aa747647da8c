// With no options, Mastra builds a template that has s3fs.
import { E2BSandbox } from "@mastra/e2b";

const sandbox = new E2BSandbox();
process.stdout.write((await sandbox.executeCommand("command -v s3fs")).stdout);
await sandbox._destroy();
