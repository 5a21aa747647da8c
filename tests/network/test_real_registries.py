"""The one test that leaves the machine: ordinary downloads from the template's registries."""

import e2b
import pytest


@pytest.mark.parametrize(
    ("preset", "install", "use"),
    [
        ("packages", "pip install inflection==0.5.1", "python3 -c 'import inflection'"),
        (
            "open",
            "npm install --no-audit --no-update-notifier left-pad@1.3.0",
            "node -p 'require(\"left-pad\")'",
        ),
        ("packages", "sudo apt-get update && sudo apt-get install -y hello", "hello"),
    ],
    ids=["pip", "npm", "apt"],
)
def test_a_package_installs_with_no_settings(make_server, preset, install, use):
    make_server()
    with e2b.Sandbox.create(metadata={"areia.network": preset}) as sandbox:
        with pytest.raises(e2b.CommandExitException):
            sandbox.commands.run(use)
        sandbox.commands.run(f"{install} && {use}", timeout=120)
