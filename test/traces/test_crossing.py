"""Slices of other tools that overlap without nesting."""

import random

import pytest
from cli.cli_support import zone_field
from traces.kineto import on_gpu, on_host
from traces.support import exported, largest_inner_share, microseconds, report_on, slice_of


def python(name, ts, dur):
    return on_host("python_function", name, ts, dur)


def steps(count):
    """Each lasts 1,000 microseconds, 20 apart, and has one operator."""
    events = [on_host("user_annotation", f"ProfilerStep#{step}", step * 1020, 1000) for step in range(count)]
    return events + [on_host("cpu_op", "mm", step * 1020 + 200, 300) for step in range(count)]


def test_steps_begin_and_end_inside_python_calls(sandbox):
    events = [python("main", -100, 4000), *steps(3)]
    for at in range(0, 3060, 1020):
        events += [python("step", at - 32, 37), python("exit", at - 30, 13), python("call", at - 28, 10)]
        events += [python("enter", at - 6, 10), python("train", at + 100, 800)]
    report = report_on(sandbox, events)
    totals = microseconds(report)
    assert (totals["main/ProfilerStep"], totals["main/ProfilerStep/train/mm"]) == (3000, 900)
    assert sum(zone["calls"] for zone in report["zones"]) == len(events)
    assert (report["frames"]["count"], len(report["threads"])) == (3, 1)
    assert largest_inner_share(report) <= 1


@pytest.mark.parametrize("category", ["python_function", "user_annotation"])
def test_a_loop_that_runs_through_steps_is_in_each(sandbox, category):
    entries = [python("enter", at - 6, 8) for at in (1020, 2040)]
    report = report_on(sandbox, [*steps(3), on_host(category, "epoch", 100, 2900), *entries])
    assert {path: calls for path, calls in zone_field(report, "calls").items() if calls} == {
        "enter": 2,
        "ProfilerStep": 3,
        "ProfilerStep/epoch/mm": 3,
    }


@pytest.mark.parametrize("begin", [-50, 100], ids=["ends the step first", "ends it last"])
def test_a_zone_around_the_profilers_step_stays_one_call(sandbox, begin):
    events = steps(3) + [on_host("user_annotation", "iteration", step * 1020 + begin, 960) for step in range(3)]
    report = report_on(sandbox, events)
    assert zone_field(report, "calls")["ProfilerStep/iteration/mm"] == 3
    assert [zone["calls"] + zone["partial_calls"] for zone in report["zones"]] == [3, 3, 3]


@pytest.mark.parametrize("every", [6000, 900])
def test_a_chain_of_overlaps_keeps_its_count_and_time(sandbox, every):
    events = [slice_of("request", request * every, 10_000) for request in range(40)]
    events += [slice_of("parse", request * every + 10, 100) for request in range(40)]
    assert microseconds(report_on(sandbox, events)) == {"request": 400_000, "request/parse": 4000}


def test_a_call_stays_with_its_operator_when_their_clocks_differ(sandbox):
    events = [on_host("cpu_op", "mm", 0, 100), on_host("cuda_runtime", "cudaLaunchKernel", 80, 25, correlation=1)]
    events += [on_gpu("kernel", "gemm", 110, 30, correlation=1), on_host("cpu_op", "add", 102, 50)]
    assert zone_field(report_on(sandbox, events), "gpu_ns") == {"mm": 30_000, "add": 0}


@pytest.mark.parametrize("seed", range(6))
def test_any_overlaps_come_to_nest(sandbox, seed):
    generator = random.Random(seed)
    kinds = [("python_function", "f"), ("cpu_op", "op"), ("cuda_runtime", "cudaMalloc")]
    events = steps(4) + [
        on_host(*generator.choice(kinds), generator.randrange(4000), generator.choice([0, 1, 5, 50, 500, 2500]))
        for _ in range(300)
    ]
    report = report_on(sandbox, events)
    assert report["frames"]["count"] == 4
    assert sum(call["calls"] for call in report["api"]) == sum(event["cat"] == "cuda_runtime" for event in events)
    assert not any("crosses on thread" in event["args"] for event in exported(sandbox).events)


@pytest.mark.parametrize("seed", range(12))
def test_ties_among_every_form_of_slice_come_to_nest(sandbox, seed):
    generator = random.Random(seed)
    kinds = [("python_function", "f"), ("cpu_op", "op"), ("cuda_runtime", "cudaFree"), ("cpu_op", "ProfilerStep#1")]
    unit, events = generator.choice([1, 10]), []
    for _ in range(120):
        times = generator.randrange(30) * unit, generator.choice([-1, 0, 1, 2, 7, 20]) * unit
        events.append({**on_host(*generator.choice(kinds), *times), "ph": generator.choice("XXXXBE")})
    report_on(sandbox, events)
    assert not any("crosses on thread" in event["args"] for event in exported(sandbox).events)


def test_deep_calls_across_many_steps_make_a_bounded_number_of_pieces(sandbox):
    events = steps(1000) + [python("f", 100 + depth / 100, 1_100_000) for depth in range(1000)]
    report = report_on(sandbox, events)
    assert report["frames"]["count"] == 1000
    assert report["run"]["emitted"] < 3 * len(events)


@pytest.mark.parametrize(("after", "path"), [(2, "zone/exit"), (40, "zone/exit"), (2000, "exit")])
def test_noise_does_not_move_the_call_that_closes_a_zone(sandbox, after, path):
    events = [on_host("user_annotation", "zone", 0, 900), python("exit", 895, 5 + after)]
    assert set(zone_field(report_on(sandbox, events), "calls")) == {"zone", path}
