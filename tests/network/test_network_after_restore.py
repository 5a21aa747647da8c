"""A restored sandbox has a new network namespace, which must be as closed as the old one."""

from lab import ECHO_PORT, GOOD, Client, only


def test_a_fork_has_the_same_policy_and_no_other_way_out(server, make_sandbox, lab, cleanup):
    parent = make_sandbox(network=only("good.test", GOOD))
    script = f"exec 3<>/dev/tcp/{GOOD}/{ECHO_PORT}; head -n1 <&3; cat <&3; touch reset"
    assert next(iter(parent.commands.run(script, background=True)))[0] == "ready\n"

    [child] = parent.fork(timeout=60)
    cleanup.callback(child.kill)
    client = Client(child, server, lab)

    assert client.get("https://good.test/")
    assert client.get("https://other.test/") is None
    assert client.run("sed -n '3,$s/:.*//p' /proc/net/dev").split() == ["lo"]
    # The parent's connection is the parent's alone.
    child.commands.run("until [ -e reset ]; do sleep 0.01; done")
    assert not parent.files.exists("reset")
