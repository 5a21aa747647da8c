// Every public commands, pty and git method of the JavaScript SDK.
import assert from "node:assert/strict";
import { after, test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";

import { CommandExitError, Sandbox, TimeoutError } from "e2b";

const sandbox = await Sandbox.create({ envs: { SHARED: "sandbox" } });
const { commands, files, git, pty } = sandbox;
after(() => sandbox.kill());

/** @param {string} command */
const output = async (command) => (await commands.run(command)).stdout;

/** @param {number} seconds */
const sleepers = async (seconds) => Number(await output(`pgrep -cfx 'sleep ${seconds}' || true`));

/** @param {() => Promise<boolean>} probe */
async function eventually(probe) {
  while (!(await probe())) await sleep(50);
}

test("run streams output and takes a user, a directory and variables", async () => {
  /** @type {string[]} */
  const seen = [];
  const result = await commands.run("echo $USER $PWD $SHARED $OWN; echo two >&2", {
    user: "root",
    cwd: "/tmp",
    envs: { OWN: "é" },
    onStdout: (text) => void seen.push(text),
    onStderr: (text) => void seen.push(text),
  });
  assert.deepEqual([result.stdout, result.stderr], ["root /tmp sandbox é\n", "two\n"]);
  assert.deepEqual(seen.sort(), [result.stdout, result.stderr]);
  await assert.rejects(commands.run("exit 3"), { exitCode: 3, error: "exit status 3" });
});

test("characters survive any cut", async () => {
  const text = await output(`python3 -c 'print("a" * 8191 + "€" * 5000, end="")'`);
  assert.equal(text, "a".repeat(8191) + "€".repeat(5000));
  assert.equal(await output(String.raw`printf '\xe2'`), "\ufffd");
});

test("stdin is sent, streamed and closed", async () => {
  const handle = await commands.run("cat", { background: true, stdin: true });
  await commands.sendStdin(handle.pid, "a");
  await handle.sendStdin("b");
  const input = commands.streamInput(handle.pid);
  await input.send("c");
  // It arrives while the stream is still open.
  await eventually(async () => handle.stdout === "abc");
  await input.send(new Uint8Array([100]));
  await input.close();
  await commands.closeStdin(handle.pid);
  assert.equal((await handle.wait()).stdout, "abcd");

  const other = await commands.run("wc -c", { background: true, stdin: true });
  await other.closeStdin();
  assert.equal((await other.wait()).stdout, "0\n");
});

test("kill reaches the whole job and nothing else", async () => {
  const doomed = await commands.run("sleep 601 & setsid sleep 601 & wait", { background: true });
  const spared = await commands.run("sleep 602", { background: true });
  await eventually(async () => (await sleepers(601)) === 2);

  assert.equal(await doomed.kill(), true);
  await assert.rejects(doomed.wait(), CommandExitError);
  assert.equal(await sleepers(601), 0);
  const listed = (await commands.list()).map(({ pid }) => pid);
  assert.deepEqual(listed, [spared.pid]);
  assert.equal(await commands.kill(spared.pid), true);
  assert.equal(await commands.kill(999999), false);
});

test("a timeout kills the command", async () => {
  await assert.rejects(commands.run("sleep 8; touch late", { timeoutMs: 1000 }), TimeoutError);
  await eventually(async () => (await sleepers(8)) === 0);
  assert.equal(await files.exists("late"), false);
});

test("output waits for a client that comes back", async () => {
  const first = await commands.run("read; echo kept", { background: true, stdin: true });
  await first.disconnect();
  await commands.run("sleep 0.3");
  await commands.sendStdin(first.pid, "\n");
  await eventually(async () => (await commands.list()).length === 0);
  assert.equal((await (await commands.connect(first.pid)).wait()).stdout, "kept\n");
});

test("a terminal is made, rejoined, resized, typed in and killed", async () => {
  let screen = "";
  /** @param {Uint8Array} bytes */
  const onData = (bytes) => void (screen += Buffer.from(bytes).toString());
  const first = await pty.create({ cols: 80, rows: 24, onData });
  await pty.sendInput(first.pid, Buffer.from("stty size\n"));
  await eventually(async () => screen.includes("24 80"));
  await first.disconnect();

  const second = await pty.connect(first.pid, { onData });
  await pty.resize(first.pid, { cols: 132, rows: 50 });
  const input = pty.streamInput(first.pid);
  await input.send("stty size\n");
  await input.close();
  await eventually(async () => screen.includes("50 132"));

  assert.equal(await pty.kill(first.pid), true);
  await assert.rejects(second.wait(), { exitCode: -1 });
});

test("git", async () => {
  const [origin, work, copy] = ["/home/user/origin.git", "/home/user/work", "/home/user/copy"];
  /** @param {string} text */
  async function commit(text) {
    await files.write(`${work}/file`, text);
    await git.add(work);
    await git.commit(work, text);
  }

  await git.configureUser("Ana", "ana@example.test");
  await git.setConfig("init.defaultBranch", "main");
  assert.equal(await git.getConfig("init.defaultBranch"), "main");
  await git.init(origin, { bare: true });
  await git.init(work);
  await commit("first");

  await files.write(`${work}/file`, "changed");
  await git.add(work);
  await git.reset(work, { mode: "mixed" });
  await git.restore(work, { paths: ["file"] });
  assert.equal((await git.status(work)).isClean, true);

  await git.createBranch(work, "topic");
  await git.checkoutBranch(work, "main");
  await git.deleteBranch(work, "topic");
  assert.deepEqual((await git.branches(work)).branches, ["main"]);

  await git.remoteAdd(work, "origin", origin);
  assert.equal(await git.remoteGet(work, "origin"), origin);
  await git.push(work, { remote: "origin", branch: "main" });
  await git.clone(origin, { path: copy });
  await commit("second");
  await git.push(work);
  await git.pull(copy);
  assert.equal(await files.read(`${copy}/file`), "second");

  await git.dangerouslyAuthenticate({ username: "ana", password: "pw", host: "git.example.test" });
  assert.match(await files.read(".git-credentials"), /ana:pw@git\.example\.test/);
});
