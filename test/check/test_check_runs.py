"""Counts from real runs on the CUDA test double. A huge threshold keeps their times out of it."""

import pytest
from check.made_up import Outcome
from double.harness import double_variables
from harness import BUILD

WORKLOAD = BUILD / "test/check_workload"


def on_the_double(*arguments, **modes):
    return {**double_variables(*arguments, **modes), "ZPROF_BACKTRACE": "off"}


def compare(sandbox, baseline, current, *flags):
    arguments = ["--baseline", *baseline, "--current", *current, "--threshold", "1e9", *flags]
    return Outcome(sandbox.zprof("check", *arguments, status=None))


@pytest.mark.parametrize("cupti", ["cupti13", None])
def test_one_more_synchronisation_is_caught_and_named(sandbox, cupti):
    variables = {**on_the_double(cupti), "ZPROF_CUPTI": "auto" if cupti else "off"}
    for name, arguments in {"old": [], "same": [], "new": ["sync"]}.items():
        sandbox.zprof("run", "--repeat", 2, "--report", f"{name}.json", "--", WORKLOAD, *arguments, **variables)
    outcome = compare(sandbox, ["old.json"], ["same.json"])
    assert outcome.status == 0 and "2 baseline and 2 current runs" in outcome.text
    assert ("No run has GPU data" in outcome.text) == (not cupti)
    outcome = compare(sandbox, ["old.json", "same.json"], ["new.json"])
    assert (outcome.status, outcome.blamed) == (1, ["step > submit"])
    assert "synchronisations per frame rose from 0 to 1" in outcome.text
    assert "related cudaStreamSynchronize" in outcome.text


def test_recordings_traces_and_reports_are_all_inputs(sandbox):
    sandbox.run(WORKLOAD, ZPROF_KEEP=1, ZPROF_REPORT="old.json", **on_the_double())
    sandbox.run(WORKLOAD, "sync", ZPROF_OUTPUT="new.json.gz", **on_the_double())
    for baseline in "trace.json.zprof", "trace.json", "old.json":
        assert compare(sandbox, [baseline], ["old.json"]).status == 0
        assert compare(sandbox, [baseline], ["new.json.gz"]).blamed == ["step > submit"]


def test_gpu_data_on_one_side_only(sandbox):
    sandbox.run(WORKLOAD, ZPROF_REPORT="old.json", **on_the_double())
    sandbox.run(WORKLOAD, ZPROF_REPORT="new.json", ZPROF_CUPTI="off", **on_the_double())
    compare(sandbox, ["old.json"], ["new.json"]).assert_refused("old.json has GPU data, but new.json has none")


def test_records_that_cupti_dropped(sandbox):
    sandbox.run(WORKLOAD, ZPROF_REPORT="old.json", **on_the_double())
    sandbox.run(WORKLOAD, ZPROF_REPORT="new.json", **on_the_double(drop=3))
    outcome = compare(sandbox, ["old.json"], ["new.json"])
    assert outcome.status == 2 and "new.json lost events" in outcome.stderr


def test_runs_in_turn_are_recognised_in_any_order_of_names(sandbox):
    for number in range(10):
        for side in "old", "new":
            sandbox.run(WORKLOAD, ZPROF_REPORT=f"{side}-{number * 7 % 10}.json", **on_the_double())
    names = [[f"{side}-{number}.json" for number in range(10)] for side in ("old", "new")]
    assert "10 baseline and 10 current runs, interleaved" in compare(sandbox, *names).text


def in_turn(sandbox, old, new, *flags):
    arguments = ["--run-baseline", old, "--run-current", new, "--runs", 10, "--threshold", "1e9", *flags]
    return Outcome(sandbox.zprof("check", *arguments, status=None, TMPDIR=sandbox.directory, **on_the_double()))


def test_one_quiet_command_runs_both_sides_in_turn(sandbox):
    outcome = in_turn(sandbox, f"echo noise; printf a >>order; {WORKLOAD}", f"printf b >>order; {WORKLOAD} sync")
    assert (outcome.blamed, outcome.stderr) == (["step > submit"], "") and "noise\n" not in outcome.stdout
    assert "10 baseline and 10 current runs, interleaved" in outcome.text
    assert sandbox.files() == ["order"] and (sandbox.directory / "order").read_text() == "abba" * 5


def test_a_command_that_fails_is_shown(sandbox):
    outcome = in_turn(sandbox, WORKLOAD, "echo no such scene >&2; exit 3")
    assert (outcome.status, outcome.stdout, sandbox.files()) == (2, "", [])
    assert "no such scene\n" in outcome.stderr and "failed with status 3" in outcome.stderr
