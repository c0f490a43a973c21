"""Runs commands under runsc, from Debian's package of that name."""

import functools
import shutil
import subprocess
import tempfile

import pytest
from harness import TIMEOUT, clean_environment


def start_of_command(state):
    """The sandbox sees this machine's files, and writes to them. Later releases need one more flag for that."""
    flags = subprocess.run(["runsc", "flags"], capture_output=True, text=True)
    no_overlay = ["--overlay2=none"] * ("-overlay2" in flags.stdout + flags.stderr)
    return [
        "runsc",
        f"--root={state}",
        "--network=none",
        "--ignore-cgroups",
        *no_overlay,
        "do",
        "--force-overlay=false",
    ]


def attempt(directory, *command):
    with tempfile.TemporaryDirectory() as state:
        words = [*start_of_command(state), f"--cwd={directory}", *map(str, command)]
        options = {"capture_output": True, "text": True, "timeout": TIMEOUT, "stdin": subprocess.DEVNULL}
        return subprocess.run(words, env=clean_environment(), **options)


@functools.cache
def obstacle():
    if not shutil.which("runsc"):
        return "runsc is not installed"
    result = attempt("/", "true")
    return result.returncode and f"runsc cannot start here: {result.stderr.strip()[-200:]}"


def run_in_gvisor(sandbox, *command, status=0):
    if obstacle():
        pytest.skip(obstacle())
    result = attempt(sandbox.directory, *command)
    assert result.returncode == status, result.stderr
    return result
