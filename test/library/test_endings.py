"""However a process ends, its events survive and its status is its own."""

import contextlib
import glob
import os
import re
import signal
import sys

import pytest
from harness import HOSTS, LIBRARY, TIMEOUT

ENDINGS = HOSTS / "endings"
EXITS = ["exit", "_exit", "_Exit", "quick_exit"]
STATUS = 7


@pytest.mark.parametrize("way", EXITS)
def test_every_exit_writes_the_trace(sandbox, way):
    sandbox.run(ENDINGS, "abruptly", way, status=STATUS)
    trace = sandbox.trace()
    assert trace.counts() == {"closed": 1000, "open": 1}
    assert trace.zone("open")["args"] == {"unfinished": True}
    assert sandbox.files() == ["trace.json"]


@pytest.mark.parametrize("fatal", [signal.SIGKILL, signal.SIGTERM, signal.SIGSEGV, signal.SIGABRT])
def test_a_fatal_signal_leaves_everything_in_the_recording(sandbox, fatal):
    result = sandbox.run(ENDINGS, "abruptly", int(fatal), status=-fatal)
    command = result.stderr.split("recover with: zprof ")[1]
    sandbox.run("sh", "-c", f"{LIBRARY.parent}/zprof {command}", LD_PRELOAD=None)
    trace = sandbox.trace()
    assert trace.counts() == {"closed": 1000, "open": 1}
    assert trace.zone("open")["args"] == {"unfinished": True}
    assert (trace.other["processes"][0]["ending"], trace.other["processes"][0]["damage"]) == ("died", None)


def trace_or_recovered(sandbox):
    return sandbox.trace() if "trace.json" in sandbox.files() else sandbox.recover()


@pytest.mark.parametrize("scenario", ["from_handler", "from_crash_handler"])
@pytest.mark.parametrize("way", ["exit", "_exit"])
def test_an_exit_from_a_signal_handler_writes_the_trace(sandbox, scenario, way):
    sandbox.run(ENDINGS, scenario, way, status=STATUS)
    assert sandbox.trace().counts() == {"closed": 1000}


@pytest.mark.parametrize("attempt", range(6))
def test_an_exit_from_inside_malloc_does_not_hang(sandbox, attempt):
    sandbox.run(ENDINGS, "from_handler_inside_malloc", "_exit", status=STATUS)
    assert trace_or_recovered(sandbox).counts() == {"closed": 1000}


def test_an_exit_on_a_small_stack(sandbox):
    sandbox.run(ENDINGS, "from_small_stack", status=STATUS, OVPHYSX_PROFILER="trace,report")
    assert sandbox.trace().counts() == {"closed": 1000}


def test_no_handler_is_installed_and_no_signal_left_blocked(sandbox):
    sandbox.run(ENDINGS, "handlers_untouched", OVPHYSX_PROFILER="report")


PYTHON = "import nvtx, os, sys, time\nnvtx.push_range('open')\n"


def test_pythons_os_exit(sandbox):
    sandbox.run(sys.executable, "-c", PYTHON + "os._exit(3)", status=3)
    assert sandbox.trace().counts() == {"open": 1}


def test_ctrl_c_of_a_python_program(sandbox):
    script = "import signal\nsignal.signal(signal.SIGINT, signal.default_int_handler)\n" + PYTHON
    with sandbox.start(
        sys.executable, "-c", script + "print('ready', flush=True)\nwhile True: time.sleep(0.01)"
    ) as program:
        program.stdout.readline()
        program.send_signal(signal.SIGINT)
        assert program.wait(TIMEOUT) == -signal.SIGINT
    assert (sandbox.trace().counts(), sandbox.files()) == ({"open": 1}, ["trace.json"])


def test_a_snapshot_shows_where_a_hung_process_stands_and_leaves_it_be(sandbox):
    with sandbox.start(ENDINGS, "hung", 50000) as program:
        program.stdout.readline()
        snapshot = sandbox.recover()
        program.communicate("\n")
    assert snapshot.counts() == {"closed": 50000, "waiting": 1, "stuck": 1}
    assert {zone["name"] for zone in snapshot.zones() if zone["args"].get("unfinished")} == {"waiting", "stuck"}
    assert snapshot.other["processes"][0]["ending"] == "running"
    assert program.returncode == 0
    assert sandbox.trace().counts() == {"closed": 50000, "waiting": 1, "stuck": 1, "resumed": 5}


def is_writing_output(sandbox):
    """Whether a job has the trace open, which has no name yet, or a partial one."""
    for path in glob.glob("/proc/[0-9]*/fd/[3-9]"):
        with contextlib.suppress(OSError):
            if re.match(rf"{re.escape(str(sandbox.directory))}/(#|trace.*partial)", os.readlink(path)):
                return True
    return False


def test_a_kill_during_the_export_leaves_the_recording_whole(sandbox):
    with sandbox.start(HOSTS / "abi", "busy", 1, 3_000_000) as program:
        while program.poll() is None and not is_writing_output(sandbox):
            pass
        program.kill()
    if "trace.json.zprof" not in sandbox.files():
        pytest.skip("the export finished before the kill")
    sandbox.zprof("export", "trace.json.zprof", "--to", "1ns", "-o", "recovered.json")
    other = sandbox.trace("recovered.json").other
    assert (other["emitted"], other["dropped"], other["processes"][0]["damage"]) == (6_000_000, 0, None)


def test_a_restart_moves_the_earlier_recording_aside(sandbox):
    for _ in range(2):
        sandbox.run(ENDINGS, "abruptly", 9, status=-9)
    result = sandbox.run(ENDINGS, "abruptly", "exit", status=STATUS)
    assert sandbox.files() == ["trace.json", "trace.json.old-1.zprof", "trace.json.old-2.zprof"]
    assert "it is now " + str(sandbox.directory / "trace.json.old-2.zprof") in result.stderr
    assert sandbox.recover("trace.json.old-1.zprof").counts() == {"closed": 1000, "open": 1}


def test_buffered_output_is_written_before_the_export(sandbox):
    lines = sandbox.run("sh", "-c", f"exec {ENDINGS} prints_at_last 2>&1").stdout.splitlines()
    assert lines[-2] == "buffered" and lines[-1].startswith("zprof: wrote 10 events")


def test_a_closed_pipe_ends_the_program_as_it_would_have_but_spares_the_trace(sandbox):
    with sandbox.start("sh", "-c", f"exec {ENDINGS} prints_at_last 2>&1") as program:
        while program.stdout.readline() != "ready\n":
            pass
        program.stdout.close()
        program.stdin.close()
        assert program.wait(TIMEOUT) == -signal.SIGPIPE
    assert (sandbox.trace().counts(), sandbox.files()) == ({"closed": 10}, ["trace.json"])


def test_pthread_exit_from_main(sandbox):
    assert sandbox.run(ENDINGS, "main_thread_exits").stdout == "buffered until exit\nto the end\n"
    assert sandbox.trace().counts() == {"main": 1, "worker": 50000, "thread destructor": 1, "exit handler": 50000}


def test_a_thread_is_not_cancelled_inside_zprof(sandbox):
    sandbox.run(ENDINGS, "cancelled")
    trace = sandbox.trace()
    assert trace.counts() == {"before cancellation": 100000, "cancelled": 1, "survivor": 1}
    assert trace.zone("cancelled")["args"] == {"unfinished": True}
    assert trace.zone("cancelled")["end"] < trace.zone("survivor")["begin"]


def test_dlopen_and_dlclose(sandbox):
    sandbox.run(ENDINGS, "unloaded", LIBRARY, LD_PRELOAD=None)
    assert sandbox.trace().counts() == {"loaded": 100000, "unloaded": 1}


def test_exceptions_and_destructors_in_cplusplus(sandbox):
    sandbox.run(HOSTS / "cplusplus")
    assert sorted(zone["path"] for zone in sandbox.trace().zones()) == [
        ("catches",),
        ("constructor",),
        ("constructor",),
        ("static destructor",),
        ("thread-local destructor",),
        ("tries",),
        ("tries", "throws"),
    ]
