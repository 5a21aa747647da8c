"""The same calls at the microvm level, emulated."""

from contextlib import suppress

import httpx
import pytest
from depths import AT_ONCE, count, start_counter, write_out
from e2b import SandboxException
from e2b_code_interpreter import Sandbox

from harness import wait_until
from harness.levels import EMULATED


def try_to_create():
    """The first VM of a template boots, which may take longer than a create waits."""
    with suppress(SandboxException, httpx.TimeoutException):  # the SDK retries a 503
        return Sandbox.create("base", envs={"A": "kept"}, metadata={"areia.isolation": "microvm"})


@pytest.mark.long
@pytest.mark.timeout(1800)
def test_a_vm_is_forked_snapshotted_and_rebooted(make_server):
    server = make_server(*AT_ONCE, *EMULATED)
    vm = wait_until(try_to_create, "a VM", timeout=600)
    start_counter(vm)
    vm.files.write("note", "written ")
    assert count(vm) == 1

    [fork] = vm.fork(timeout=300)
    child = Sandbox.create(vm.create_snapshot().snapshot_id, envs={"A": "new"})
    family = vm, fork, child
    assert [count(member) for member in family] == [2, 2, 2]
    told = [member.commands.run("echo -n $A $E2B_SANDBOX_ID").stdout for member in family]
    assert told == [f"kept {vm.sandbox_id}", f"kept {fork.sandbox_id}", f"new {child.sandbox_id}"]
    assert len({member.commands.run("od -N16 /dev/urandom").stdout for member in family}) == 3

    vm.pause(keep_memory=False)
    write_out(server, fork)
    for paused in vm, fork:
        rebooted = paused.connect(on_resume="reboot", request_timeout=600)
        assert rebooted.commands.list() == []
        assert rebooted.commands.run("cat note; echo -n $A").stdout == "written kept"
