"""The cudart hooks: on NVIDIA's own libraries, which need no GPU to answer, and on the double with CUPTI off."""

import json
import re
import subprocess
import sys

import pytest
from cuda.support import CUDA_TESTS, INTEGRATE, REDUCE, RELEASES, SAXPY, calls, run, trace_of, variables
from double.harness import RUNTIME_PROGRAMS
from harness import CUDA_LIB, LIBRARY, ROOT

CUDART12 = RELEASES / "runtime-cu12+12.9.79/nvidia/cuda_runtime"
REAL_LIBRARIES = {12: CUDART12 / "lib/libcudart.so.12", 13: CUDA_LIB / "libcudart.so.13"}
NO_DEVICES = {"CUDA_VISIBLE_DEVICES": "", "ZPROF_CUPTI": "off"}


def described(trace):
    unstable = ("correlation", "stream handle", "event handle")
    return [
        (call["name"], {key: value for key, value in call["args"].items() if key not in unstable})
        for call in calls(trace)
    ]


@pytest.mark.parametrize("program", ["real12", "real13", "real13-per-thread"])
def test_real_cudart_gives_the_same_results_and_its_calls_are_recorded(sandbox, program):
    alone = sandbox.run(CUDA_TESTS / program, LD_PRELOAD=None, **NO_DEVICES).stdout
    assert sandbox.run(CUDA_TESTS / program, **NO_DEVICES).stdout == alone
    assert sandbox.run(CUDA_TESTS / program, OVPHYSX_PROFILER="none", **NO_DEVICES).stdout == alone

    recorded = described(sandbox.trace())
    results = [int(result) for result in re.findall(r": (\d+), errno", alone)]
    assert [arguments.pop("result", 0) for _, arguments in recorded] == results[:-1]
    assert recorded == [
        ("cudaGetDeviceCount", {}),
        ("cudaGetDeviceProperties", {}),
        ("cudaMalloc", {"bytes": 4096}),
        ("cudaMemcpy", {"bytes": 100, "direction": "HtoD"}),
        ("cudaMemcpyAsync", {"bytes": 200, "direction": "DtoH"}),
        ("cudaMemcpy2D", {"bytes": 300, "direction": "HtoD"}),
        ("cudaMemcpy3D", {"bytes": 64, "direction": "HtoH"}),
        ("cudaMemcpy3DAsync", {"direction": "Unknown"}),
        ("cudaMemset3D", {"bytes": 210}),
        ("cudaLaunchKernel", {"grid": [1, 2, 3], "block": [4, 5, 6], "shared memory": 16}),
        ("cudaLaunchKernelExC", {"grid": [7, 8, 9], "block": [1, 2, 3], "shared memory": 48}),
        ("cudaStreamSynchronize", {}),
        ("cudaFree", {}),
    ]
    (sync,) = calls(sandbox.trace(), "cudaStreamSynchronize")
    assert sync["args"]["stream handle"] == ("0x2" if "per-thread" in program else "0x0")


@pytest.mark.skipif(not (CUDA_TESTS / "chevrons").exists(), reason="needs nvcc")
def test_a_program_built_by_nvcc(sandbox):
    printed = sandbox.run(CUDA_TESTS / "chevrons", **NO_DEVICES).stdout
    assert printed == sandbox.run(CUDA_TESTS / "chevrons", LD_PRELOAD=None, **NO_DEVICES).stdout
    trace = sandbox.trace()
    assert trace.counts("cuda_runtime") == {"cudaMalloc": 1, "cudaLaunchKernel": 3, "cudaDeviceSynchronize": 1}
    for launch in calls(trace, "cudaLaunchKernel"):
        assert launch["args"]["kernel"] == "void physics::scale<float>(float*, float)"
        assert [launch["args"][key] for key in ("grid", "block", "shared memory")] == [[4, 2, 1], [32, 1, 1], 64]


def exported(library, major):
    listing = subprocess.run(["nm", "-D", "--defined-only", library], capture_output=True, text=True, check=True)
    return set(re.findall(rf" (\w+)@@?libcudart\.so\.{major}$", listing.stdout, re.MULTILINE))


@pytest.mark.parametrize("major", [12, 13])
def test_hooks_match_the_real_exports_and_cover_the_per_thread_forms(major):
    hooks, real = exported(LIBRARY, major), exported(REAL_LIBRARIES[major], major)
    assert len(hooks) > 100 and hooks <= real
    assert {name for name in real if re.sub(r"_pt(sz|ds)$|_v2$", "", name) in hooks} == hooks


def test_the_tables_signatures_hold_for_cuda_12():
    source = """
        #include <cuda_runtime_api.h>
        #include "preload/cuda/runtime_table.h"
        cudaError_t cudaProfilerStart(void), cudaProfilerStop(void);
        #define CHECK(function, version, suffix, kind, role, types, ...) cudaError_t (*as_##function) types = function;
        RUNTIME_TABLE(CHECK)"""
    folders = [f"-I{folder}" for folder in (ROOT, CUDART12 / "include", CUDA_LIB.parent / "include")]
    subprocess.run(["cc", "-xc", "-", "-Werror", "-fsyntax-only", *folders], input=source, text=True, check=True)


def test_hooks_do_not_make_cuda_look_present(sandbox):
    probe = "import ctypes; own = ctypes.CDLL(None); print(hasattr(own, 'zprof_mark'), hasattr(own, 'cudaMalloc'))"
    assert sandbox.run(sys.executable, "-c", probe).stdout == "True False\n"


@pytest.mark.parametrize("program", [name for name in RUNTIME_PROGRAMS if name != "static"])
def test_hooks_alone_name_every_kind_of_launch(sandbox, program):
    trace = trace_of(sandbox, f"{program} launches", ZPROF_CUPTI="off")
    shape = {"grid": [4, 2, 1], "block": [128, 1, 1], "shared memory": 256}
    assert described(trace) == [
        ("cudaLaunchKernel", {"kernel": SAXPY, **shape}),
        ("cudaLaunchKernel", {"kernel": REDUCE, **shape}),
        ("cudaLaunchKernelExC", {"kernel": INTEGRATE, **shape}),
        ("cudaStreamSynchronize", {}),
    ]
    assert [call["path"][0] for call in calls(trace)[:3]] == ["chevrons", "plain", "extended"]
    assert trace.other["gpu"] == "ZPROF_CUPTI is off"


@pytest.mark.parametrize("scenario", ["launches", "copies", "events", "capture", "memory", "errors", "reset"])
def test_hooks_and_cupti_record_the_same_calls_once(sandbox, scenario):
    by_hooks = described(trace_of(sandbox, f"shared13 {scenario}", ZPROF_CUPTI="off"))
    assert len(by_hooks) > 3
    assert described(trace_of(sandbox, f"static {scenario}")) == by_hooks
    assert described(trace_of(sandbox, f"shared13 {scenario}")) == by_hooks


@pytest.mark.parametrize(("program", "settings"), [("static", {}), ("shared13", {"ZPROF_CUPTI": "off"})])
def test_events_join_streams(sandbox, program, settings):
    trace = trace_of(sandbox, f"{program} events", **settings)
    start, produced, consumed = (call["args"] for call in calls(trace, "cudaEventRecord"))
    (wait,), (sync,) = calls(trace, "cudaStreamWaitEvent"), calls(trace, "cudaEventSynchronize")
    assert len({record["event handle"] for record in (start, produced, consumed)}) == 3
    assert wait["args"]["event handle"] == produced["event handle"]
    assert wait["args"]["stream handle"] == consumed["stream handle"] != produced["stream handle"]
    assert sync["args"]["event handle"] == consumed["event handle"]


def test_each_wheel_reaches_its_own_renamed_cudart(sandbox):
    script = f"""
import ctypes
first, second = (ctypes.CDLL("{CUDA_TESTS}/wheel-" + copy + ".so") for copy in "ab")
print(first.wheel_launch(), second.wheel_launch(), second.wheel_fail())
print(first.wheel_last_error(), second.wheel_last_error())
print(first.wheel_fail(), first.wheel_last_error(), second.wheel_last_error())
"""
    result = sandbox.run(sys.executable, "-c", script, **variables({"ZPROF_CUPTI": "off"}))
    assert result.stdout == "0 0 0\n0 2\n0 2 0\n"
    assert [launch["args"]["kernel"] for launch in calls(sandbox.trace(), "cudaLaunchKernel")] == [SAXPY] * 2


@pytest.mark.parametrize("line", ["static basic", "shared13 basic"])
@pytest.mark.parametrize(("choice", "at_copies"), [(None, True), ("all", True), ("off", False)])
def test_which_calls_record_their_site(sandbox, line, choice, at_copies):
    run(sandbox, line, ZPROF_BACKTRACE=choice, ZPROF_REPORT="report.json")
    report = json.loads((sandbox.directory / "report.json").read_text())
    assert ("scenario_basic" in json.dumps(report.pop("memcpy_sites"))) == at_copies
    assert ("launch_timed" in json.dumps(report)) == (choice == "all")


def test_the_profiler_calls_drive_the_window(sandbox):
    trace = trace_of(sandbox, "shared12 profiler-api", ZPROF_CUPTI="off", ZPROF_CAPTURE="api")
    assert trace.counts() == {"captured": 1}
    assert trace.counts("cuda_runtime") == {
        "cudaProfilerStart": 1,
        "cudaLaunchKernel": 3,
        "cudaDeviceSynchronize": 1,
        "cudaProfilerStop": 1,
    }


def test_with_no_backend_nothing_is_injected_or_written(sandbox):
    run(sandbox, "shared13 graph", OVPHYSX_PROFILER="none")
    assert sandbox.files() == ["stats.json"]
