"""Go's stacks are whole, and a wait in its scheduler is the sleeping goroutine's or nobody's."""

import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest
from cli.cli_support import report_of
from sampling.sampled import MS, folded, line_of, need_perf, profile, share_beneath

SOURCE = Path(__file__).with_name("languages") / "goroutines.go"


@pytest.fixture(scope="module")
def job(tmp_path_factory):
    """It is stripped, so that zprof has only Go's own table."""
    need_perf()
    if not shutil.which("go"):
        pytest.skip("go is not installed")
    folder = tmp_path_factory.mktemp("go")
    variables = {name: str(folder / name) for name in ("GOCACHE", "GOPATH")}
    subprocess.run(
        ["go", "build", "-ldflags=-s -w", "-o", folder / "job", SOURCE], env=os.environ | variables, check=True
    )
    return folder / "job"


def causes(report):
    return [cause["name"] for cause in report["causes"]]


def test_the_librarys_assembly_is_charged_to_its_caller(sandbox, job):
    report = profile(sandbox, job, "digest", flags=["-o", "stacks.folded", "--sample", "2000hz"])
    stacks = folded(sandbox.directory / "stacks.folded")
    assert share_beneath(stacks, report["functions"][0]["name"], "runtime.goexit", "main.digest", "Sum256") > 0.9
    assert "main.digest" in causes(report)
    assert not [name for name in causes(report) if name.startswith(("crypto/", "main.watchdog"))]


@pytest.mark.parametrize("mode", ["serving", "crowded"])
def test_a_sleep_is_its_goroutines(sandbox, job, mode):
    report = profile(sandbox, job, mode)
    assert report.wait("time.Sleep")["kind"] == "sleep" and "savings are guesses" in report["summary"]["verdict"]
    assert 100 * MS < report.wait("main.commit")["total_ns"]
    cause = report["causes"][causes(report).index("main.commit")]
    assert (cause["how"], cause["line"]) == ("sleeping", line_of(SOURCE, "// the sleeping line"))


def test_a_sleep_runs_on_while_its_thread_does_other_work(sandbox, job):
    """The truth is 320 ms and nothing. Counted from the thread's block, it is 180 and 140."""
    savings = {cause["name"]: cause["saving_ns"] / MS for cause in profile(sandbox, job, "beside")["causes"]}
    assert savings["main.commit"] > 210 and savings.get("main.analyze", 0) < 90, savings


def test_a_wait_for_a_timers_channel_is_a_sleep(sandbox, job):
    if int(re.search(r"go1\.(\d+)", subprocess.check_output(["go", "version"], text=True))[1]) < 23:
        pytest.skip("a channel leads to its timer only from Go 1.23")
    (cause,) = profile(sandbox, job, "after")["causes"]
    assert (cause["name"], cause["how"], cause["line"]) == (
        "main.main",
        "sleeping",
        line_of(SOURCE, "// the receiving line"),
    )


def test_neither_bystanders_nor_the_scheduler_are_causes(sandbox, job):
    report = profile(sandbox, job, "bystanders")
    assert not report.wait("time.Sleep")["total_ns"]
    assert not report.wait("main.heartbeat")["total_ns"] and not report.wait("main.watchdog")["total_ns"]
    assert not [name for name in causes(report) if name.startswith("runtime")]


def test_one_goroutine_on_many_threads_never_waits(sandbox, job):
    report = profile(sandbox, job, "alone")
    assert report["summary"]["bound_by"] == "cpu"
    assert "main.(*table[...]).refill" in causes(report)


# Traces of meetings.go under Go 1.26 on two cores. The shares are what halving each function was measured to save.
# In the last, the ticker's goroutine and the main one change threads.
@pytest.mark.parametrize(
    ("mode", "blur", "dither"),
    [
        ("joined", 0.11, 0.18),
        ("received", 0.10, 0.18),
        ("collected", 0.10, 0.18),
        ("forgotten", 0.32, 0.18),
        ("locked", 0.34, 0.12),
        ("ticker", 0.32, 0.18),
    ],
)
def test_savings_follow_the_goroutines(sandbox, mode, blur, dither):
    subprocess.run(
        ["tar", "-xf", SOURCE.with_name("meetings.tar.xz"), f"{mode}.json"], cwd=sandbox.directory, check=True
    )
    found = report_of(sandbox, f"{mode}.json")["causes"]
    shares = {"main.measure": 0} | {cause["name"]: cause["saving_share"] for cause in found}
    assert shares == pytest.approx({"main.blur": blur, "main.dither": dither, "main.measure": 0}, abs=0.03)
    assert not [link for cause in found for link in cause["through"]]
