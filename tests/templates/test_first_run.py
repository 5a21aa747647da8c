"""scripts/run, the README's first command."""

import subprocess

from harness import CACHE, ROOT, free_port


def test_one_command_ends_with_a_chart_and_a_server_to_connect_to(server, cleanup):
    data, chart = server.folder / "first run", ROOT / "chart.png"
    address = f"127.0.0.1:{free_port()}"
    command = [ROOT / "scripts/run", "--data", data, "--cache", CACHE, "--listen", address]
    cleanup.callback(server.cli, "stop", "--data", data)

    for expected in "Starting the server", "Using the server that is running":
        chart.unlink(missing_ok=True)
        done = subprocess.run(command, capture_output=True, text=True, timeout=240)

        assert done.returncode == 0, done.stderr
        assert expected in done.stderr
        assert "72 sales, R$ 556405.25 in all" in done.stdout
        assert address in done.stdout and f"areia env --data '{data}'" in done.stdout
        assert chart.read_bytes().startswith(b"\x89PNG")
