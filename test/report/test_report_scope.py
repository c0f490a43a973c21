"""What counts where: other threads' GPU work, ranges, warm-up, parts of a run and shares."""

import pytest
from report.support import by_path, pick
from traces.kineto import AUTOGRAD, US, WORKER, Trace

NODE = "autograd::engine::evaluate_function: MmBackward0"


def gpu_times(report):
    return {path: zone["gpu_ns"] // US for path, zone in by_path(report["zones"]).items()}


def test_autograd_works_for_the_zone_that_waits_and_other_threads_do_not(sandbox):
    trace = Trace()
    trace.zone("step", 0, 1000)
    trace.kernel(10, 5)
    trace.zone("backward", 100, 800)
    for node in (200, 400):
        trace.zone(NODE, node, 50, AUTOGRAD)
        trace.kernel(node + 10, 30, AUTOGRAD)
    trace.zone("prefetch", 600, 50, WORKER)
    trace.kernel(610, 7, WORKER)
    report = trace.report(sandbox)
    assert gpu_times(report) == {"step": 65, "step/backward": 60, NODE: 60, "prefetch": 7}
    assert pick(report["frames"], "gpu_ns", "launches") == (72 * US, 4)
    assert by_path(report["devices"][0]["zones"])["step"]["gpu_ns"] == 65 * US


def test_ranges_get_the_work_that_starts_in_them(sandbox):
    trace = Trace()
    trace.range("request", 0, 500)
    trace.range("encode", 10, 100)
    trace.range("encode", 15, 50)
    trace.kernel(20, 3)
    trace.kernel(200, 5, WORKER)  # for the range that another thread began
    trace.range("own", 300, 100, WORKER)
    trace.kernel(310, 7, WORKER)
    trace.kernel(600, 11)
    report = trace.report(sandbox)
    assert gpu_times(report) == {"request": 8, "encode": 3, "own": 7}
    assert report["frames"]["gpu_ns"] == 26 * US


def loop(iterations=5):
    trace = Trace()
    trace.zone("main", 0, 10_000 * iterations)
    for begin in range(0, 10_000 * iterations, 10_000):
        trace.zone("iteration", begin + 1, 9000)
        trace.zone("load", begin + 10, 2000)
        trace.zone("step", begin + 2500, 6000)
    return trace


@pytest.mark.parametrize("choice", ["--root", "--frame"])
def test_zones_around_warm_up_still_add_up(sandbox, choice):
    zones = loop().report(sandbox, choice, "step", "--warmup", 3)["zones"]
    assert by_path(zones)["main/iteration/step"]["calls"] == 2
    if choice == "--root":
        for zone in zones:
            inside = sum(other["total_ns"] for other in zones if other["path"][:-1] == zone["path"])
            assert zone["total_ns"] == zone["self_ns"] + inside
    assert all(zone["share"] <= 1 for zone in zones if len(zone["path"]) > 1)


def test_a_part_of_the_run(sandbox):
    report = loop().report(sandbox, "--root", "iteration", "--from", "15ms", "--to", "45ms")
    zones = by_path(report["zones"])
    assert pick(report["frames"], "count", "total_ns") == (2, 18_000 * US)
    assert pick(zones["main/iteration"], "calls", "partial_calls") == (2, 2)
    assert pick(zones["main"], "calls", "partial_ns", "share") == (0, 30_000 * US, 1)
    assert zones["main/iteration/load"]["calls"] == 3


def test_a_share_is_of_the_processes_that_ran_the_zone(sandbox):
    trace = Trace()
    trace.zone("train", 0, 1_000_000)
    for helper in (300, 301, 302):
        trace.add("user_annotation", "helper", 0, 1_000_000, helper, helper)
    assert [zone["share"] for zone in trace.report(sandbox)["zones"]] == pytest.approx([1, 1], abs=0.001)


def test_zones_by_thread(sandbox):
    trace = Trace()
    trace.zone("work", 0, 100)
    trace.zone("part", 10, 30)
    trace.zone("work", 0, 300, WORKER)
    trace.kernel(50, 9, WORKER)
    document = trace.report(sandbox, "--by", "thread")
    figures = {
        (thread["tid"], path): pick(zone, "calls", "total_ns", "self_ns", "gpu_ns")
        for thread in document["threads"]
        for path, zone in by_path(thread["zones"]).items()
    }
    assert figures == {
        (100, "work"): (1, 100 * US, 70 * US, 0),
        (100, "work/part"): (1, 30 * US, 30 * US, 0),
        (WORKER, "work"): (1, 300 * US, 300 * US, 9 * US),
    }
