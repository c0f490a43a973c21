"""Java's waits, in methods that its interpreter runs."""

import os
import signal
import subprocess
import time

import pytest
from harness import ZPROF, clean_environment
from sampling.sampled import load, need_perf, profile
from sampling.test_sampling_languages import SOURCES, build

JAVA = ["java", "-XX:-UsePerfData", "Waits"]


@pytest.fixture
def compiled(sandbox):
    need_perf()
    build(sandbox, "javac", "-d", ".", SOURCES / "Waits.java")
    return sandbox


@pytest.mark.parametrize(("way", "saving_ns"), [("orders", 0.6e9), ("queue", 0.75e9)])
def test_a_sleep_in_a_pool_is_the_cause(compiled, way, saving_ns):
    report = profile(compiled, *JAVA, way)
    first = report["causes"][0]
    assert [(link["name"], link["line"]) for link in first["through"]] == [("Waits.main", None)]
    assert report["sampling"]["wait_kinds"]["sleep"] > 1e9
    assert (first["name"], first["file"], first["how"]) == ("Waits.reserve", "Waits.java", "sleeping")
    assert first["saving_ns"] == pytest.approx(saving_ns, rel=0.3)


def test_monitors_deadlock_but_a_timer_is_no_hang(compiled):
    ways = "monitors", "timer"
    runs = [
        subprocess.Popen(
            [ZPROF, "run", "--report", f"{way}.json", "--", *JAVA, way],
            cwd=compiled.directory,
            env=clean_environment(),
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
        )
        for way in ways
    ]
    pids = [int(run.stdout.readline()) for run in runs]
    time.sleep(4)
    for run, pid in zip(runs, pids, strict=True):
        os.kill(pid, signal.SIGKILL)
        run.communicate()
    stuck, timed = (load(compiled.directory / f"{way}.json") for way in ways)
    assert stuck["findings"][0]["kind"] == "deadlock"
    assert {"Waits.debit", "Waits.credit"} <= {group["name"] for group in stuck["stall"]["standing"]}
    assert timed["stall"] is None
