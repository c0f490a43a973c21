"""GPU counters: on the test double, whose values are constants, and the choice of metrics on the real CUPTI."""

import json
import re
import subprocess
import sys

import pytest
from cuda.support import INTEGRATE, REDUCE, SAXPY, variables
from harness import BUILD, CUDA_LIB

FRAMES = BUILD / "counter-tests/frames"
HARDWARE = [
    "gpu_active",
    "sm_active",
    "sm_issue",
    "occupancy",
    "tensor_active",
    "dram_read",
    "dram_write",
    "l2_throughput",
]
PCIE = ["pcie_read", "pcie_write"]
NVLINK = ["nvlink_read", "nvlink_write"]


def profile(sandbox, *flags, arguments=(), **settings):
    outputs = ["-o", "trace.json", "--report", "report.json", "--root", "frame", "--sample", "off"]
    result = sandbox.zprof("run", *outputs, *flags, "--", FRAMES, *arguments, **variables(settings))
    warnings = [line for line in result.stderr.splitlines() if line.startswith("zprof: ")]
    return json.loads((sandbox.directory / "report.json").read_text()), warnings


def by_name(report):
    return {row.get("name") or row["path"][-1]: row for row in report["kernels"] + report["zones"]}


@pytest.mark.parametrize(("chip", "keys"), [("GH100", HARDWARE + PCIE + NVLINK), ("GB100", HARDWARE + NVLINK)])
def test_the_real_cupti_takes_the_keys_in_one_pass(chip, keys):
    command = [BUILD / "counter-tests/plan", CUDA_LIB / "libcupti.so.13", chip]
    assert subprocess.run(command, capture_output=True, text=True, check=True).stdout.split() == keys


def test_device_counters_are_the_default_and_follow_the_gpu_in_use(sandbox):
    report, warnings = profile(sandbox, arguments=[1], throttle=0x44)
    unused, used = report["devices"]
    assert not warnings and unused["counters"] is None and unused["energy_per_frame_j"] is None
    assert used["counters"] == {
        **{"utilization": 90, "memory_utilization": 40, "memory_used": 2**30, "power": 300},
        **{"sm_clock": 1200, "sm_clock_max": 2000, "memory_clock": 2600},
        **{"throttled": 100, "throttled_by_power": 100, "throttled_by_heat": 100, "throttled_by_board": 0},
    }
    frames = report["frames"]
    assert frames["energy_j"] == used["energy_per_frame_j"]
    assert 300e-9 * frames["min_ns"] * 0.99 <= frames["energy_j"] <= 300e-9 * frames["max_ns"]
    rows = by_name(report)
    assert rows["check"]["counters"] is None and rows[SAXPY]["counters"] is None
    assert [event["args"]["value"] for event in sandbox.trace().select("C", "power (W)")][0] == 300
    assert "gpu_throttled" in [finding["kind"] for finding in report["findings"]]


def test_hardware_counters_say_what_bounds_each_kernel(sandbox):
    report, warnings = profile(sandbox, "--counters", "hardware")
    rows = by_name(report)
    assert not warnings
    assert [rows[name]["bound_by"] for name in (SAXPY, INTEGRATE, REDUCE)] == ["memory", "compute", None]
    assert rows[REDUCE]["counters"] is None, "30 us is too short"
    assert (rows[SAXPY]["counters"]["dram_read"], rows[INTEGRATE]["counters"]["sm_issue"]) == (60, 85)
    assert rows[SAXPY]["counters"]["l2_throughput"] == pytest.approx(50 * 32e9, rel=0.001)
    assert rows["move"]["counters"]["dram_read"] == pytest.approx(60, abs=1.5)
    assert rows["frame"]["counters"]["dram_read"] == pytest.approx((60 * 6 + 3 * 12) / 18, abs=1.5)
    assert report["devices"][0]["counters"]["throttled"] == 0
    assert max(event["args"]["value"] for event in sandbox.trace().select("C", "dram_read (%)")) == 60
    assert re.search(r"^saxpy.* memory .* 90%", sandbox.zprof("report", "report.json").stdout, re.MULTILINE)


def test_keys_are_kept_to_one_pass_and_a_slow_kernel_is_bound_by_latency(sandbox):
    report, _ = profile(sandbox, "--counters", "hardware", arguments=[0, "long"], sampled_metrics=7)
    kernel = by_name(report)[REDUCE]
    assert list(kernel["counters"]) == HARDWARE[:7] and kernel["bound_by"] == "latency"


@pytest.mark.parametrize(
    ("choice", "settings", "cause", "remedy", "left"),
    [
        ("hardware", {"fail": "cuptiPmSamplingEnable:35"}, "may not read them", "CAP_SYS_ADMIN", "power"),
        ("hardware", {"fail": "cuptiPmSamplingStart:27"}, "cannot sample them", "compute capability", "power"),
        ("hardware", {"sample_skew_ns": 10**9}, "host's clock", "ZPROF_CUPTI", "power"),
        ("hardware", {"nvml_error": 9}, "NVML did not start (error 9)", "libnvidia-ml", "sm_issue"),
        ("SM_issue, nvlink_read", {}, "cannot sample nvlink_read", "leave it out", "sm_issue"),
    ],
)
def test_what_is_missing_costs_one_warning(sandbox, choice, settings, cause, remedy, left):
    report, (warning,) = profile(sandbox, "--counters", choice, **settings)
    assert cause in warning and remedy in warning and any(cause in note for note in report["run"]["notes"])
    assert report["run"]["gpu"] == "ok" and by_name(report)[SAXPY]["calls"] == 20
    assert set(report["devices"][0]["counters"]) & {"power", "sm_issue"} == {left}


def test_a_bare_preload_has_hardware_counters_within_the_window(sandbox):
    sandbox.run(FRAMES, **variables({"ZPROF_COUNTERS": "sm_issue", "ZPROF_DELAY": "400ms"}))
    assert min(event["begin"] for event in sandbox.trace().select("C", "sm_issue (%)")) > 350e6


def test_an_unknown_key_names_the_nearest(sandbox):
    result = sandbox.zprof("run", "--counters", "power,dram_raed", "--", "true", status=2)
    assert 'no counter "dram_raed"; the nearest keys are dram_read, dram_write' in result.stderr


def test_doctor_and_the_abi_list_the_same_keys(sandbox):
    script = "from ctypes import *; f = CDLL(None).zprof_counters_json; f.restype = c_char_p; print(f().decode())"
    keys = [counter["key"] for counter in json.loads(sandbox.run(sys.executable, "-c", script).stdout)]
    assert keys[-12:] == HARDWARE + PCIE + NVLINK and "power" in keys
    assert re.findall(r"^ {18}(\w+)", sandbox.zprof("doctor", **variables({})).stdout, re.MULTILINE) == keys
