"""The nvtx backend, against a tool that prints each call and against Nsight Systems."""

import shutil
import sqlite3
from contextlib import closing

import pytest
from harness import BUILD, LIBRARY

MACROS = BUILD / "macros"
TOOL = {"NVTX_INJECTION64_PATH": MACROS / "nvtx_tool.so"}
OWN_CALLS = ["push the program's own", "pop"]
CALLS = [
    *["push frame", "push zone", "mark mark #ff102030", "pop", "pop"],
    *OWN_CALLS,
    *["start early", "start late", "name this thread finisher", "end 7000", "end 7001"],
]


def assert_abi_events_once(trace, **further_zones):
    assert trace.counts() == {"frame": 1, "zone": 1, **further_zones}
    assert [event["name"] for event in trace.select("i")] == ["mark"]
    for phase in "be":
        assert sorted(event["name"] for event in trace.select(phase)) == ["early", "late"]


def test_nvtx_alone_forwards_everything_and_writes_nothing(sandbox):
    result = sandbox.run(MACROS / "abi_events", OVPHYSX_PROFILER="nvtx", ZPROF_OUTPUT=None, **TOOL)
    assert (result.stdout.splitlines(), result.stderr, sandbox.files()) == (CALLS, "", [])


def test_with_trace_the_tool_and_the_trace_get_each_event_once(sandbox):
    result = sandbox.run(MACROS / "abi_events", OVPHYSX_PROFILER="trace,nvtx", **TOOL)
    assert result.stdout.splitlines() == CALLS
    assert_abi_events_once(sandbox.trace())


@pytest.mark.parametrize("injection", [None, LIBRARY])
def test_with_trace_and_no_other_tool_nothing_loops(sandbox, injection):
    sandbox.run(MACROS / "abi_events", OVPHYSX_PROFILER="trace,nvtx", NVTX_INJECTION64_PATH=injection)
    assert_abi_events_once(sandbox.trace(), **{"the program's own": 1})


@pytest.mark.parametrize("injection", [None, "/nonexistent/tool.so"])
def test_nvtx_alone_with_no_tool_is_harmless(sandbox, injection):
    variables = {"OVPHYSX_PROFILER": "nvtx", "ZPROF_OUTPUT": None, "NVTX_INJECTION64_PATH": injection}
    result = sandbox.run(MACROS / "abi_events", **variables)
    assert (result.stdout, result.stderr, sandbox.files()) == ("", "", [])


def test_other_backends_send_the_tool_nothing(sandbox):
    assert sandbox.run(MACROS / "abi_events", **TOOL).stdout.splitlines() == OWN_CALLS


def test_the_tool_gets_ranges_that_the_capture_window_leaves_out(sandbox):
    result = sandbox.run(MACROS / "abi_events", OVPHYSX_PROFILER="trace,nvtx", ZPROF_CAPTURE="api", **TOOL)
    assert result.stdout.splitlines() == CALLS


@pytest.mark.parametrize("backend", ["nvtx", "trace,nvtx"])
def test_cupti_is_left_to_the_other_tool(sandbox, backend):
    assert "CUDA_INJECTION64_PATH" not in sandbox.run("env", OVPHYSX_PROFILER=backend).stdout


def test_start_and_stop_drive_the_cuda_profiler_only_with_nvtx(sandbox):
    program = MACROS / "every_macro_with_cudart"
    lines = sandbox.run(program, OVPHYSX_PROFILER="nvtx", **TOOL).stdout.splitlines()
    assert lines[1:4] == ["mark before start #ff43a047", "cudaProfilerStart", "push pushed #fffb8c00"]
    assert lines[-4:] == ["pop", "cudaProfilerStop", "mark after stop #ff43a047", "2"]
    assert sandbox.run(program, OVPHYSX_PROFILER="trace").stdout == "2\n"


def test_start_and_stop_need_no_cudart(sandbox):
    assert sandbox.run(MACROS / "every_macro", OVPHYSX_PROFILER="nvtx").stdout == "2\n"


@pytest.mark.skipif(not shutil.which("nsys"), reason="nsys is not on PATH")
@pytest.mark.parametrize("backend", ["nvtx", "trace,nvtx"])
def test_nsight_systems_gets_each_event_once(sandbox, backend):
    nsys = ["nsys", "profile", "--trace=nvtx", "--sample=none", "--cpuctxsw=none", "--export=sqlite", "-o", "nsight"]
    sandbox.run(*nsys, MACROS / "abi_events", OVPHYSX_PROFILER=backend)
    with closing(sqlite3.connect(sandbox.directory / "nsight.sqlite")) as database:
        rows = database.execute("select text, domainId, color, end > start from NVTX_EVENTS").fetchall()
    ranges = [(name, 0, None, 1) for name in ("frame", "zone", "the program's own", "early", "late")]
    assert sorted(rows) == sorted([*ranges, ("mark", 0, 0xFF102030, None), ("finisher", 0, None, None)])
    if backend != "nvtx":
        assert_abi_events_once(sandbox.trace())
