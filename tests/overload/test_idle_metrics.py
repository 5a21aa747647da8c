"""Idle sandboxes cost the server little, and are measured again when somebody asks."""

import pytest

from harness import wait_until


def samples_of(server, sandbox):
    """From the journal, as the route would take a sample."""
    journal = server.data / f"store/journal-1/{sandbox.sandbox_id}.metrics"
    return len(journal.read_text().splitlines()) if journal.exists() else 0


@pytest.mark.long
def test_an_idle_sandbox_is_passed_over_until_it_is_used(make_server, make_sandbox):
    server = make_server()
    idle, read, attended = make_sandbox(), make_sandbox(), make_sandbox()
    stream = attended.commands.run("sleep 600", background=True, timeout=0)

    def rounds():
        return samples_of(server, attended)

    wait_until(lambda: samples_of(server, idle) <= rounds() - 2, "two rounds to skip it", 120)
    before = samples_of(server, read)
    assert len(read.get_metrics()) > before

    before, began = samples_of(server, idle), rounds()
    idle.commands.run("true")
    wait_until(lambda: samples_of(server, idle) > before, "its next sample", 120)
    assert rounds() - began < 5
    stream.disconnect()
