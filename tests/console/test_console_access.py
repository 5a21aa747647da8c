"""Links, sessions, and the keys that a team makes."""

from concurrent.futures import ThreadPoolExecutor

import pytest
from console_tools import DOMAIN, SESSION, TOKEN, answer, press, review
from playwright.sync_api import expect

from harness import wait_until
from harness.providers import Reply

KEYS = "/areia/v1/keys"


def id_of(team, key):
    return team.call("GET", SESSION, key).json()["keyID"]


def age_sessions(server, ms):
    server.query("UPDATE console_sessions SET expires_ms = expires_ms - ?", ms)


def test_open_starts_the_browser_without_the_key(server, tmp_path):
    browser, seen = tmp_path / "browser", tmp_path / "seen"
    browser.write_text(f'#!/bin/sh\necho "$1$E2B_API_KEY" >{seen}.new; mv {seen}.new {seen}\n')
    browser.chmod(0o755)
    done = server.cli("open", env={"BROWSER": str(browser)})
    wait_until(seen.exists, "the browser to start")
    assert seen.read_text() == done.stdout
    assert done.stdout.startswith(f"{server.url}/console/#sign-in=")
    assert "Open this link" in server.cli("open", env={"BROWSER": "/no/such/program"}).stderr


@pytest.mark.sqlite
def test_a_link_works_once_and_only_hashes_are_stored(server, team):
    code = team.code()
    assert team.call("GET", "/sandboxes", code).status_code == 401
    with ThreadPoolExecutor(8) as pool:
        replies = list(pool.map(lambda _: team.call("POST", SESSION, code), range(8)))
    [token] = [reply.json()["token"] for reply in replies if reply.status_code != 401]

    assert team.call("GET", "/sandboxes", token).status_code == 200
    assert team.call("POST", SESSION, token).status_code == 401
    assert team.call("POST", "/areia/v1/console/links", token).status_code == 403
    stored = b"".join(file.read_bytes() for file in (server.data / "store").glob("areia.db*"))
    assert team.name.encode() in stored
    assert code.encode() not in stored and token.encode() not in stored


def test_links_and_sessions_expire(server, team):
    early, late = team.code(), team.code()
    age_sessions(server, 60_000)
    token = team.call("POST", SESSION, early).json()["token"]
    age_sessions(server, 4 * 60_000)
    assert "expired" in team.call("POST", SESSION, late).json()["message"]
    assert team.call("GET", SESSION, token).status_code == 200
    age_sessions(server, 7 * 86_400_000)
    assert team.call("GET", SESSION, token).status_code == 401


def test_the_page_follows_its_session(page, make_page, server, team):
    assert "sign-in" not in page.url
    token = page.evaluate(TOKEN)
    press(page, "Sign out")
    expect(page.get_by_text("areia open")).to_be_visible()
    assert team.call("GET", SESSION, token).status_code == 401

    page.goto(link := team.link())
    expect(page.get_by_text("No tasks yet.")).to_be_visible()
    second = make_page()
    second.goto(link)
    expect(second.get_by_role("alert")).to_contain_text("has been used")
    review(second, "sign-in")

    server.admin("key", "revoke", team.key)
    expect(page.get_by_text("areia open")).to_be_visible()


def test_a_link_of_another_team_asks_first(page, team, make_team):
    other = make_team()
    page.goto(other.link())
    press(page, "Cancel")
    expect(page.get_by_title("Team")).to_have_text(team.name)
    page.goto(other.link())
    answer(page, "Switch")
    expect(page.get_by_title("Team")).to_have_text(other.name)


@pytest.mark.parametrize(
    "headers",
    [
        {"Origin": f"http://8000-sandbox.{DOMAIN}"},
        {"Origin": "http://127.0.0.1:1"},
        {"Origin": "null"},
        {"Sec-Fetch-Site": "same-site"},
        {"Host": "rebound.test", "Origin": "http://rebound.test"},
        {"Host": f"api.{DOMAIN}.rebound.test"},
    ],
)
def test_a_session_serves_only_the_consoles_origin(server, team, headers):
    own = {"Origin": server.url, "Sec-Fetch-Site": "same-origin"}
    code = team.code()
    assert team.call("POST", SESSION, code, headers).status_code == 403
    token = team.call("POST", SESSION, code, own).json()["token"]
    assert team.call("POST", KEYS, token, headers).status_code == 403
    assert team.call("POST", KEYS, token, own).status_code == 201
    assert team.call("GET", KEYS, team.key, headers).status_code == 200


def test_a_made_key_has_no_more_reach_than_its_maker(team, make_team):
    made, sibling = (team.call("POST", KEYS).json() for _ in range(2))
    token, maker_id = team.session(made["key"]), id_of(team, team.key)
    assert team.call("POST", KEYS, made["key"]).status_code == 403
    assert team.call("POST", KEYS, token).status_code == 403
    for target in maker_id, sibling["id"]:
        assert team.call("DELETE", f"{KEYS}/{target}", made["key"]).status_code == 403
    assert "label" in team.call("POST", KEYS, json={"label": "A b"}).json()["message"]

    stranger = make_team()
    assert stranger.call("DELETE", f"{KEYS}/{made['id']}").status_code == 404
    assert len(stranger.call("GET", KEYS).json()) == 1
    assert [key["madeBy"] for key in team.call("GET", KEYS).json()] == [None, maker_id, maker_id]

    assert team.call("DELETE", f"{KEYS}/{maker_id}").status_code == 204
    for credential in made["key"], sibling["key"], token:
        assert team.call("GET", KEYS, credential).status_code == 401


def test_a_made_key_spends_under_its_makers_cap(team, model):
    made = team.call("POST", KEYS).json()

    def chat(key):
        model.script(Reply("hello"))
        body = {"model": "coder", "messages": [{"role": "user", "content": "hi"}]}
        return team.call("POST", "/v1/chat/completions", key, json=body).status_code

    assert chat(made["key"]) == 200
    team.admin("credits", "cap", "0", "--key", id_of(team, team.key))
    assert chat(made["key"]) == chat(team.session()) == 402
    team.admin("credits", "cap", "1", "--key", made["id"])
    assert chat(made["key"]) == 200


def test_a_key_has_a_hundred_keys_and_a_hundred_links(team):
    assert [team.call("POST", KEYS).status_code for _ in range(101)] == [201] * 100 + [409]

    token, oldest = team.session(), team.code()
    for _ in range(99):
        newest = team.call("POST", "/areia/v1/console/links").json()["code"]
    assert team.call("POST", SESSION, oldest).status_code == 401
    assert team.call("POST", SESSION, newest).status_code == 201
    assert team.call("GET", SESSION, token).status_code == 200
