"""What sandboxes and models send never acts on the console's origin.

Each probe also runs with its protection off, and must succeed there."""

import re

import e2b
import pytest
from console_tools import DOMAIN, TOKEN, answer, press, runs, screen_of, visit
from playwright.sync_api import Error, expect

from harness import wait_until
from harness.providers import Reply

MARK = "localStorage.marked=1"
MARKUP = f"<img src=x: onerror={MARK}>"
PAGE = f"<p>shown</p><script>{MARK}</script>"
SVG = f'<svg xmlns="http://www.w3.org/2000/svg" width="9" height="9" onload="{MARK}"/>'
WEB_APP = f"""
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(200)
        self.send_header("Content-Type", "text/html")
        self.send_header("Cache-Control", "max-age=600")
        self.send_header("Access-Control-Allow-Origin", "*")
        self.send_header("Set-Cookie", "planted=1; Domain={DOMAIN}")
        self.end_headers()
        self.wfile.write({PAGE!r}.encode())

ThreadingHTTPServer(("", 8000), Handler).serve_forever()
"""


def is_marked(page):
    return page.evaluate("'marked' in localStorage")


def weaken(page, file, old, new):
    """Serves one of the console's files with a protection taken out."""

    def edit(route):
        response = route.fetch()
        assert old in response.text()
        route.fulfill(response=response, body=response.text().replace(old, new))

    page.context.route(f"**/console/{file}", edit)


def without(headers, *names):
    return {name: value for name, value in headers.items() if name not in names}


@pytest.fixture
def sandbox(team):
    with e2b.Sandbox.create(metadata={MARKUP: MARKUP}) as created:
        yield created


@pytest.fixture
def web_app(server, sandbox):
    sandbox.files.write("app.py", WEB_APP)
    sandbox.commands.run("python3 app.py", background=True)
    host = {"Host": sandbox.get_host(8000)}
    wait_until(lambda: server.request("GET", "/", headers=host).is_success, "the app to listen")
    return sandbox


def test_names_and_output_stay_text(make_page, team, sandbox, model):
    sandbox.files.write(MARKUP, MARKUP)
    code = f"print({MARKUP!r}); open({'/out/' + MARKUP!r}, 'w').write('x')"
    model.script(runs(code, MARKUP), Reply(f"{MARKUP} [link](javascript:{MARK})"))
    task = team.call("POST", "/areia/v1/tasks", json={"prompt": MARKUP}).json()["taskID"]
    as_text = "parent.append(child instanceof Node ? child : `${child}`)"
    as_markup = "child instanceof Node ? parent.append(child) : "
    as_markup += "parent.insertAdjacentHTML('beforeend', child)"

    page = make_page(bypass_csp=True)
    team.sign_in(page)
    visit(page, "tasks", task)
    expect(page.get_by_label("Follow up")).to_be_visible()
    # The prompt, the model's words, its code twice, the output, the answer and the file.
    assert page.locator("main").inner_text().count(MARKUP) == 7
    expect(page.locator("main img, .answer a")).to_have_count(0)
    visit(page, "sandboxes", sandbox.sandbox_id)
    expect(page.get_by_text(MARKUP)).to_have_count(2)
    press(page, "Files", "tab")
    press(page, MARKUP)
    expect(page.get_by_role("dialog").get_by_text(MARKUP)).to_have_count(2)
    expect(page.locator("main img, dialog img")).to_have_count(0)
    assert not is_marked(page)

    # With a mistake in the console, its policy still holds.
    page = make_page()
    weaken(page, "lib/dom.js", as_text, as_markup)
    with page.expect_event("pageerror", lambda error: "TrustedHTML" in error.message):
        page.goto(team.link())

    page = make_page(bypass_csp=True)
    weaken(page, "lib/dom.js", as_text, as_markup)
    team.sign_in(page)
    visit(page, "tasks", task)
    page.wait_for_function("'marked' in localStorage")


@pytest.mark.parametrize("protected", [True, False])
def test_html_and_svg_are_inert_even_when_opened_by_themselves(make_page, team, sandbox, protected):
    sandbox.files.write("a.html", PAGE)
    sandbox.files.write("a.svg", SVG)
    page = make_page(bypass_csp=True)
    if not protected:
        weaken(page, "lib/transfer.js", "application/octet-stream", "image/svg+xml")
    team.sign_in(page)
    visit(page, "sandboxes", sandbox.sandbox_id)
    press(page, "Files", "tab")
    press(page, "a.html")
    expect(page.get_by_role("dialog")).to_contain_text(PAGE)
    press(page, "Close")
    press(page, "a.svg")
    picture = page.get_by_role("img", name="a.svg")
    expect(picture).to_have_js_property("naturalWidth", 9)
    tab = page.context.new_page()
    tab.goto(picture.get_attribute("src"))
    assert tab.evaluate("origin") == "null"
    press(page, "Close")
    assert not is_marked(page)

    with page.expect_download() as started:
        press(page, "Download a.svg")
    if protected:
        with pytest.raises(Error, match="Download is starting"):
            tab.goto(started.value.url)
        assert not is_marked(page)
    else:
        tab.goto(started.value.url)
        page.wait_for_function("'marked' in localStorage")


def test_bytes_on_the_apis_origin_are_no_page_of_it(make_page, team, sandbox, model):
    sandbox.files.write("a.html", PAGE)
    volume = team.call("POST", "/volumes", json={"name": "v", "sizeMB": 16}).json()
    in_volume = f"/volumecontent/{volume['volumeID']}/file?path=/a.html"
    bearer = {"Authorization": f"Bearer {volume['token']}"}
    team.call("PUT", in_volume, headers=bearer, content=PAGE).raise_for_status()
    routing = {"E2b-Sandbox-Id": sandbox.sandbox_id, "E2b-Sandbox-Port": "49983"}
    routing["X-Access-Token"] = sandbox._envd_access_token
    replies = [
        team.call("GET", sandbox.download_url("a.html")),
        team.call("GET", in_volume, headers=bearer),
        team.call("GET", "/files?path=a.html", headers=routing),
    ]
    page = make_page()

    def origin_of(reply, *removed):
        # A guest is hostile, so it may call the bytes a page.
        headers = without(reply.headers, "content-disposition", *removed)
        headers["content-type"] = "text/html"
        page.route("**/bytes", lambda route: route.fulfill(headers=headers, body=reply.text))
        page.goto(f"{team.server.url}/bytes")
        expect(page.get_by_text("shown")).to_be_visible()
        return page.evaluate("origin")

    for reply in replies:
        assert reply.headers["Cache-Control"] == "no-store"
        assert origin_of(reply) == "null"
        assert origin_of(reply, "content-security-policy") == team.server.url

    # The gateway alone chooses the fields of a task's file.
    model.script(runs(f"open('/out/a.html', 'w').write({PAGE!r})"), Reply("Done"))
    order = {"prompt": "write", "workspace": False}
    task = "/areia/v1/tasks/" + team.call("POST", "/areia/v1/tasks", json=order).json()["taskID"]
    team.call("GET", f"{task}/events")
    page.set_extra_http_headers({"X-API-Key": team.key})
    with pytest.raises(Error, match="Download is starting"):
        page.goto(f"{team.server.url}{task}/files/1")
    assert origin_of(team.call("GET", f"{task}/files/1")) == team.server.url


def test_a_port_preview_gets_nothing_of_the_console(make_page, server, team, web_app):
    page = make_page()
    team.sign_in(page, f"api.{DOMAIN}")
    console, token = f"http://api.{DOMAIN}:{server.port}", page.evaluate(TOKEN)
    visit(page, "sandboxes", web_app.sandbox_id)
    press(page, "Open a port")
    with page.context.expect_page() as opened:
        answer(page, "Open")
    preview = opened.value
    expect(preview.get_by_text("shown")).to_be_visible()

    # Its script runs, and its cookie reaches the console's host, to no effect.
    assert is_marked(preview) and not is_marked(page)
    assert page.evaluate("document.cookie") == "planted=1"
    assert preview.evaluate(f"[opener, {TOKEN}]") == [None, None]

    # The routing header gets it past the preflight, whose answer the browser then remembers.
    forge = """async ([url, token]) => {
        const post = (headers) => fetch(url, {method: "POST", headers}).catch(() => {});
        await fetch(url, {method: "POST", mode: "no-cors", credentials: "include"});
        await post({"E2b-Sandbox-Id": "none"});
        await post({"X-API-Key": token});
    }"""
    preview.evaluate(forge, [f"{console}/areia/v1/keys", token])
    assert len(team.call("GET", "/areia/v1/keys").json()) == 1
    page.evaluate(forge, [f"{console}/areia/v1/keys", token])
    assert len(team.call("GET", "/areia/v1/keys").json()) == 2

    embed = """src => new Promise(onload =>
        document.body.append(Object.assign(document.createElement("iframe"), {src, onload})))"""
    for path, is_framed in ("/console/", False), ("/health", True):
        preview.evaluate(embed, console + path)
        assert (preview.frames[-1].evaluate("origin") == console) == is_framed


@pytest.mark.parametrize(("host", "protected"), [("api", True), ("other", False)])
def test_a_neighbour_cannot_plant_a_page_in_the_cache(make_page, server, web_app, host, protected):
    """Under a host that is not the console's, a routed response keeps its own fields."""
    page = make_page()
    target = f"http://{host}.{DOMAIN}:{server.port}/console/"
    routing = {"E2b-Sandbox-Id": web_app.sandbox_id, "E2b-Sandbox-Port": "8000"}
    page.goto(f"http://{web_app.get_host(8000)}/")
    plant = "async ([url, headers]) => (await fetch(url, {headers})).text()"
    assert page.evaluate(plant, [target, routing]) == PAGE

    page.goto(target)
    expect(page.get_by_text("Sign in to Areia" if protected else "shown")).to_be_visible()
    assert is_marked(page) != protected


def test_a_rebound_name_gets_no_console(make_page, server):
    page = make_page()
    for host, status in ("rebound.test", 403), (DOMAIN, 200), ("localhost", 200):
        assert page.goto(f"http://{host}:{server.port}/").status == status


def test_the_terminal_has_no_origin(page, make_page, team, sandbox):
    def reads_the_token(tab):
        visit(tab, "sandboxes", sandbox.sandbox_id)
        press(tab, "Terminal", "tab")
        expect(screen_of(tab)).to_contain_text("$")
        tab.keyboard.type(f"clear; echo '{MARKUP}'$?\n")
        expect(screen_of(tab)).to_contain_text(re.compile(r"<img\ssrc=x:\s\S+>\d"))
        return tab.frames[1].evaluate(f"try {{ !!parent.{TOKEN} }} catch {{ false }}")

    assert not reads_the_token(page)
    assert not is_marked(page)

    weak = make_page(bypass_csp=True)
    weaken(weak, "views/terminal.js", '"allow-scripts"', "null")
    team.sign_in(weak)
    assert reads_the_token(weak)
