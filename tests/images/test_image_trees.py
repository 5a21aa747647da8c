"""What a sandbox finds of an image, and what a layer cannot do."""

import gzip
import os
import re
import struct
import tarfile
from pathlib import Path

import e2b
import pytest
from image_lab import describe

from harness import template_root, wait_until
from harness.host import host_uid, read_all
from harness.images import hard_link, member, run, symlink, tar

PROC = Path("/proc")
CAP_NET_BIND_SERVICE = struct.pack("<5I", 0x02000001, 1 << 10, 0, 0, 0).decode()
FIRST = tar(
    member("opt/"),
    member("opt/owned/", uid=1234, gid=77, mode=0o2750, pax_headers={"SCHILY.xattr.user.a": "b"}),
    member("opt/owned/setuid", b"1", uid=1234, mode=0o4755),
    hard_link("opt/owned/twin", "opt/owned/setuid"),
    member("opt/able", pax_headers={"SCHILY.xattr.security.capability": CAP_NET_BIND_SERVICE}),
    member("opt/fifo", type=tarfile.FIFOTYPE, mode=0o666),
    symlink("opt/link", "/nowhere", uid=5),
    *(member(f"opt/{name}", b"2") for name in ("ação 日本", "e\u0301", "\udce9", "n" * 255)),
    *(member(f"opt/{name}") for name in ("deleted", "to-folder", "replaced")),
    *(member(f"opt/{name}/") for name in ("gone", "emptied", "to-file", "merged", "renewed")),
    *(member(f"opt/{name}/old") for name in ("gone", "emptied", "to-file", "merged", "renewed")),
)
SECOND = tar(
    member("./opt/"),
    member("./opt/.wh.deleted"),
    member("./opt/.wh.gone"),
    member("./opt/emptied/"),
    member("./opt/emptied/early"),
    member("./opt/emptied/.wh..wh..opq"),
    member("./opt/merged/", mode=0o700),
    member("./opt/merged/new"),
    member("./opt/.wh.renewed"),
    member("./opt/renewed/"),
    member("./opt/replaced", b"first"),
    member("./opt/replaced", b"second"),
    member("./opt/to-file", b"3"),
    member("./opt/to-folder/"),
)


def unpacked_by_umoci(lab, name, *folders):
    run("umoci", "unpack", "--image", lab.layout.image(name), lab.folder / name)
    return describe(lab.folder / name / "rootfs", folders)


@pytest.fixture(scope="module")
def sample(shared_lab):
    debian = run("tar", "-cC", template_root("base"), "usr/share/perl", "usr/sbin")
    name = shared_lab.publish(FIRST, debian, SECOND, SECOND)
    expected = unpacked_by_umoci(shared_lab, name, "opt", "usr/share/perl", "usr/sbin")
    assert len(expected) > 100 and "opt/emptied/early" in expected and "opt/gone" not in expected
    return name, expected


def assert_as_umoci(lab, template, expected):
    found = lab.tree(template, "opt", "usr/share/perl", "usr/sbin")
    found.pop("usr/sbin/policy-rc.d", None)
    assert found == {name: facts for name, facts in expected.items() if "policy-rc" not in name}


@pytest.mark.parametrize("form", ["gzip", "zstd", "docker"])
def test_a_pulled_tree_equals_umocis(lab, sample, form):
    name, expected = sample
    source, flags = lab.layout.source(name), ["--format", "v2s2"] if form == "docker" else []
    if form == "zstd":
        lab.registry.copy(source, f"oci:{lab.folder}/zstd:a", "--dest-compress-format", "zstd")
        source, flags = f"oci:{lab.folder}/zstd:a", ["--preserve-digests"]
    reference = lab.registry.push(source, f"{name}-{form}", *flags)
    with lab.network.entered():
        manifest = run("skopeo", "inspect", "--raw", "--tls-verify=false", f"docker://{reference}")
    assert form.encode() in manifest
    assert_as_umoci(lab, lab.build(reference), expected)


@pytest.mark.parametrize("form", ["oci-archive", "docker-archive", "docker-archive.gz"])
def test_an_imported_tree_equals_umocis(lab, sample, form, tmp_path):
    name, expected = sample
    path, template = tmp_path / "image.tar", lab.new_name()
    lab.registry.copy(lab.layout.source(name), f"{form.removesuffix('.gz')}:{path}:app:1")
    if form.endswith(".gz"):
        path.write_bytes(gzip.compress(path.read_bytes(), 1))
    lab.server.cli("template", "import", template, path)
    assert_as_umoci(lab, template, expected)


def test_an_archive_that_cannot_be_used_says_why(lab, tmp_path):
    def refusal(content, *flags):
        (tmp_path / "a.tar").write_bytes(content)
        done = lab.server.cli("template", "import", "no", tmp_path / "a.tar", *flags, check=False)
        assert done.returncode != 0
        return done.stdout + done.stderr

    lab.registry.copy(lab.layout.source(lab.publish()), f"docker-archive:{tmp_path}/whole:app:1")
    whole = (tmp_path / "whole").read_bytes()
    assert "not `docker export`" in refusal(FIRST)
    assert "not a whole tar archive" in refusal(whole[: len(whole) // 2])
    assert "it has: docker.io/library/app:1" in refusal(whole, "--image", "other")
    assert "wrong digest" in refusal(whole.replace(b"data\0\0\0\0", b"date\0\0\0\0"))


def test_a_step_keeps_all_that_it_did(lab):
    """The same commands run in a sandbox, whose live tree is what the layer must equal."""
    script = """cd /opt; mv merged moved; rm -r gone deleted; rm -r emptied; mkdir emptied
        echo 1 >ü; ln ü ü2; chown 9:9 ü; chmod 4711 ü; ln -s ü link2; mkfifo pipe; touch able
        find . -exec touch -h -t 202001010000 {} +"""
    base = lab.build(lab.publish(FIRST))
    e2b.Template.build(e2b.Template().from_template(base).run_cmd(script, user="root"), "stepped")
    with e2b.Sandbox.create(base) as sandbox:
        sandbox.commands.run(script, user="root")
        expected = lab.live_tree(sandbox, "opt")
    assert "opt/moved/old" in expected and "security.capability" in expected["opt/able"]
    assert lab.tree("stepped", "opt") == expected


def test_the_images_settings_are_honoured(lab):
    config = ["--config.env", "A=b=c", "--config.user", "1234", "--config.workingdir", "/opt/owned"]
    with e2b.Sandbox.create(lab.build(lab.publish(FIRST, config=config))) as sandbox:
        assert sandbox.commands.run("echo $A $(id -u) $PWD").stdout == "b=c 1234 /opt/owned\n"


def test_an_image_cannot_redirect_our_mounts_or_bring_devices(lab):
    layer = tar(
        *(symlink(name, "/etc") for name in ("dev", "proc", "sys", ".areia")),
        member("opt/null", type=tarfile.CHRTYPE, devmajor=1, devminor=3),
        member("opt/marked/", pax_headers={"SCHILY.xattr.trusted.overlay.redirect": "/etc"}),
        member("opt/far", uid=100_000),
    )
    with e2b.Sandbox.create(lab.build(lab.publish(layer))) as sandbox:
        script = "stat -c %F /dev /proc /sys /.areia; ls /opt /opt/marked; stat -c %u /opt/far"
        found = sandbox.commands.run(script).stdout.split()
    assert found == [*["directory"] * 4, "/opt:", "far", "marked", "/opt/marked:", "65534"]


@pytest.mark.long
def test_two_hundred_layers_stack(lab):
    layers = [tar(member(f"opt/{n}"), member("opt/top", b"%d" % n)) for n in range(200)]
    with e2b.Sandbox.create(lab.build(lab.publish(*layers))) as sandbox:
        assert sandbox.commands.run("ls /opt | wc -l; cat /opt/top").stdout == "201\n199"


ESCAPES = {
    "dots": lambda outside: [member(f"{'../' * 12}{outside}/planted")],
    "absolute link": lambda outside: [symlink("a", str(outside)), member("a/planted")],
    "relative link": lambda outside: [symlink("a", f"{'../' * 12}{outside}"), member("a/planted")],
    "hard link": lambda outside: [symlink("a", str(outside)), hard_link("b", "a/victim")],
    "whiteout": lambda outside: [symlink("a", str(outside)), member("a/.wh.victim")],
}


@pytest.mark.parametrize("way", ESCAPES)
def test_a_layer_cannot_leave_its_root(lab, way, tmp_path):
    tmp_path.chmod(0o777)
    (tmp_path / "victim").touch()
    name = lab.publish(tar(*ESCAPES[way](tmp_path)))
    assert "would leave the layer's root" in lab.refusal(name)
    assert not lab.has_layer(lab.top_layer(name))
    assert [(path.name, path.stat().st_nlink) for path in tmp_path.iterdir()] == [("victim", 1)]


def test_a_trusting_unpacker_would_let_that_layer_out(tmp_path):
    (tmp_path / "layer").write_bytes(tar(*ESCAPES["absolute link"](tmp_path)))
    with tarfile.open(tmp_path / "layer") as archive:
        archive.extraction_filter = lambda entry, _: entry
        archive.extractall(tmp_path / "root")
    assert (tmp_path / "planted").exists()


@pytest.mark.parametrize("pieces", [1, 80])
def test_a_bomb_is_refused(lab, pieces):
    name = lab.publish(tar(*(member(f"{n}", bytes((80 << 20) // pieces)) for n in range(pieces))))
    assert "at most 64 MB (--max-layer-mb)" in lab.refusal(name)
    assert not lab.has_layer(lab.top_layer(name))


def test_the_unpacker_is_confined(lab, make_front):
    name, seen = lab.publish(), []
    layer = lab.top_layer(name)
    lab.build(lab.publish())  # so that no other layer is being unpacked

    def unpackers():
        """The server's processes that have a filter, and only the capabilities for files."""
        statuses = read_all("/proc", "status")

        def children(pid):
            return [int(path.name) for path, text in statuses.items() if f"PPid:\t{pid}\n" in text]

        return [
            pid
            for worker in children(lab.server.process.pid)
            for pid in children(worker)
            if re.search(
                "CapEff:\t000000008000001b\n.*Seccomp:\t2", statuses[PROC / f"{pid}"], re.S
            )
        ]

    def look(request):
        if layer in request.path:
            pid = wait_until(unpackers, "the unpacker")[0]
            shared = [
                kind
                for kind in ("user", "pid", "net", "ipc")
                if os.readlink(f"/proc/{pid}/ns/{kind}")
                == os.readlink(f"/proc/{lab.server.process.pid}/ns/{kind}")
            ]
            environ = (PROC / f"{pid}/environ").read_bytes()
            seen.append((host_uid(pid) != 0, os.listdir(f"/proc/{pid}/root"), shared, environ))

    lab.build(f"{make_front(meddle=look).address}/{name}")
    assert seen == [(True, [], [], b"")]
