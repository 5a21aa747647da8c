"""A pytest plugin that runs other suites with every sandbox in an emulated VM.

Without AREIA_LONG=1 it keeps only the tests in REPRESENTATIVE.
"""

import os
from contextlib import closing, suppress

import pytest

from harness.host import processes, status_field
from harness.server import Server

EMULATED = ("--vm-accel", "tcg")
BAKE_MINUTES = 30

REPRESENTATIVE = {
    "test_run_streams_both_outputs",
    "test_terminal",
    "test_bytes_arrive_whole",
    "test_run_code_returns_output_results_and_errors",
    "test_several_sandboxes_share_a_volume_and_it_outlives_them",
    "test_no_host_process_is_visible",
    "test_every_process_is_filtered_and_lacks_the_strong_capabilities",
    "test_root_cannot_undo_a_read_only_mount",
    "test_open_is_the_default_and_carries_any_tcp",
    "test_no_network_lets_nothing_out",
    "test_a_websocket_lasts_until_its_sandbox_ends",
}

ONLY_SHELL_IN_SIGHT = "the host sees only the VM's shell; tests/microvm looks at that"
NO_MOUNT_IN_SIGHT = "the host cannot reach a workspace by its path in the VM"
NOT_FOR_VMS = {
    "test_the_warm_kernel_cannot_write_to_the_template_that_it_came_from": "there is no zygote",
    "test_contents_and_names_reach_the_disk_encrypted": ONLY_SHELL_IN_SIGHT,
    "test_metadata_does_not_reach_the_disk_in_clear": ONLY_SHELL_IN_SIGHT,
    "test_a_workspace_that_a_killed_copy_left_frozen_is_thawed[restart]": NO_MOUNT_IN_SIGHT,
    "test_a_workspace_that_a_killed_copy_left_frozen_is_thawed[mount]": NO_MOUNT_IN_SIGHT,
    "test_removing_everything": "emulated, it takes too long",
    "test_transfers_take_constant_memory[5 GiB]": "emulated, it takes too long",
}


def in_vms() -> bool:
    return os.environ.get("AREIA_ISOLATION") == "microvm"


def qemu_pid(server: Server, sandbox_id: str) -> int | None:
    for pid in processes(server, sandbox_id):
        with suppress(OSError):
            if status_field(pid, "Name")[0].startswith("qemu"):
                return pid
    return None


def bake_default_templates() -> None:
    """Such a server answers only once it has their snapshots, which the cache then keeps."""
    with closing(Server("--isolation", "microvm", "--pool", "1", *EMULATED)) as server:
        with suppress(TimeoutError):
            server.start()
        for _ in range(BAKE_MINUTES // 2):
            with suppress(TimeoutError):
                return server.wait_until_healthy()
        raise TimeoutError(server.log_tail())


def pytest_sessionstart() -> None:
    bake_default_templates()
    os.environ.update(AREIA_ISOLATION="microvm", AREIA_VM_ACCEL="tcg", AREIA_POOL="1")


def pytest_collection_modifyitems(config: pytest.Config, items: list[pytest.Function]) -> None:
    if os.environ.get("AREIA_LONG") != "1":
        others = [item for item in items if item.originalname not in REPRESENTATIVE]
        config.hook.pytest_deselected(items=others)
        items[:] = [item for item in items if item.originalname in REPRESENTATIVE]
    for item in items:
        if reason := NOT_FOR_VMS.get(item.name):
            item.add_marker(pytest.mark.skip(reason=f"not at the microvm level: {reason}"))
