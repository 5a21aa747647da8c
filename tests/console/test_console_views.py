"""Each view, used as a person would."""

import re

import e2b
from console_tools import answer, download, press, review, runs, screen_of, upload, visit
from playwright.sync_api import expect

from harness import ROOT, wait_until
from harness.providers import Reply

CHART = """
import matplotlib.pyplot as plt
from areia_kernel.tables import read

df = read("vendas.csv")
sales = df.pivot_table("valor", df["data"].dt.to_period("M"), "regiao", aggfunc="sum")
sales.to_csv("/out/monthly.csv")
sales.plot(figsize=(9, 2.8), xlabel="").legend(loc="upper left", ncols=3, frameon=False)
plt.show()
"""
DROP = """([name, text]) => {
    const dataTransfer = new DataTransfer();
    dataTransfer.items.add(new File([text], name));
    document.querySelector("form").dispatchEvent(new DragEvent("drop", {dataTransfer}));
}"""


def test_a_task_from_files_to_results_and_a_follow_up(page, team, model):
    team.admin("credits", "add", "25")
    model.script(
        runs(CHART), Reply("Here is the chart. The **monthly sums** are in `monthly.csv`.")
    )
    page.locator("input[type=file]").set_input_files(ROOT / "examples/vendas.csv")
    page.get_by_label("What do you want done?").fill("Monthly sales by region, as a line chart")
    review(page, "tasks")
    page.keyboard.press("Control+Enter")

    expect(page.get_by_label("Answer").locator("strong")).to_have_text("monthly sums")
    expect(page.get_by_label("Follow up")).to_be_visible()
    assert page.locator(".cell img").evaluate("image => image.naturalWidth") > 300
    [task] = team.call("GET", "/areia/v1/tasks").json()
    cost = f"{task['usage']['cost']:f}".rstrip("0")
    expect(page.locator(".facts")).to_contain_text(f"{cost} credits")
    saved = team.call("GET", f"/areia/v1/tasks/{task['taskID']}/files/1").content
    assert download(page, "Download monthly.csv") == ("monthly.csv", saved)
    assert b"pivot_table" in download(page, "Download code")[1]
    review(page, "task")

    odd = "relatório “final” " + "x" * 120 + ".txt"
    model.script(runs(f"print(open('vendas.csv').readline(), open({odd!r}).read())"), Reply("Done"))
    page.evaluate(DROP, [odd, "dropped text"])
    page.get_by_label("Follow up").fill("again")
    page.get_by_label("Model").select_option("coder")
    press(page, "Run")
    expect(page.get_by_role("link", name="An earlier task")).to_be_visible()
    expect(page.locator(".output")).to_contain_text(re.compile("regiao.*dropped text", re.DOTALL))
    expect(page.get_by_label("Follow up")).to_be_visible()

    press(page, "Credits", "link")
    expect(page.locator(".bar")).not_to_have_count(0)
    expect(page.get_by_role("cell", name="coder")).to_be_visible()
    review(page, "credits")
    page.get_by_label("Grouping").select_option("task")
    expect(page.get_by_role("link", name=task["taskID"])).to_be_visible()
    assert b"coder" in download(page, "Export CSV")[1]
    press(page, "Models", "link")
    expect(page.get_by_role("row", name="coder").first).to_contain_text("tools, images")
    review(page, "models")


def test_a_running_task_is_followed_across_a_lost_connection_and_stopped(page, model):
    model.script(runs("import time; print('once', flush=True); time.sleep(600)"))

    def cut_short(route):
        route.fulfill(body='id: 1\ndata: {"type": "notice", "text": "before the cut"}\n\n')

    page.route("**/events?after=0", cut_short)
    page.get_by_label("What do you want done?").fill("wait")
    with page.expect_request("**/events?after=1"):
        press(page, "Run")
    expect(page.locator(".output")).to_have_text("once")
    expect(page.get_by_text("before the cut")).to_have_count(1)
    press(page, "Stop")
    expect(page.locator(".facts .badge")).to_have_text("cancelled")
    press(page, "Delete")
    answer(page, "Delete")
    expect(page.get_by_text("No tasks yet.")).to_be_visible()


def test_a_refused_task_keeps_what_was_typed(page, team):
    team.admin("credits", "add", "0")
    page.get_by_label("What do you want done?").fill("my long request")
    press(page, "Run")
    expect(page.get_by_role("alert")).to_contain_text("credits")
    expect(page.get_by_label("What do you want done?")).to_have_value("my long request")


def test_a_sandbox_from_its_start_to_its_receipt(page):
    press(page, "Sandboxes", "link")
    expect(page.get_by_text("No sandbox is running")).to_be_visible()
    sandbox = e2b.Sandbox.create(metadata={"purpose": "demo"})
    expect(page.get_by_role("row", name=sandbox.sandbox_id)).to_contain_text("of 1 GB")
    review(page, "sandboxes")
    press(page, sandbox.sandbox_id, "link")
    expect(page.get_by_text(re.compile(r"Memory: [\d.]+ .?B"))).to_be_visible()
    review(page, "sandbox")

    press(page, "Terminal", "tab")
    expect(screen_of(page)).to_contain_text("$")
    page.keyboard.type("echo $((6 * 7))x | tee typed.txt; ls /\n")
    expect(screen_of(page)).to_contain_text("42x")
    review(page, "terminal")
    page.set_viewport_size({"width": 390, "height": 800})
    page.keyboard.type("until [ $(stty size | cut -d' ' -f2) -lt 50 ]; do sleep .1; done; ")
    page.keyboard.type("echo narrow$?\n")
    expect(screen_of(page)).to_contain_text("narrow0")
    page.keyboard.press("Shift+Escape")
    expect(page.get_by_text("Shift+Escape moves")).to_be_focused()

    press(page, "Files", "tab")
    assert download(page, "Download typed.txt") == ("typed.txt", b"42x\n")
    upload(page, "a #1 & ü?.bin", bytes(range(256)))
    expect(page.get_by_role("button", name="a #1 & ü?.bin", exact=True)).to_be_visible()
    assert sandbox.files.read("a #1 & ü?.bin", format="bytes") == bytes(range(256))
    review(page, "files")
    press(page, "Log", "tab")
    expect(page.get_by_role("log")).to_contain_text("sandbox started")
    sandbox.commands.run("sleep 600", background=True).kill()
    expect(page.get_by_role("log")).to_contain_text("killed on request")
    review(page, "log")

    assert sandbox.commands.list()
    press(page, "Sandboxes", "link")
    wait_until(lambda: not sandbox.commands.list(), "the shell to be killed")
    press(page, sandbox.sandbox_id, "link")
    press(page, "Pause")
    expect(page.locator(".badge")).to_have_text("paused")
    assert sandbox.get_info().state == "paused"
    press(page, "Resume")
    press(page, "Fork")
    expect(page.get_by_role("heading", level=1)).not_to_have_text(sandbox.sandbox_id)
    press(page, "Files", "tab")
    press(page, "typed.txt")
    expect(page.get_by_role("dialog")).to_contain_text("42x")
    page.keyboard.press("Escape")
    press(page, "Kill")
    answer(page, "Kill")
    expect(page.locator(".badge")).to_have_text("ended")
    assert sandbox.is_running()

    sandbox.kill()
    press(page, "Sandboxes", "link")
    press(page, "Ended", "tab")
    press(page, sandbox.sandbox_id, "link")
    press(page, "Receipt", "tab")
    expect(page.get_by_role("row", name="/home/user/typed.txt")).to_contain_text("created")
    review(page, "receipt")


def test_a_build_without_xterm_says_so(page):
    absent = {"body": "export default null;", "content_type": "text/javascript"}
    cors = {"Access-Control-Allow-Origin": "*"}
    page.context.route("**/xterm.js", lambda route: route.fulfill(headers=cors, **absent))
    press(page, "Sandboxes", "link")
    press(page, "New sandbox")
    page.get_by_label("Template").select_option("base")
    answer(page, "Create")
    press(page, "Terminal", "tab")
    expect(page.get_by_text("built without xterm.js")).to_be_visible()


def test_a_workspace_is_filled_and_restored(page):
    press(page, "Workspaces", "link")
    press(page, "New workspace")
    answer(page, "Create", name="sales", size="16")
    press(page, "sales", "link")
    upload(page, "preços.csv", "região;preço".encode("cp1252"))
    press(page, "preços.csv")
    expect(page.get_by_role("dialog")).to_contain_text("região;preço")
    review(page, "preview")
    press(page, "Close")

    press(page, "Checkpoints", "tab")
    press(page, "New checkpoint")
    answer(page, "Create", name="first")
    press(page, "Files", "tab")
    upload(page, "preços.csv", b"other")
    answer(page, "Replace")
    expect(page.get_by_role("cell", name="5 B")).to_be_visible()
    press(page, "Delete preços.csv")
    answer(page, "Delete")
    expect(page.get_by_text("This folder is empty")).to_be_visible()

    press(page, "Checkpoints", "tab")
    press(page, "Restore first")
    answer(page, "Restore")
    press(page, "Files", "tab")
    assert download(page, "Download preços.csv")[1] == "região;preço".encode("cp1252")
    review(page, "workspace")


def test_a_workspace_with_its_own_key_asks_for_it(page, team):
    key = "k" * 32
    body = {"name": "mine", "sizeMB": 16}
    team.call("POST", "/volumes", json=body, headers={"X-Areia-Workspace-Key": key})
    visit(page, "workspaces", "mine")
    press(page, "Unlock")
    page.get_by_label("The workspace's key").fill("w" * 32)
    page.keyboard.press("Enter")
    expect(page.get_by_role("dialog").get_by_role("alert")).to_contain_text("key")
    answer(page, "Unlock", key=key)
    expect(page.get_by_text("This folder is empty")).to_be_visible()
    assert key not in page.evaluate("JSON.stringify([localStorage, sessionStorage])")


def test_a_secret_is_saved_by_keyboard_alone_and_never_shown(page):
    expect(page.get_by_text("No tasks yet.")).to_be_visible()
    for _ in range(5):  # the link that skips the navigation, and four sections
        page.keyboard.press("Tab")
    page.keyboard.press("Enter")
    expect(page.get_by_text("No secrets yet.")).to_be_visible()
    page.keyboard.press("Tab")
    page.keyboard.press("Enter")
    for text in "token", "hunter2\n", "":
        page.keyboard.type(text)
        page.keyboard.press("Tab")
    review(page, "secret")
    page.keyboard.press("Enter")

    expect(page.get_by_role("cell", name="token", exact=True)).to_be_visible()
    expect(page.get_by_role("button", name="New secret")).to_be_focused()
    assert "hunter2" not in page.content()
    with e2b.Sandbox.create(metadata={"areia.secrets": "token"}) as sandbox:
        assert sandbox.commands.run("printenv token TOKEN || true").stdout == "hunter2\n"


def test_a_key_is_made_and_revoked(page, team):
    press(page, "Keys", "link")
    press(page, "New key")
    answer(page, "Create", label="ci")
    key = page.get_by_label("It will not be shown again").input_value()
    press(page, "Close")
    assert team.call("GET", "/sandboxes", key).status_code == 200
    expect(page.get_by_role("row")).to_have_count(3)
    review(page, "keys")
    press(page, "Revoke ci")
    answer(page, "Revoke")
    assert team.call("GET", "/sandboxes", key).status_code == 401


def test_a_failed_build_shows_its_log(page):
    recipe = e2b.Template().from_template("base").run_cmd("echo $((6 * 7))x; exit 3")
    e2b.Template.build_in_background(recipe, "tools")
    press(page, "Templates", "link")
    expect(page.get_by_role("row", name="base").first).to_contain_text("built in")
    expect(page.get_by_role("link", name="tools")).to_be_visible()
    review(page, "templates")
    press(page, "tools", "link")
    expect(page.get_by_role("log")).to_contain_text("42x")
    expect(page.get_by_role("alert")).to_contain_text("3")
    review(page, "build")
