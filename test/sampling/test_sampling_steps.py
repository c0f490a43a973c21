"""Frames from samples: on made-up samples of a millisecond each, and on a real loop."""

import json
import random

import pytest
from cli.cli_support import report_of
from harness import BUILD
from sampling.sampled import MS, PROGRAMS, need_perf, profile

A, B, C = "main:10;a", "main:11;b", "main:12;c"
STEP = [(A, 12), (B, 8)]
CHANCE = random.Random(1)


def report_on(sandbox, stretches, *, sampler="perf", frame=(), tid=1, more=()):
    stacks = [stack for stack, ms in stretches for _ in range(ms)]
    lines = [f"{100 + ms} {tid} {stack}" for ms, stack in enumerate(stacks)]
    (sandbox.directory / "in").write_text("\n".join([*lines, *more]))
    return json.loads(sandbox.run(BUILD / "traces/tiny_reader", "in", sampler, *frame, LD_PRELOAD=None).stdout)


LOOPS = {  # the function, and the number and the median of its steps
    "two calls": (STEP * 30, "main", 30, 20),
    "between phases": ([("main:5;read", 300), *STEP * 30, ("main:20;write", 200)], "main", 30, 20),
    "after a warm-up": ([("main:3;a", 12), ("main:4;b", 8)] * 10 + STEP * 40, "main", 40, 20),
    "inside one call": ([("main;step:1;a", 12), ("main;step:2;b", 8)] * 30, "step", 30, 20),
    "with a wait": ([(A, 10), ("main:11;sleep", 20)] * 30, "main", 30, 30),
    "a slow step now and then": ((STEP * 5 + [(C, 100)]) * 12, "main", 60, 20),
    "short calls": ([(f"main:{line};a", 1) for line in range(10, 30)] * 30, "main", 30, 20),
    "inline loops": (
        ([("main:10", 1), ("main:11", 1)] * 5 + [("main:20", 1), ("main:21", 1)] * 5) * 30,
        "main",
        30,
        20,
    ),
    "one function twice": ([*STEP, ("main:12;a", 12), ("main:13;c", 8)] * 30, "main", 30, 40),
    "without lines": ([("main:0;a", 12), ("main:0;b", 8)] * 30, "main", 30, 20),
    "nested": (([("main:1;f:1;a", 10), ("main:1;f:2;b", 10)] * 3 + [(C, 20)]) * 12, "main", 12, 80),
    "few epochs": (([("main:1;f:1;a", 10), ("main:1;f:2;b", 10)] * 10 + [(C, 20)]) * 3, "f", 30, 20),
}


@pytest.mark.parametrize("loop", LOOPS)
def test_a_loop_gives_its_steps(sandbox, loop):
    stretches, name, count, ms = LOOPS[loop]
    frames = report_on(sandbox, stretches)["frames"]
    assert (frames["source"], frames["name"], frames["count"]) == ("found", name, count)
    assert frames["p50_ns"] == pytest.approx(ms * MS, rel=0.03)


NO_LOOPS = {
    "phases": [(A, 200), (B, 200), (C, 200), (A, 200)],
    "few steps": [(A, 100), (B, 100)] * 6,
    "a small part of the run": [("main:5;read", 700), *STEP * 30],
    "a part that samples may miss": [(A, 19), (B, 1)] * 30,
    "a wait that polls may miss": [(A, 15), ("main:11;sleep", 5)] * 30,
    "calls in random order": [(CHANCE.choice([A, B]), 10) for _ in range(150)],
    "a beat that stray samples expose": [(A, 5), (B, 1), (A, 6), (B, 12), *STEP] * 20,
    "short steps between saves": ([(A, 1), (B, 1)] * 20 + [(C, 10)]) * 20,
    "one function twice, without lines": [(f"main:0;{name}", 10) for name in "abac"] * 30,
}


@pytest.mark.parametrize("program", NO_LOOPS)
def test_doubtful_steps_are_left_out(sandbox, program):
    assert report_on(sandbox, NO_LOOPS[program])["frames"]["source"] == "run"


@pytest.mark.parametrize("how", [{"sampler": "signal"}, {"tid": 2}, {"more": ["zone 100 120"]}], ids=str)
def test_steps_are_found_only_by_perf_on_the_main_thread_and_without_zones(sandbox, how):
    assert report_on(sandbox, STEP * 30, **how)["frames"]["source"] == "run"


def test_what_comes_before_the_loop_is_start_up(sandbox):
    summary = report_on(sandbox, LOOPS["between phases"][0])["summary"]
    assert summary["startup_ns"] == pytest.approx(300 * MS, abs=2 * MS)


@pytest.mark.parametrize("name", ["b", "Model.b", "void b(int)", "__grid_MOD_b", "b_"])
def test_a_chosen_function_makes_frames_on_its_thread(sandbox, name):
    stretches = [(A, 12), (f"main:11;{name}", 8)] * 5
    frames = report_on(sandbox, stretches, sampler="signal", frame=["b"], tid=2)["frames"]
    assert (frames["source"], frames["name"], frames["count"], frames["max_ns"]) == ("frame", "b", 4, 20 * MS)


def test_a_zone_of_that_name_comes_first(sandbox):
    zones = [f"zone {ms} {ms + 10}" for ms in (100, 200, 300)]
    assert report_on(sandbox, [(A, 12), ("main:11;zone", 8)] * 30, frame=["zone"], more=zones)["frames"]["count"] == 2


@pytest.mark.parametrize(("name", "source"), [("absent", "run"), ("main", "found")])
def test_a_function_that_makes_no_frames_gets_a_note(sandbox, name, source):
    report = report_on(sandbox, STEP * 30, frame=[name])
    (note,) = [note for note in report["run"]["notes"] if "ZPROF_FRAME" in note]
    assert f'"{name}"' in note and report["frames"]["source"] == source


STEPS = PROGRAMS / "steps"


def test_a_real_loop_in_its_report_its_trace_and_a_diff(sandbox):
    need_perf()
    report = profile(sandbox, "sh", "-c", f"{STEPS} 20 20000; true", flags=["-o", "trace.json"])
    assert (report["frames"]["source"], report["frames"]["count"]) == ("found", 20)
    what_if = report_of(sandbox, "trace.json", "--what-if", "first_half=0.5")["what_if"]
    assert what_if["frame_ns"] == pytest.approx(report["run"]["duration_ns"], rel=0.3)
    assert what_if["predicted_frame_ns"] / what_if["frame_ns"] == pytest.approx(0.75, abs=0.1)
    chosen = report_of(sandbox, "trace.json", "--frame", "second_half")["frames"]
    assert (chosen["source"], chosen["count"]) == ("frame", 19)
    (sandbox.directory / "report.json").rename(sandbox.directory / "before.json")
    assert profile(sandbox, STEPS, 1, 100000)["frames"]["source"] == "run"
    assert "The run went from" in sandbox.zprof("diff", "before.json", "report.json").stdout


def test_the_setting_reaches_a_program_that_records_nothing(sandbox):
    need_perf()
    assert profile(sandbox, STEPS, 5, 20000, flags=["--frame", "first_half"])["frames"]["count"] == 4


def test_a_workers_loop_is_not_the_programs(sandbox):
    need_perf()
    assert profile(sandbox, STEPS, 20, 20000, "in a child")["frames"]["source"] == "run"


def test_a_loop_of_nearly_the_sampling_period_is_not_taken_for_a_slower_one(sandbox):
    need_perf()
    assert profile(sandbox, STEPS, 600, 1080)["frames"]["source"] == "run"
