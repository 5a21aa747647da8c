"""Stacked templates over time: crashes, a changed cache, many at once, and collection."""

import os
import signal
import threading

import e2b
import pytest
from image_lab import PORTS

from harness import wait_until


def build_on_base(name, command="echo 1 >/made"):
    template = e2b.Template().from_template("base").run_cmd(command, user="root")
    return e2b.Template.build(template, name)


def test_a_crash_in_the_middle_of_a_layer_leaves_nothing(lab, make_front, make_server, cleanup):
    name, crashed = lab.publish(), threading.Event()
    layer = lab.top_layer(name)
    cleanup.callback(crashed.set)

    def stall(request):
        if layer in request.path and not crashed.is_set():
            request.answer(*request.upstream(), cut_at=400_000)
            return crashed.wait(60)
        return False

    front = make_front(meddle=stall)
    server = make_server("--insecure-registry", f"127.0.0.1:{PORTS['front']}", network=lab.network)
    store = server.data / "layers/v1"
    template = e2b.Template().from_image(f"{front.address}/{name}")
    e2b.Template.build_in_background(template, "cut")
    wait_until(lambda: list(store.glob("drafts/*/tree/data")), "part of the layer")

    server.restart(signal.SIGKILL)
    crashed.set()
    wait_until(lambda: not os.listdir(store / "drafts"), "the draft to go")
    assert not (store / "layers" / layer).exists()
    e2b.Template.build(template, "cut")
    assert (store / "layers" / layer / "tree/data").stat().st_size == 600_000


def test_a_reboot_discards_only_layers_that_were_not_synced(make_server):
    server = make_server()
    build_on_base("kept")
    layers = server.data / "layers/v1/layers"
    assert not [path for path in layers.glob("*/*") if path.name == "unsynced"]
    doubtful = layers / ("0" * 64)
    doubtful.mkdir()
    (doubtful / "unsynced").symlink_to("an earlier boot")

    server.restart()
    assert not doubtful.exists()
    with e2b.Sandbox.create("kept") as sandbox:
        assert sandbox.files.read("/made") == "1\n"


def test_a_template_does_not_start_on_another_base_than_its_own(lab):
    """Changing the pin stands for rebuilding the cache, which other tests share."""
    folder = lab.store / "templates" / build_on_base("pinned").build_id
    assert (folder / "base").readlink().name.startswith("base-")
    e2b.Sandbox.create("pinned").kill()
    (folder / "pin").unlink()
    (folder / "pin").symlink_to("as it was")
    with pytest.raises(e2b.SandboxException, match=r"400: .*build the template again"):
        e2b.Sandbox.create("pinned")


def test_a_running_sandbox_keeps_the_layers_of_a_replaced_build(make_server):
    server = make_server("--build-cache-minutes", "0", "--build-retention-days", "0")

    def stored(name):
        return list(server.data.glob(f"layers/v1/layers/*/tree/{name}"))

    build_on_base("used", "echo 1 >/used")
    build_on_base("idle", "echo 1 >/idle")
    with e2b.Sandbox.create("used") as sandbox:
        assert stored("idle")
        build_on_base("used", "true")
        server.cli("template", "rm", "idle")
        wait_until(lambda: not stored("idle"), "the idle layer to go")
        assert stored("used") and sandbox.files.read("/used") == "1\n"


def test_a_team_cannot_pass_its_quota_and_makes_room_by_deleting_templates(make_server):
    server = make_server("--team-layers-mb", "10")

    def build(name, *sizes, **options):
        template = e2b.Template().from_template("base")
        for number, megabytes in enumerate(sizes):
            command = f"head -c {megabytes}M /dev/zero >/{name}{number}"
            template = template.run_cmd(command, user="root")
        return e2b.Template.build(template, name, **options)

    def stored():
        return sorted(path.name for path in server.data.glob("layers/v1/layers/*/tree/[a-d]?"))

    first = build("a", 6)
    with pytest.raises(e2b.BuildException, match="more than 10 MB"):
        build("b", 3, 3)
    build("c", 6, api_key=server.add_team("other"))
    assert stored() == ["a0", "b0", "c0"]

    server.cli("template", "rm", "a")
    wait_until(lambda: not (server.data / "layers/v1/templates" / first.build_id).exists())
    assert stored() == ["a0", "b0", "c0"]
    build("d", 4, 4)
    assert stored() == ["c0", "d0", "d1"]


@pytest.mark.long
def test_many_templates_can_be_in_use(lab):
    for number in range(100):
        build_on_base(f"many{number}", f"echo {number} >/made")
        with e2b.Sandbox.create(f"many{number}") as sandbox:
            assert sandbox.files.read("/made") == f"{number}\n"
