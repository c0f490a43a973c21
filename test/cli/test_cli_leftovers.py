"""A command that is killed leaves no temporary folder and no half-written file."""

import contextlib
import os
import shutil
import signal
import subprocess
import time
from pathlib import Path

import pytest
from cli.cli_support import ACTOR, start_zprof
from harness import TIMEOUT, ZPROF, clean_environment


def wait_until(condition):
    deadline = time.monotonic() + TIMEOUT
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.001)


@pytest.fixture
def sleeper():
    with subprocess.Popen(["sleep", str(TIMEOUT)]) as process:
        yield process.pid
        process.kill()


def start_working(sandbox, *arguments):
    """Returns once the command has put a recording into its temporary folder."""
    environment = clean_environment(TMPDIR=sandbox.directory)
    process = subprocess.Popen([ZPROF, *map(str, arguments)], env=environment, start_new_session=True)
    wait_until(lambda: list(sandbox.directory.glob("*/*.zprof")))
    return process


@pytest.mark.parametrize("kill", [os.kill, os.killpg])
@pytest.mark.parametrize("command", ["attach", "check"])
def test_a_killed_command_leaves_no_folder(sandbox, sleeper, command, kill):
    words = [sleeper, "--duration=1h"] if command == "attach" else ["--run-baseline=sleep 99", "--run-current=sleep 99"]
    with start_working(sandbox, command, *words) as process:
        kill(process.pid, signal.SIGKILL)
    wait_until(lambda: not sandbox.files())


def test_the_next_command_removes_a_folder_whose_cleaner_was_killed_too(sandbox, sleeper):
    def attach_briefly():
        sandbox.zprof("attach", sleeper, "--duration=50ms", TMPDIR=sandbox.directory, status=None)
        return sandbox.files()

    with start_working(sandbox, "attach", sleeper, "--duration=1h") as process:
        assert len(attach_briefly()) == 1
        for child in Path(f"/proc/{process.pid}/task/{process.pid}/children").read_text().split():
            os.kill(int(child), signal.SIGKILL)
        process.kill()
    wait_until(lambda: not attach_briefly())


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL])
def test_an_interrupted_export_leaves_no_file(sandbox, number):
    try:
        os.close(os.open(sandbox.directory, os.O_WRONLY | os.O_TMPFILE))
    except OSError:
        if number == signal.SIGKILL:
            pytest.skip("this file system has no files without a name")
    sandbox.run(ACTOR, "zones=3000000", "crash", status=None)
    (sandbox.directory / "out").mkdir()

    def is_writing():
        with contextlib.suppress(OSError):
            return any("/out/" in os.readlink(path) for path in Path(f"/proc/{process.pid}/fd").iterdir())

    with start_zprof(sandbox, "export", "trace.json.zprof", "-o", "out/big.json.gz") as process:
        wait_until(lambda: is_writing() or process.poll() is not None)
        process.send_signal(number)
    assert (process.returncode, os.listdir(sandbox.directory / "out")) == (-number, [])
    shutil.rmtree(sandbox.directory / "trace.json.zprof")
