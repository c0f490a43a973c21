"""Native stacks, waits and zones, by each way of sampling."""

import os
import resource
import shutil
from pathlib import Path

import pytest
from sampling.sampled import (
    MS,
    PROGRAMS,
    WITHOUT_PERF,
    WORK,
    folded,
    line_of,
    native_flags,
    need_perf,
    profile,
    share_beneath,
)

SOURCE = Path(__file__).with_name("work.c")
SIGNAL = {"flags": ["--sample", "signal"], "within": WITHOUT_PERF}
POLLING = {"flags": [], "within": WITHOUT_PERF}


@pytest.mark.parametrize("way", [{}, SIGNAL], ids=["default", "signal"])
def test_shares_places_and_inlined_calls(sandbox, way):
    report = profile(sandbox, WORK, "shares", 500, **way)
    heavy, inlined = report.function("heavy"), report.function("inlined")
    both_ns = heavy["self_ns"] + inlined["self_ns"]
    assert both_ns == pytest.approx(520 * MS, rel=0.25)
    assert heavy["self_ns"] / both_ns == pytest.approx(float(report.stdout), abs=0.1)
    assert (heavy["module"], heavy["line"]) == ("work", line_of(SOURCE, "void heavy("))
    assert heavy["file"].endswith("work.c")
    assert heavy["lines"][0]["line"] == heavy["line"] + 2
    assert [caller["name"] for caller in inlined["callers"]] == ["light"]
    assert report.function("main")["total_ns"] >= both_ns
    assert "heavy" in report.stderr and f"work.c:{heavy['line'] + 2}" in report.stderr


def test_stripped_code_is_one_function_by_module_and_offset(sandbox):
    top = profile(sandbox, PROGRAMS / "work-stripped", "shares", 200)["functions"][0]
    assert top["name"].startswith("work-stripped+0x")
    assert top["self_ns"] > 100 * MS and top["file"] is None


@pytest.mark.parametrize("way", [{}, SIGNAL, POLLING], ids=["default", "signal", "polling"])
def test_zones_work_or_wait_and_no_call_is_interrupted(sandbox, way):
    report = profile(sandbox, WORK, "spin_and_sleep", 150, **way)
    spin, sleep = report.zone("step", "spin"), report.zone("step", "sleep")
    assert spin["cpu_ns"] == pytest.approx(300 * MS, rel=0.3) and spin["wait_ns"] < 80 * MS
    assert sleep["wait_ns"] == pytest.approx(300 * MS, rel=0.4) and sleep["cpu_ns"] < 80 * MS
    assert report.zone("step")["cpu_ns"] == pytest.approx(spin["cpu_ns"] + sleep["cpu_ns"], rel=0.25)
    assert all(zone["cpu_ns"] + zone["wait_ns"] + zone["runnable_ns"] <= zone["total_ns"] for zone in report["zones"])
    assert {"sleep", "io"} <= set(report.wait("doze")["kinds"])
    if way is POLLING:
        assert report["sampling"]["method"] == "polling" and {item["name"] for item in spin["hot"]} <= {"(kernel)"}
        assert any("--sample signal" in note for note in report["run"]["notes"])
    else:
        assert spin["hot"][0]["name"] == report.zone("step")["hot"][0]["name"] == "heavy"


@pytest.mark.parametrize("program", ["work", "work-unoptimised"])
def test_waits_are_named_and_idle_threads_and_spinning_are_set_aside(sandbox, program):
    report = profile(sandbox, PROGRAMS / program, "waits", 100, 300)
    for name, kind in ("contend", "lock"), ("receive", "io"):
        assert report.wait(name)["kind"] == kind and report.wait(name)["self_ns"] > 200 * MS
    assert report.wait("main")["kinds"]["sleep"] > 200 * MS
    assert report.wait("await_work")["self_ns"] < 200 * MS
    assert report["sampling"]["idle_ns"] > 100 * 200 * MS
    assert report["sampling"]["spinning"][0]["name"] == "spin_for_flag"
    assert report["sampling"]["spin_ns"] > report.function("spin_for_flag")["self_ns"]


@pytest.mark.parametrize("way", [{}, SIGNAL, POLLING], ids=["default", "signal", "polling"])
def test_time_in_the_kernel_is_neither_lost_nor_the_programs(sandbox, way):
    report = profile(sandbox, WORK, "read_zeroes", **way)
    assert report["functions"][0]["name"] == "(kernel)"
    assert report["sampling"]["kernel_ns"] == pytest.approx(300 * MS, rel=0.35)
    assert report.function("read_zeroes")["self_ns"] < 60 * MS
    assert (report["sampling"]["page_fault_ns"] or 0) < 60 * MS


@pytest.mark.parametrize("way", [{}, SIGNAL, POLLING], ids=["default", "signal", "polling"])
def test_page_faults_are_told_from_system_calls(sandbox, way):
    sampling = profile(sandbox, WORK, "touch_fresh_pages", **way)["sampling"]
    assert sampling["page_fault_ns"] > 0.6 * sampling["kernel_ns"] > 30 * MS


@pytest.mark.skipif(os.getuid() != 0 or not shutil.which("setpriv"), reason="the other tests ran without privileges")
def test_without_privileges(sandbox):
    need_perf()
    within = ["setpriv", "--bounding-set=-all", "--inh-caps=-all"]
    little_memory = lambda: resource.setrlimit(resource.RLIMIT_MEMLOCK, (65536, 65536))  # noqa: E731
    report = profile(
        sandbox, "sh", "-c", f"{WORK} read_zeroes; {WORK} shares 200", within=within, preexec_fn=little_memory
    )
    assert report["sampling"]["kernel_ns"] == pytest.approx(300 * MS, rel=0.4)
    assert report["sampling"]["method"] == "polling" or report.function("heavy")["self_ns"] > 100 * MS


def test_the_usable_cores_are_the_programs_own(sandbox):
    report = profile(sandbox, "taskset", "-c", min(os.sched_getaffinity(0)), WORK, "shares", 200)
    assert report["cores"]["usable"] == 1


def test_time_queued_for_a_core_is_apart(sandbox):
    one_core = lambda: os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])  # noqa: E731
    command = f"{WORK} shares 250 & {WORK} shares 250; wait"
    report = profile(sandbox, "sh", "-c", command, preexec_fn=one_core)
    assert report["sampling"]["cpu_ns"] == pytest.approx(560 * MS, rel=0.3)
    assert report.wait("heavy")["kinds"]["runnable"] > 150 * MS
    assert report["sampling"]["wait_ns"] < 200 * MS


def test_libraries_that_come_and_go_keep_their_own_names(sandbox):
    need_perf()
    report = profile(sandbox, WORK, "plugins", PROGRAMS / "first.so", PROGRAMS / "second.so")
    for name in "first", "second":
        function = report.function(f"{name}::spin(int)")
        assert function["module"] == f"{name}.so" and function["self_ns"] == pytest.approx(120 * MS, rel=0.4)


def test_large_frames_signal_handlers_and_generated_code_reach_main(sandbox):
    report = profile(sandbox, WORK, "awkward_stacks", flags=["-o", "stacks.folded", *native_flags()])
    os.unlink(report.stdout.strip())
    stacks = folded(sandbox.directory / "stacks.folded")
    assert share_beneath(stacks, "heavy", "main", "awkward_stacks", *["descend"] * 31) > 0.3
    assert share_beneath(stacks, "inlined", "main", "awkward_stacks", "handle", "light") > 0.9
    assert share_beneath(stacks, "count down", "main", "awkward_stacks", "run_generated_code") > 0.9


def test_a_frame_beyond_the_copy_of_the_stack_gets_no_caller_that_never_called_it(sandbox):
    report = profile(sandbox, WORK, "take_turns", flags=["-o", "stacks.folded", *native_flags()])
    stacks = folded(sandbox.directory / "stacks.folded")
    large = [stack for stack in stacks if "with_large_frame" in stack]
    assert large and not [stack for stack in large if "calls_small" in stack]
    assert share_beneath(stacks, "inlined", "take_turns", "calls_small", "with_small_frame") == 1
    assert report["sampling"]["cut"] > 0.1 * report["sampling"]["samples"]


def test_short_lived_children_count_without_recordings_of_their_own(sandbox):
    need_perf()
    report = profile(sandbox, WORK, "children", flags=["--keep"])
    assert report.function("light")["total_ns"] == pytest.approx(200 * MS, rel=0.4)
    assert report.function("heavy")["total_ns"] == pytest.approx(300 * MS, rel=0.25)
    assert 2 <= len(list((sandbox.directory / "report.json.zprof").glob("observed-*"))) < 12
    assert report["processes"] == []


def test_closed_memory_gives_one_warning_and_keeps_the_times(sandbox):
    command = f"{WORK} spin_and_sleep 150; sleep 0.1"
    report = profile(sandbox, "sh", "-c", command, flags=[], within=[PROGRAMS / "refuse", "both"])
    (warning,) = [line for line in report.stderr.splitlines() if "cannot read the memory" in line]
    assert "SYS_PTRACE" in warning or "ptrace_scope" in warning
    assert report.zone("step", "spin")["cpu_ns"] == pytest.approx(300 * MS, rel=0.3)
    assert report.zone("step", "sleep")["wait_ns"] == pytest.approx(300 * MS, rel=0.4)


def test_a_library_that_is_cut_short_afterwards_harms_nobody(sandbox):
    need_perf()
    shutil.copy(PROGRAMS / "first.so", sandbox.directory / "copy.so")
    report = profile(sandbox, "sh", "-c", f"{WORK} plugins ./copy.so; : > copy.so; {WORK} shares 50")
    assert report.function("plugins")["total_ns"] > 60 * MS
