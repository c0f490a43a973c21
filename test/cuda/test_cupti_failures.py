"""When CUPTI is missing, refuses or loses records: one warning, the reason in the trace, and the program runs on."""

import re
import shutil
import sys
from glob import glob
from pathlib import Path

import pytest
from cuda.support import CUDA_TESTS, SAXPY, US, calls, command, gpu_time, losses, run, stats, trace_of, variables, work
from double.harness import DOUBLE
from harness import LIBRARY

CUPTI = {major: DOUBLE / f"cupti{major}/libcupti.so.{major}" for major in (12, 13)}
NO_ENVIRONMENTS = {"VIRTUAL_ENV": None, "CONDA_PREFIX": None}
INSTALL = "pip install nvidia-cuda-cupti"


def check_degraded(sandbox, result, cause, remedy):
    (warning,) = result.stderr.splitlines()
    trace = sandbox.trace()
    assert cause in trace.other["gpu"] and trace.other["gpu"] in warning and remedy in warning
    assert trace.counts()["step"] == 5 and len(calls(trace)) == 21
    assert not work(trace) and not losses(trace)


@pytest.mark.parametrize(
    ("settings", "cause", "remedy"),
    [
        ({"ZPROF_CUPTI": "/nowhere/libcupti.so.13"}, "No such file", INSTALL),
        ({"ZPROF_CUPTI": DOUBLE / "clock_step.so"}, "is not CUPTI", INSTALL),
        ({"ZPROF_CUPTI": DOUBLE / "cupti-incomplete/libcupti.so.13"}, "lacks cuptiActivityGetNextRecord", INSTALL),
        ({"cupti_version": 14}, "version 14", INSTALL),
        ({"cupti_version": 140000}, "version 140000", INSTALL),
        ({"fail": "cuptiGetVersion:crash"}, "crashes", INSTALL),
        ({"fail": "*:15"}, "does not fit the driver", INSTALL),
        ({"fail": "*:999"}, "CUPTI_ERROR_UNKNOWN", INSTALL),
        ({"fail": "cuptiEnableCallback:999"}, "cuptiEnableCallback", INSTALL),
        ({"fail": "cuptiActivityRegisterCallbacks:999"}, "cuptiActivityRegisterCallbacks", INSTALL),
        ({"fail": "cuptiActivityEnable:35"}, "INSUFFICIENT_PRIVILEGES", "as a user"),
        ({"rival": 1}, "another profiler holds CUPTI", "ZPROF_CUPTI=off"),
        ({"CUDA_INJECTION64_PATH": "/opt/tool.so"}, "names another tool (/opt/tool.so)", "unset it"),
    ],
)
def test_a_failure_leaves_the_hooks_and_nvtx(sandbox, settings, cause, remedy):
    check_degraded(sandbox, run(sandbox, "shared13 basic", **settings), cause, remedy)


def test_cupti_is_nowhere(sandbox):
    if glob("/usr/lib*/*/libcupti.so.1?") or glob("/usr/local/lib/python3*/*-packages/nvidia/*/lib/libcupti.so.1?"):
        pytest.skip("this machine's CUPTI cannot be hidden")
    (loader,) = set(re.findall(r"/\S*/ld-linux\S+", Path("/proc/self/maps").read_text()))
    hidden = {"cupti": None, "ZPROF_CUPTI": None, "CUDA_HOME": "/nowhere", "HOME": None, **NO_ENVIRONMENTS}
    result = sandbox.run(loader, "--inhibit-cache", *command("shared12 basic"), **variables(hidden))
    check_degraded(sandbox, result, "CUPTI was not found", INSTALL + "-cu12")


@pytest.mark.parametrize(
    ("settings", "reason"),
    [
        ({"ZPROF_CUPTI": "off"}, "ZPROF_CUPTI is off"),
        ({"ZPROF_CUPTI": "off", "CUDA_INJECTION64_PATH": LIBRARY}, "ZPROF_CUPTI is off"),
        ({"ZPROF_BACKEND": "trace,nvtx"}, "the nvtx backend leaves CUPTI to another tool"),
    ],
)
def test_a_choice_is_no_failure(sandbox, settings, reason):
    trace = trace_of(sandbox, "shared13 basic", **settings)
    assert trace.other["gpu"] == reason and len(calls(trace)) == 21
    assert stats(sandbox)["flushes"] == 0


@pytest.mark.parametrize(
    ("folder", "major", "settings"),
    [
        ("runtime", 13, {"LD_LIBRARY_PATH": "runtime"}),
        ("cuda_cupti/lib", 12, {"LD_LIBRARY_PATH": "cuda_runtime/lib"}),
        ("env/lib/python3.12/site-packages/nvidia/cu13/lib", 13, {"VIRTUAL_ENV": "env"}),
        ("env/lib", 12, {"CONDA_PREFIX": "env"}),
        ("toolkit/extras/CUPTI/lib64", 13, {"CUDA_HOME": "toolkit"}),
    ],
)
def test_where_cupti_is_found(sandbox, folder, major, settings):
    (sandbox.directory / folder).mkdir(parents=True)
    shutil.copy(CUPTI[major], sandbox.directory / folder)
    settings = {name: sandbox.directory / value for name, value in settings.items()}
    if runtime := settings.get("LD_LIBRARY_PATH"):
        runtime.mkdir(parents=True, exist_ok=True)
        shutil.copy(DOUBLE / f"cudart{major}/libcudart.so.{major}", runtime)
        settings["LD_LIBRARY_PATH"] = f"{runtime}:{DOUBLE / 'driver'}"
    settings = {**NO_ENVIRONMENTS, **settings}
    result = run(sandbox, f"shared{major} basic", cupti=None, ZPROF_CUPTI=None, ZPROF_LOG="debug", **settings)
    assert f"{folder}/libcupti.so.{major}, version" in result.stderr
    assert len(work(sandbox.trace())) == 18


def test_a_tool_that_the_program_names_later(sandbox):
    script = f"""
import ctypes, os
ctypes.CDLL(None).zprof_mark(b"binds the backend")
os.environ["CUDA_INJECTION64_PATH"] = "/opt/tool.so"
ctypes.CDLL("{CUDA_TESTS}/wheel-a.so").wheel_launch()
"""
    (warning,) = sandbox.run(sys.executable, "-c", script, **variables({})).stderr.splitlines()
    assert "/opt/tool.so" in warning and "/opt/tool.so" in sandbox.trace().other["gpu"]


def test_a_loaded_cupti_is_used_and_no_second_one(sandbox):
    script = f"import ctypes; ctypes.CDLL('{CUPTI[12]}'); ctypes.CDLL('{CUDA_TESTS}/wheel-a.so').wheel_launch()"
    result = sandbox.run(sys.executable, "-c", script, **variables({"ZPROF_CUPTI": None, "ZPROF_LOG": "debug"}))
    assert f"attached to {CUPTI[12]}" in result.stderr
    assert sandbox.trace().counts("kernel") == {SAXPY: 1}


@pytest.mark.parametrize(
    ("mode", "expected"),
    [
        ("zero_times", {"dropped": 3, "gpu_bad_timestamps": 3, "gpu_records_missing": 3}),
        ("reversed_times", {"dropped": 3, "gpu_bad_timestamps": 3, "gpu_records_missing": 3}),
        ("drop", {"dropped": 3, "gpu_records_dropped": 3, "gpu_records_missing": 3}),
        ("lose", {"gpu_records_missing": 3}),
    ],
)
def test_lost_kernels_are_counted_shown_and_left_out(sandbox, mode, expected):
    result = run(sandbox, "static many 12", **{mode: 4})
    assert losses(sandbox.trace()) == expected
    assert "launches with no GPU record: 3" in result.stderr
    assert gpu_time(sandbox.trace()) == {"many": 9 * US}


def test_an_incomplete_record_is_counted(sandbox):
    run(sandbox, "static many 12", invalid_record=1)
    assert len(work(sandbox.trace())) == 12 and losses(sandbox.trace())["gpu_records_dropped"] >= 1


def test_a_kernel_with_no_name_is_kept(sandbox):
    assert trace_of(sandbox, "static many 12", null_names=4).counts("kernel") == {SAXPY: 9, "(unnamed kernel)": 3}


def test_a_failed_launch_is_owed_no_record(sandbox):
    trace = trace_of(sandbox, "static errors")
    assert [call["args"].get("result") for call in calls(trace)] == [2, 1, None, None]


def test_api_activities_are_turned_on_if_ids_need_them(sandbox):
    run(sandbox, "scenes two-flushes", ids_need_api_activity=1)
    assert [item["args"]["correlation"] != 0 for item in work(sandbox.trace())] == [False, True]


def test_exit_does_not_wait_for_pending_work(sandbox):
    run(sandbox, "static pending")
    assert gpu_time(sandbox.trace()) == {"finished": 300 * US}
    assert losses(sandbox.trace())["gpu_records_missing"] == 2


@pytest.mark.parametrize(("outcome", "cause"), [("hang", "did not answer"), ("999", "cuptiActivityFlushAll")])
def test_exit_survives_a_broken_flush(sandbox, outcome, cause):
    result = run(sandbox, "static reset", fail=f"cuptiActivityFlushAll:{outcome}")
    assert result.stderr.count(cause) == 1 and cause in sandbox.trace().other["gpu"]
    assert losses(sandbox.trace()) == {"gpu_records_missing": 5}


def test_exit_from_a_signal_handler_still_writes_the_calls(sandbox):
    run(sandbox, "scenes handler-exit", fail="cuptiActivityFlushAll:hang")
    trace = sandbox.trace()
    assert len(calls(trace)) == 1 and trace.other["gpu"] == "ok"


def test_no_device(sandbox):
    run(sandbox, "static basic", status=1, devices=0)
    assert [(call["name"], call["args"]["result"]) for call in calls(sandbox.trace())] == [("cudaMalloc", 100)]


def test_a_fatal_error_is_the_cause_and_cupti_is_left_alone(sandbox):
    result = run(sandbox, "shared13 basic", fatal=4)
    trace = sandbox.trace()
    assert "fatal error (8, the test double was asked to fail)" in trace.other["gpu"]
    assert result.stderr.count("fatal error") == 1 and len(calls(trace, "cudaLaunchKernel")) == 15


def test_doctor_survives_a_cupti_that_crashes(sandbox):
    result = sandbox.zprof("doctor", **variables({"fail": "cuptiGetVersion:crash"}))
    assert re.search(r"^warn +CUPTI .*libcupti.so.13 crashes", result.stdout, re.MULTILINE)
