"""Sandboxes of a built template: their start command, their size and their interpreter."""

import pytest
from e2b import BuildException, Sandbox, SandboxException, SandboxQuery, Template, wait_for_port

from harness import wait_until


def test_the_start_command_is_ready_when_create_returns(build, name, make_sandbox):
    start = 'echo -n "$BUILT $GIVEN" > seen; sleep 0.3; exec python3 -m http.server 8000'
    template = Template().from_base_image().set_envs({"BUILT": "built"})
    build(template.set_start_cmd(start, wait_for_port(8000)), name)

    sandbox = make_sandbox(name, envs={"GIVEN": "given"}, timeout=100)

    assert sandbox.commands.run("curl -s localhost:8000/seen").stdout == "built given"
    info = sandbox.get_info()
    assert 100 < (info.end_at - info.started_at).total_seconds() < 200


def test_a_start_command_that_fails_fails_the_build(build, name):
    template = Template().from_base_image().set_start_cmd("echo no config; exit 7", "false")

    with pytest.raises(BuildException, match=r"step finalize .* exited with status 7"):
        build(template, name)
    assert "no config" in build.log


def test_a_start_command_that_fails_later_leaves_no_sandbox(build, name):
    start = 'if [ "$BREAK" ]; then echo broken; exit 2; fi; touch up'
    build(Template().from_base_image().set_start_cmd(start, "test -e up"), name)

    with pytest.raises(SandboxException, match=r"did not become ready: broken\s.*status 2"):
        Sandbox.create(name, envs={"BREAK": "1"})
    assert Sandbox.list(SandboxQuery(template=name)).next_items() == []


def test_size_and_names(build, name, make_sandbox):
    built = build(Template().from_base_image(), name, cpu_count=1, memory_mb=256)

    sandbox = make_sandbox(name)
    info = sandbox.get_info()
    assert (info.cpu_count, info.memory_mb) == (1, 256)
    assert (info.template_id, info.name) == (built.template_id, name)
    assert sandbox.commands.run("echo -n $E2B_TEMPLATE_ID").stdout == built.template_id
    listed = Sandbox.list(SandboxQuery(template=name)).next_items()
    assert [item.sandbox_id for item in listed] == [sandbox.sandbox_id]
    assert make_sandbox(name, metadata={"areia.memory_mb": "300"}).get_info().memory_mb == 300

    with pytest.raises(BuildException, match="'cpuCount' is above the team's limit"):
        build(Template().from_base_image(), name, cpu_count=1000)


def test_an_interpreter_is_cold_until_its_build_is_trusted(server, build, name, make_sandbox):
    module = "/usr/local/lib/python3.13/dist-packages/mine.py"
    template = Template().from_template("code-interpreter-v1")
    built = build(
        template.run_cmd(
            f"echo 'import os; answer, pid = 42, os.getpid()' > {module}", user="root"
        ),
        name,
    )

    def is_preloaded():
        # A module that the zygote loaded was run in another process.
        sandbox = make_sandbox(name)
        result = sandbox.run_code("import mine, os; mine.answer, mine.pid != os.getpid()").text
        sandbox.kill()
        assert result in ("(42, True)", "(42, False)")
        return result == "(42, True)"

    assert not is_preloaded()
    server.admin("template", "trust", built.build_id, "--preload", "mine")
    wait_until(is_preloaded, "a warm interpreter", timeout=120)
    server.admin("template", "trust", built.build_id, "--revoke")
    assert not is_preloaded()
