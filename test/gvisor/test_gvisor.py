"""The library and the command under the real gVisor, which hosted GPU services run programs in."""

import sys

import pytest
from cli.cli_support import ACTOR, saved, zone_field
from gvisor.sandboxed import run_in_gvisor
from harness import LIBRARY, ZPROF
from sampling.sampled import MS, WORK, load

THREE_FRAMES = {"step": 3, "solve": 3, "collide": 3}


@pytest.mark.parametrize("auto", ["off", "all"])
def test_a_bare_preload_writes_its_trace(sandbox, auto):
    variables = [f"LD_PRELOAD={LIBRARY}", "OVPHYSX_PROFILER=trace", "ZPROF_OUTPUT=trace.json", f"ZPROF_AUTO={auto}"]
    run_in_gvisor(sandbox, "env", *variables, ACTOR, "frames=3", "exit=7", status=7)
    assert sandbox.trace().counts() == THREE_FRAMES
    assert sandbox.files() == ["trace.json"]


def test_run_keeps_the_zones_of_a_crash(sandbox):
    script = f"{ACTOR} frames=3 crash; exit 7"
    run_in_gvisor(sandbox, ZPROF, "run", "--report", "report.json", "sh", "-c", script, status=7)
    assert zone_field(saved(sandbox, "report.json"), "calls")["step"] == 3


def test_threads_are_not_taken_for_processes(sandbox):
    run_in_gvisor(sandbox, ZPROF, "run", "--report", "report.json", "sh", "-c", f"{WORK} waits 8 500; true")
    report = load(sandbox.directory / "report.json")
    assert [process["program"] for process in report["observed"]].count("work") == 1
    assert len(report["sampling"]["threads"]) >= 12
    assert any("does not show what a blocked thread waits for" in note for note in report["run"]["notes"])


RESTARTS = """
import os, sys, time
def train():
    until = time.process_time() + 0.5
    while time.process_time() < until:
        sum(range(10000))
if sys.argv[1:]:
    train()
else:
    time.sleep(0.3)
    os.execv(sys.executable, [sys.executable, __file__, "again"])
"""


def test_python_stacks_follow_an_exec(sandbox):
    (sandbox.directory / "job.py").write_text(RESTARTS)
    run_in_gvisor(sandbox, ZPROF, "run", "--report", "report.json", sys.executable, "job.py")
    assert load(sandbox.directory / "report.json").function("train")["self_ns"] > 250 * MS


def test_the_program_outlives_the_sampler(sandbox):
    kill_sampler = "kill -KILL $(grep -l zprof-sampler /proc/[0-9]*/comm | cut -d/ -f3)"
    script = f"{kill_sampler}; sleep 0.2; {ACTOR} frames=3 exit=7"
    result = run_in_gvisor(sandbox, ZPROF, "run", "-o", "trace.json", "sh", "-c", script, status=7)
    assert "sampling has stopped" in result.stderr
    assert sandbox.trace().counts() == THREE_FRAMES
