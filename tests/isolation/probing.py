"""Runs a probe on the host, or as root in a sandbox."""

import subprocess


def on_host(script, **options):
    done = subprocess.run(["bash", "-c", script], capture_output=True, text=True, **options)
    return done.stdout.strip()


def in_command(sandbox, script):
    return sandbox.commands.run(f"({script}) 2>/dev/null; true", user="root").stdout.strip()


def in_cell(sandbox, script):
    code = f"import subprocess; subprocess.run(['bash', '-c', {script!r}], stderr=-3); None"
    return "".join(sandbox.run_code(code).logs.stdout).strip()
