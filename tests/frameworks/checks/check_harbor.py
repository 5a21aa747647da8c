"""Every call that Harbor's E2B environment makes.

IMAGE names an image in a registry, and KEY_FOR_ONE_SANDBOX is of a team that may run no more."""

import asyncio
import os

import pytest
from e2b import AsyncSandbox, AsyncTemplate
from harbor.environments.e2b import E2BEnvironment
from harbor.models.task.config import EnvironmentConfig, NetworkMode, NetworkPolicy
from harbor.models.trial.paths import TrialPaths

pytestmark = pytest.mark.anyio
DOCKERFILE = """\
FROM e2bdev/base
ARG SECRET=hidden
ENV INK="dark red" PATH=/opt/tools:$PATH
RUN useradd -m -u 1200 ana && echo built >/etc/stamp
WORKDIR /app
COPY . .
USER ana
"""


@pytest.fixture(scope="module")
def anyio_backend():
    return "asyncio"


@pytest.fixture(scope="module")
async def start(tmp_path_factory):
    started = []

    async def start_environment(dockerfile=None, config=None, force=False, **options):
        folder = tmp_path_factory.mktemp("environment")
        if dockerfile:
            (folder / "Dockerfile").write_text(dockerfile)
        paths = TrialPaths(tmp_path_factory.mktemp("trial"))
        config = EnvironmentConfig(cpus=1, memory_mb=640, **config or {})
        started.append(
            environment := E2BEnvironment(folder, "task", "one", paths, config, **options)
        )
        await environment.start(force_build=force)
        return environment

    yield start_environment
    for environment in started:
        await environment.stop(delete=True)


@pytest.fixture(scope="module")
async def built(start):
    return await start(DOCKERFILE, renew_interval_sec=0.2)


async def output(environment, command, **options):
    result = await environment.exec(command, **options)
    assert result.return_code == 0, result.stderr
    return result.stdout.strip()


async def info(environment):
    return await AsyncSandbox.get_info(await output(environment, "echo $E2B_SANDBOX_ID"))


async def test_commands_run_as_the_dockerfile_says(built):
    command = "echo $(whoami) $PWD $INK ${PATH%%:*} $(cat /etc/stamp) $(ls) ${SECRET-unset}"
    assert await output(built, command) == "ana /app dark red /opt/tools built Dockerfile unset"
    assert await output(built, "echo $(whoami) $PWD $A", user=0, cwd="/tmp", env={"A": "b"}) == (
        "root /tmp b"
    )
    assert await output(built, "whoami", user=1200) == "ana"
    assert (await built.exec("exit 3")).return_code == 3
    with pytest.raises(Exception, match=r"(?i)time"):
        await built.exec("sleep 600", timeout_sec=1)


async def test_it_has_its_size_and_is_renewed(built):
    first = await info(built)
    assert (first.cpu_count, first.memory_mb) == (1, 640)
    async with asyncio.timeout(60):
        while (await info(built)).end_at == first.end_at:
            await asyncio.sleep(0.1)


async def test_transfers(built, tmp_path):
    script = tmp_path / "up/bin/hello"
    script.parent.mkdir(parents=True)
    script.write_text("#!/bin/sh\necho hello\n")
    script.chmod(0o755)
    await built.upload_file(script, "/opt/tools/hello")
    await built.upload_dir(tmp_path / "up", "/srv/up")
    assert await output(built, "hello; /srv/up/bin/hello") == "hello\nhello"

    await built.download_file("/etc/stamp", tmp_path / "stamp")
    await built.download_dir("/srv/up", tmp_path / "down")
    assert (tmp_path / "stamp").read_text() == "built\n"
    assert (tmp_path / "down/bin/hello").read_text() == script.read_text()
    assert await built.is_dir("/srv/up") and await built.is_file("/etc/stamp", user=1200)
    assert not await built.is_dir("/etc/stamp") and not await built.is_file("/absent")


async def test_network_policies(built, start):
    hosts = ["*.example.com", "example.org"]
    allowed = NetworkPolicy(network_mode=NetworkMode.ALLOWLIST, allowed_hosts=hosts)
    environment = await start(DOCKERFILE, network_policy=allowed)
    assert (await info(environment)).network["allow_out"] == hosts
    await environment.set_network_policy(NetworkPolicy(network_mode=NetworkMode.NO_NETWORK))
    assert (await info(environment)).allow_internet_access is False
    await environment.set_network_policy(NetworkPolicy())
    opened = await info(environment)
    assert opened.allow_internet_access is not False and not (opened.network or {}).get("deny_out")


async def test_a_template_is_reused_unless_a_build_is_forced(built, start):
    assert (await start(DOCKERFILE)).template_build_id == built.template_build_id
    forced = await start(DOCKERFILE, force=True)
    assert forced.template_build_id != built.template_build_id
    [tag] = await AsyncTemplate.get_tags(built.template_ref.split(":")[0])
    assert tag.build_id == forced.template_build_id


async def test_an_image_and_a_prebuilt_template(start):
    environment = await start(config={"docker_image": os.environ["IMAGE"]})
    assert await output(environment, "echo $(whoami) $FROM_IMAGE $(cat /etc/edition)") == (
        "root yes small"
    )
    assert await output(await start(prebuilt_template_id="base"), "whoami") == "root"


async def test_a_failed_build_says_why(start):
    with pytest.raises(Exception, match=r"(?s)template build.*failed.*no ink"):
        await start("FROM e2bdev/base\nRUN echo no ink && false\n")


async def test_it_waits_for_a_free_slot(start, monkeypatch, caplog):
    monkeypatch.setenv("E2B_API_KEY", os.environ["KEY_FOR_ONE_SANDBOX"])
    caplog.set_level("DEBUG", "harbor")
    first = await start(prebuilt_template_id="base")
    second = asyncio.create_task(start(prebuilt_template_id="base"))
    while "waiting for a slot" not in caplog.text:
        assert not second.done()
        await asyncio.sleep(0.1)
    await first.stop(delete=True)
    assert await output(await second, "echo in") == "in"
