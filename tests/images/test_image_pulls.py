"""The registry client: logging in, redirects, indexes, failures, and where it may connect."""

import base64
import hashlib
import json
import platform
import ssl
import subprocess
import time
from contextlib import closing
from urllib.parse import parse_qs, urlsplit

import e2b
import pytest
from image_lab import PORTS

from harness.images import HTPASSWD, PASSWORD, USERNAME, Registry, member, run, tar

BASIC = "Basic " + base64.b64encode(f"{USERNAME}:{PASSWORD}".encode()).decode()
ARCHITECTURE = {"x86_64": "amd64", "aarch64": "arm64"}[platform.machine()]


def digest(data):
    return "sha256:" + hashlib.sha256(data).hexdigest()


def signed_token(certificate, repository):
    def encode(value):
        data = value if isinstance(value, bytes) else json.dumps(value).encode()
        return base64.urlsafe_b64encode(data).rstrip(b"=")

    chain = [base64.b64encode(ssl.PEM_cert_to_DER_cert(certificate.read_text())).decode()]
    access = [{"type": "repository", "name": repository, "actions": ["pull"]}]
    claims = {"iss": "test", "aud": "lab", "exp": int(time.time()) + 600, "access": access}
    text = encode({"alg": "RS256", "typ": "JWT", "x5c": chain}) + b"." + encode(claims)
    sign = ["openssl", "dgst", "-sha256", "-sign", certificate.with_name("key.pem")]
    return (text + b"." + encode(subprocess.check_output(sign, input=text))).decode()


def test_basic_auth(lab, cleanup):
    (lab.folder / "htpasswd").write_text(HTPASSWD)
    auth = {"htpasswd": {"realm": "lab", "path": str(lab.folder / "htpasswd")}}
    registry = Registry(lab.folder, lab.network, PORTS["basic"], auth)
    cleanup.enter_context(closing(registry))
    name = lab.publish()
    reference = f"{registry.address}/{name}"

    assert "needs a username and password" in lab.refusal(reference)
    refusal = lab.refusal(reference, USERNAME, "guess")
    assert "username or password is wrong" in refusal and "guess" not in refusal
    lab.build(reference, USERNAME, PASSWORD)
    assert lab.has_layer(lab.top_layer(name))


def test_token_auth(lab, cleanup, make_front):
    public, private = lab.publish(), lab.publish()

    def issue(request):
        repository = parse_qs(urlsplit(request.path).query)["scope"][0].split(":")[1]
        allowed = repository == public or request.headers["Authorization"] == BASIC
        token = signed_token(lab.certificate, repository if allowed else "nothing")
        return request.answer(200, json.dumps({"token": token}).encode())

    tokens = make_front("tokens", meddle=issue)
    auth = {"realm": f"http://{tokens.address}/token", "service": "lab", "issuer": "test"}
    auth["rootcertbundle"] = str(lab.certificate)
    registry = Registry(lab.folder, lab.network, PORTS["token"], {"token": auth})
    cleanup.enter_context(closing(registry))

    lab.build(f"{registry.address}/{public}")
    assert len(tokens.requests) == 1
    assert "needs a username and password" in lab.refusal(f"{registry.address}/{private}")
    lab.build(f"{registry.address}/{private}", USERNAME, PASSWORD)
    assert lab.has_layer(lab.top_layer(private))


def redirecting_to(url):
    def meddle(request):
        if request.headers["Authorization"] != BASIC:
            return request.answer(401, WWW_Authenticate='Basic realm="lab"')
        return "/blobs/" in request.path and request.answer(307, Location=url + request.path)

    return meddle


def test_a_redirect_carries_no_password(lab, make_front):
    name, storage = lab.publish(), make_front("storage")
    front = make_front(meddle=redirecting_to(f"http://{storage.address}"))
    lab.build(f"{front.address}/{name}", USERNAME, PASSWORD)
    layer = lab.top_layer(name)
    assert [headers["Authorization"] for headers in front.headers_for(layer)] == [BASIC]
    assert [headers["Authorization"] for headers in storage.headers_for(layer)] == [None]


def test_a_redirects_target_cannot_ask_for_the_password(lab, make_front):
    challenge = f'Bearer realm="http://127.0.0.1:{PORTS["storage"]}/token"'
    storage = make_front(
        "storage", meddle=lambda each: each.answer(401, WWW_Authenticate=challenge)
    )
    front = make_front(meddle=redirecting_to(f"http://{storage.address}"))
    assert "401" in lab.refusal(f"{front.address}/{lab.publish()}", USERNAME, PASSWORD)
    assert storage.requests and not storage.headers_for("/token")


def test_addresses_obey_the_rules_of_egress(lab, make_front):
    """The two servers differ only in that the operator has allowed 127.0.0.2."""
    name = lab.publish()
    closed = make_front("unlisted", tls=True)
    allowed = make_front("unlisted", tls=True, host="127.0.0.2")
    front = make_front(meddle=redirecting_to(f"https://{closed.address}"))

    for registry in closed.address, f"localhost:{PORTS['unlisted']}", front.address:
        assert "its address is loopback" in lab.refusal(f"{registry}/{name}", USERNAME, PASSWORD)
    assert closed.requests == []
    lab.build(f"{allowed.address}/{name}")
    assert allowed.headers_for(lab.top_layer(name))


def test_tls_is_not_given_up(lab, make_front):
    plain = make_front("front", host="127.0.0.2")
    secure = make_front(
        "unlisted", tls=True, host="127.0.0.2", meddle=redirecting_to(f"http://{plain.address}")
    )
    name = lab.publish()
    assert "without TLS" in lab.refusal(f"{secure.address}/{name}", USERNAME, PASSWORD)
    assert "needs --insecure-registry" in lab.refusal(f"{plain.address}/{name}")
    assert plain.requests == []


def test_a_mirror_that_is_mistyped_stops_the_server(lab, tmp_path):
    flags = "--data", tmp_path / "data", "--registry-mirror", "mirror.test"
    assert "wants REGISTRY=URL" in lab.server.cli("serve", *flags, check=False).stderr


def test_a_mirror_comes_first(lab, make_front):
    origin = make_front("mirrored")
    lab.build(f"{origin.address}/{lab.publish()}")
    assert origin.requests == []
    assert "404: not found" in lab.refusal(f"{origin.address}/missing")
    assert origin.requests


def test_the_operators_proxy_is_used(lab, make_front, make_server):
    proxy, name = make_front(), lab.publish()
    unreachable = f"127.0.0.1:{PORTS['storage']}"
    flags = ["--upstream-proxy", f"http://a:b@{proxy.address}", "--no-proxy", "none.test"]
    make_server(*flags, "--insecure-registry", unreachable, network=lab.network)
    lab.build(f"{unreachable}/{name}")
    assert proxy.headers_for(lab.top_layer(name))[0]["Proxy-Authorization"] == "Basic YTpi"
    assert "its address is loopback" in lab.refusal(f"127.0.0.1:{PORTS['unlisted']}/{name}")


def test_an_index_leads_to_this_hosts_image(lab, make_front):
    ours = lab.publish(tar(member("which", b"ours")))
    manifest = run("skopeo", "inspect", "--raw", lab.layout.source(ours))

    def entry(architecture, data=b"other", **more):
        return {
            "digest": digest(data),
            "platform": {"os": "linux", "architecture": architecture, **more},
        }

    indexes = {
        "many": [entry("s390x"), entry(ARCHITECTURE, variant="v9"), entry(ARCHITECTURE, manifest)],
        "foreign": [entry("s390x")],
    }

    def serve(request):
        entries = indexes.get(request.path.rpartition("/")[2])
        return entries and request.answer(200, json.dumps({"manifests": entries}).encode())

    front = make_front(meddle=serve)
    with e2b.Sandbox.create(lab.build(f"{front.address}/{ours}:many")) as sandbox:
        assert sandbox.files.read("/which") == "ours"
    assert "there is: linux/s390x" in lab.refusal(f"{front.address}/{ours}:foreign")


@pytest.mark.parametrize("part", ["manifest", "configuration", "layer"])
def test_a_wrong_digest_is_refused(lab, make_front, part):
    name = lab.publish()
    pinned = digest(run("skopeo", "inspect", "--raw", lab.layout.source(name)))
    config, layer = lab.layout.manifest(name)["config"]["digest"], lab.top_layer(name)
    target = {"manifest": pinned, "configuration": config, "layer": layer}[part]

    def flip_a_bit(request):
        status, body = request.upstream()
        flipped = body[:-99] + bytes([body[-99] ^ 1]) + body[-98:]
        return request.answer(status, flipped if target in request.path else body)

    refusal = lab.refusal(f"{make_front(meddle=flip_a_bit).address}/{name}@{pinned}")
    assert f"{part} {target[-64:][:12]}: its data has the wrong digest" in refusal
    assert not lab.has_layer(layer)
    lab.build(f"{name}@{pinned}")


@pytest.mark.parametrize("heeds_ranges", [True, False])
def test_a_cut_download_is_resumed(lab, make_front, heeds_ranges):
    name = lab.publish()
    layer = lab.top_layer(name)
    troubles = [503, 200_000, 429, 300_000]

    def trouble(request):
        if layer not in request.path:
            return False
        what = troubles.pop(0) if troubles else None
        if what in (503, 429):
            return request.answer(what)
        return request.answer(*request.upstream(heeds_ranges), cut_at=what)

    front = make_front(meddle=trouble)
    lab.build(f"{front.address}/{name}")
    assert lab.has_layer(layer)
    last = f"bytes={500_000 if heeds_ranges else 300_000}-"
    assert front.headers_for(layer)[-1]["Range"] == last


def test_a_download_that_stays_cut_leaves_nothing(lab, make_front):
    name = lab.publish()
    layer = lab.top_layer(name)
    front = make_front(
        meddle=lambda each: layer in each.path and each.answer(*each.upstream(False), cut_at=9999)
    )
    assert "the download was cut at 9999 of" in lab.refusal(f"{front.address}/{name}")
    assert not lab.has_layer(layer)


def test_knowing_a_digest_does_not_give_another_teams_layer(lab, make_front):
    """The front has the image's documents, and claims to lack its layers."""
    name = lab.publish()
    layer = lab.top_layer(name)
    lab.build(name)
    inode = (lab.store / "layers" / layer).stat().st_ino
    front = make_front(meddle=lambda each: layer in each.path and each.answer(404))
    lab.build(f"{front.address}/{name}")
    assert not front.headers_for(layer)

    key = lab.server.add_team("other")
    assert f"layer {layer[:12]}" in lab.refusal(f"{front.address}/{name}", api_key=key)
    lab.build(name, api_key=key)
    assert (lab.store / "layers" / layer).stat().st_ino == inode
