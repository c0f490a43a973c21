"""A profiler inside the program takes CUPTI's records without subscribing. guest.c explains the letters."""

import json

import pytest
from cuda.support import US, gpu_time, launches_and_work, losses, run, slices


def profile(sandbox, steps, **settings):
    result = run(sandbox, f"scenes-guest {steps}", ZPROF_REPORT="report.json", **settings)
    report = json.loads((sandbox.directory / "report.json").read_text())
    return json.loads(result.stdout), sandbox.trace(), report, result.stderr


@pytest.mark.parametrize(
    ("steps", "ours", "theirs", "gap"),
    [
        ("ktrekdfak", "AC", 10, " s to "),
        ("krekdk.fk", "ACD", 10, " s to "),
        ("kerkdfk", "AC", 10, " s to "),
        ("trekdfk", "B", 10, " s to "),
        ("rkekdfk", "AC", 10, " s to "),
        ("ktrekdfktrekdfxk", "ACE", 20, "2 times"),
        ("krek.kf", "A", 20, "to the end"),
    ],
)
def test_both_profilers_get_their_part_and_the_gap_is_stated(sandbox, steps, ours, theirs, gap):
    guest, trace, report, stderr = profile(sandbox, steps)
    assert (guest["kernels"], guest["strangers"]) == (theirs, 0)
    assert guest["units"] == pytest.approx(theirs * 100 * US * (3 if "t" in steps else 1), rel=0.01)
    assert guest["buffers"] == steps.count("e"), "zprof must not flush the guest's buffers half empty"
    assert gpu_time(trace) == {name: pytest.approx(1000 * US, rel=0.01) for name in ours}
    for _, kernel in launches_and_work(trace):
        assert any(zone["begin"] < kernel["begin"] < zone["end"] for zone in slices(trace, "user_annotation"))
    assert losses(trace) == {"gpu_records_missing": theirs}
    assert gap in report["run"]["gpu_gap"] and stderr.count("has a gap") == 1


@pytest.mark.parametrize("steps", ["kekdfk", "ktrkk", "kdkxk", "kak.zk"])
def test_a_guest_that_takes_no_records_leaves_no_gap(sandbox, steps):
    _, trace, report, stderr = profile(sandbox, steps)
    assert gpu_time(trace) == dict.fromkeys("ABC", 1000 * US)
    assert stderr == "" and report["run"]["gpu_gap"] is None


def test_a_guest_that_no_hook_sees_is_noticed(sandbox):
    _, trace, _, stderr = profile(sandbox, "kuk")
    assert "stopped giving records" in trace.other["gpu"] and trace.other["gpu"] in stderr


@pytest.mark.parametrize("steps", ["ktrekdfk", "ktrekfdk"])
def test_the_guest_keeps_its_kernels_if_cupti_leaves_them_on_the_old_clock(sandbox, steps):
    guest, trace, _, _ = profile(sandbox, steps, stale_clock=1)
    assert guest["kernels"] == 10 and guest["units"] == pytest.approx(3 * 1000 * US, rel=0.01)
    assert gpu_time(trace) == dict.fromkeys("AC", pytest.approx(1000 * US, rel=0.01))


def test_a_graph_keeps_its_nodes_across_a_guests_turn_if_zprof_needs_api_activity(sandbox):
    guest, trace, _, _ = profile(sandbox, "k.gregdfg", ids_need_api_activity=1)
    assert (guest["kernels"], guest["strangers"]) == (10, 0)
    assert len(slices(trace, "kernel")) == 30 and gpu_time(trace)["D"] == pytest.approx(1000 * US, rel=0.01)
