"""Pulling an image against skopeo and umoci, and starting from a large template."""

import os
import shutil
import time
from collections.abc import Iterator
from contextlib import closing

import e2b

from bench.context import MIB, SHELL_TEMPLATE, Bench, expect, milliseconds
from bench.report import Comparison, TimesAtMost, TimesLess
from bench.starts import REST_S
from harness import Network, Server, template_root
from harness.images import Layout, Registry, run

LAYERS = 30
START_FACTOR = 1.5


def pull(bench: Bench) -> Iterator[Comparison]:
    """Ours is a whole build with a new store, so it includes the sandboxes that adapt the image."""
    folder, root = bench.folder / "images", template_root(SHELL_TEMPLATE)
    folder.mkdir()
    rest = ["bin", "sbin", "lib", "lib64", "usr/lib64", "usr/sbin", "etc", "tmp"]
    parts = ["usr/bin"], ["usr/lib"], ["usr/share"], rest
    compilers = [f"--exclude={name}" for name in ("gcc", "*node*", "libicu*", "*.a", "*lto*")]
    tars = [folder / f"{number}.tar" for number in range(len(parts))]
    for tar, paths in zip(tars, parts, strict=True):
        present = (path for path in paths if os.path.lexists(f"{root}/{path}"))
        run("tar", "-cf", tar, "-C", str(root), *compilers, *present)
    megabytes = sum(tar.stat().st_size for tar in tars) // MIB

    with closing(Network()) as network, closing(Registry(folder, network, 5000)) as registry:
        reference = registry.push(Layout(folder / "layout").add("debian", tars), "debian")

        def peer() -> None:
            registry.copy(f"docker://{reference}", f"oci:{folder}/peer/oci:a")
            run("umoci", "unpack", "--image", f"{folder}/peer/oci:a", folder / "peer/bundle")

        def build() -> None:
            e2b.Template.build(e2b.Template().from_image(reference), "pulled")

        ours, theirs = [], []
        for _ in range(bench.count(2, 1)):
            flags = "--pool", "0", "--insecure-registry", registry.address
            with closing(Server(*flags, network=network, environ={"HTTPS_PROXY": ""})) as server:
                server.start()
                os.sync()
                with server.activated():
                    ours.append(milliseconds(build))
            (folder / "peer").mkdir()
            os.sync()
            theirs.append(milliseconds(peer))
            shutil.rmtree(folder / "peer")
    shutil.rmtree(folder)
    work = f"Pull and unpack {megabytes} MB of Debian"
    yield Comparison(work, ours, "skopeo and umoci", theirs, TimesLess(1))


def layered_start(bench: Bench) -> Iterator[Comparison]:
    megabytes = bench.count(2048, 30)
    template = e2b.Template().from_template(SHELL_TEMPLATE).run_cmd("true")
    for number in range(LAYERS - 1):
        # Each layer has the folders that a command looks through, as installed packages do.
        files = " ".join(f"/{place}/layer{number}" for place in ("etc", "usr/bin", "usr/lib"))
        size = -(-megabytes // (LAYERS - 1))
        template.run_cmd(f"touch {files}; head -c {size}M /dev/zero >/opt/{number}", user="root")

    with bench.own_server("--pool", str(bench.pool)) as server, server.activated():
        e2b.Template.build(template, "layered")
        bench.await_zygote(server)
        client = bench.connect(server)

        def start(name: str, **options: object) -> float:
            time.sleep(REST_S)
            started = time.perf_counter()
            with client.create(name, **options) as sandbox:
                expect(sandbox.run("echo 1"), b"1\n")
                return (time.perf_counter() - started) * 1000

        for _ in range(bench.pool):  # its pool grows by one with each use
            start("layered")
        unpooled = {"metadata": {"areia.memory_mb": "777"}}
        for kind, options in ("from rest", {}), ("with no pool", unpooled):
            pairs = [
                (start("layered", **options), start(SHELL_TEMPLATE, **options))
                for _ in range(bench.count(20))
            ]
            ours, theirs = zip(*pairs, strict=True)
            work = f"Create and `echo`, {megabytes:,} MB in {LAYERS} layers, {kind}"
            yield Comparison(work, ours, SHELL_TEMPLATE, theirs, TimesAtMost(START_FACTOR))


ROWS = {"pull": pull, "layered-start": layered_start}
