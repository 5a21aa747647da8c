import os
from pathlib import Path

from playwright.sync_api import expect

from harness.providers import Reply

DOMAIN = "areia.test"
SESSION = "/areia/v1/console/session"
TOKEN = "localStorage.getItem('areia.session.1')"


class Team:
    def __init__(self, server, name):
        self.server, self.name = server, name
        server.admin("team", "create", name)
        self.key = self.new_key()

    def new_key(self):
        made = self.server.admin("key", "create", "--team", self.name, "--label", "laptop")
        return made.stdout.strip()

    def admin(self, *args):
        return self.server.admin(*args, "--team", self.name)

    def call(self, method, path, key=None, headers=None, **options):
        headers = {"X-API-Key": key or self.key, **(headers or {})}
        return self.server.request(method, path, headers=headers, **options)

    def link(self, key=None):
        done = self.server.cli("open", "--print", env={"E2B_API_KEY": key or self.key})
        return done.stdout.strip()

    def code(self, key=None):
        return self.link(key).split("#sign-in=")[1]

    def session(self, key=None):
        return self.call("POST", SESSION, self.code(key)).json()["token"]

    def sign_in(self, page, host="127.0.0.1"):
        page.goto(self.link().replace("127.0.0.1", host))
        expect(page.get_by_title("Team")).to_have_text(self.name)


def runs(code, text=""):
    return Reply(text, calls=[("run_python", {"code": code})], usage=(1850, 240))


def visit(page, *segments):
    page.evaluate("address => { location.hash = address }", "/" + "/".join(segments))


def press(scope, name, role="button"):
    scope.get_by_role(role, name=name, exact=True).click()


def answer(page, verb, **fields):
    """Fills in the open dialog, by the fields' names, and submits it."""
    dialog = page.get_by_role("dialog")
    for name, value in fields.items():
        dialog.locator(f"[name={name}]").fill(value)
    title = dialog.get_attribute("aria-label")
    press(dialog, verb)
    expect(page.get_by_role("dialog", name=title)).to_have_count(0)


def download(page, name):
    with page.expect_download() as started:
        press(page, name)
    return started.value.suggested_filename, started.value.path().read_bytes()


def upload(page, name, content):
    file = {"name": name, "mimeType": "", "buffer": content}
    page.locator("input[type=file]").set_input_files(file)


def screen_of(page):
    return page.frame_locator("iframe").locator(".xterm-rows")


def review(page, name):
    """Checks that the view fits a phone. AREIA_SCREENSHOTS names a folder for pictures of it."""
    folder = os.environ.get("AREIA_SCREENSHOTS")
    for device, width in ("phone", 390), ("desktop", 1200):
        page.set_viewport_size({"width": width, "height": 800})
        assert page.evaluate("document.documentElement.scrollWidth") <= width
        for scheme in ("dark", "light") if folder else ():
            page.mouse.move(0, 0)
            page.emulate_media(color_scheme=scheme)
            page.screenshot(path=Path(folder, f"{name}-{device}-{scheme}.png"), full_page=True)
