"""GPU counters: on the test double, whose values are constants, and the choice of metrics on the real CUPTI."""

import json
import re
import shutil
import subprocess
import sys

import pytest
from cuda.support import INTEGRATE, REDUCE, SAXPY, variables
from double.harness import DOUBLE, double_variables
from harness import BUILD, CUDA_LIB

FRAMES = BUILD / "counter-tests/frames"
PAUSE = BUILD / "counter-tests/pause"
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


def profile(sandbox, *flags, arguments=(), program=FRAMES, **settings):
    outputs = ["-o", "trace.json", "--report", "report.json", "--root", "frame", "--sample", "off"]
    result = sandbox.zprof("run", *outputs, *flags, "--", program, *arguments, **variables(settings))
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
        **{"utilization": 90, "memory_utilization": 40, "memory_used": 2**30, "power": pytest.approx(300, rel=0.1)},
        **{"sm_clock": 1200, "sm_clock_max": 2000, "memory_clock": 2600},
        **{"throttled": 100, "throttled_by_power": 100, "throttled_by_heat": 100, "throttled_by_board": 0},
    }
    frames = report["frames"]
    assert frames["energy_j"] == used["energy_per_frame_j"]
    assert 300e-9 * frames["min_ns"] * 0.9 <= frames["energy_j"] <= 300e-9 * frames["max_ns"] * 1.1
    rows = by_name(report)
    assert rows["check"]["counters"] is None and rows[SAXPY]["counters"] is None
    assert [event["args"]["value"] for event in sandbox.trace().select("C", "power (W)")][0] == 300
    assert "gpu_throttled" in [finding["kind"] for finding in report["findings"]]


@pytest.mark.parametrize("settings", [{"nvml_lacks": "energy"}, {"nvml_lacks": "power_now"}, {"energy_step_ms": 100}])
def test_the_power_of_a_short_run_does_not_trail(sandbox, settings):
    """The plain reading, a mean of the last second, would give under half of the board's 200 W."""
    report, _ = profile(sandbox, **settings)
    assert report["devices"][0]["counters"]["power"] == pytest.approx(200, rel=0.35)
    assert min(event["args"]["value"] for event in sandbox.trace().select("C", "power (W)")) > 0


def test_an_old_driver_gives_the_plain_power_and_memory(sandbox):
    counters = profile(sandbox, nvml_lacks="energy,power_now,memory_v2")[0]["devices"][0]["counters"]
    assert 20 < counters["power"] < 200 and counters["memory_used"] == 1.5 * 2**30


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
    assert "power" in rows["frame"]["counters"] and "utilization" not in rows["frame"]["counters"], "it trails"
    assert max(event["args"]["value"] for event in sandbox.trace().select("C", "dram_read (%)")) == 60
    assert re.search(r"^saxpy.* memory .* 90%", sandbox.zprof("report", "report.json").stdout, re.MULTILINE)


def has_bounds(report):
    return [by_name(report)[name]["bound_by"] for name in (SAXPY, INTEGRATE)] == ["memory", "compute"]


def test_every_sample_is_read_and_the_locked_clocks_are_stated(sandbox):
    report, _ = profile(sandbox, "--counters", "hardware")
    totals = report["run"]["hardware_counters"]
    assert totals["samples"] > 0 and totals["decoding_ns"] > 0
    assert (totals["bad_samples"], totals["overflows"]) == (0, 0) and totals["unsampled_ns"] < 20e6
    assert "lock the GPU's clocks" in report["run"]["notes"][-1]
    assert json.loads(sandbox.zprof("report", "--json", "trace.json").stdout)["run"]["hardware_counters"] == totals

    shutil.move(sandbox.directory / "report.json", sandbox.directory / "locked.json")
    plain, _ = profile(sandbox)
    assert plain["run"]["hardware_counters"] is None and "clocks" not in str(plain["run"]["notes"])
    (note,) = [
        note
        for note in json.loads(sandbox.zprof("diff", "report.json", "locked.json", "--json").stdout)["notes"]
        if "clocks" in note
    ]
    assert "locked.json had hardware counters" in note and "report.json had none" in note


@pytest.mark.parametrize("chip", ["TU102", "GA100", "one that zprof does not know"])
def test_a_chip_that_lacks_a_mode_of_sampling(sandbox, chip):
    report, warnings = profile(sandbox, "--counters", "hardware", chip=chip)
    assert not warnings and has_bounds(report)


def test_single_samples_with_wrong_times_are_skipped_and_counted(sandbox):
    report, warnings = profile(sandbox, "--counters", "hardware", bad_samples=10)
    totals = report["run"]["hardware_counters"]
    assert not warnings and has_bounds(report)
    assert totals["bad_samples"] == pytest.approx(totals["samples"] / 9, abs=2)
    assert totals["unsampled_ns"] == pytest.approx(totals["bad_samples"] * 100e3, abs=20e6)
    assert f"samples with wrong times: {totals['bad_samples']}" in str(report["run"]["notes"])


def test_sampling_starts_anew_after_the_buffer_has_overflowed_in_a_pause(sandbox):
    report, warnings = profile(sandbox, "--counters", "hardware", program=PAUSE, sample_buffer=14000)
    totals = report["run"]["hardware_counters"]
    assert not [warning for warning in warnings if "counters" in warning] and has_bounds(report)
    assert totals["overflows"] == 1, "a forked child must not count it again"
    assert totals["unsampled_ns"] > 1.4e9 and "overflows of the GPU's buffer: 1" in str(report["run"]["notes"])


def test_nvperf_is_found_beside_a_cupti_that_the_loader_does_not_know(sandbox):
    without_cupti = double_variables(cupti=None)
    (sandbox.directory / "libcupti.so.13").symlink_to(DOUBLE / "cupti13/libcupti.so.13")
    report, warnings = profile(
        sandbox, "--counters", "hardware", ZPROF_CUPTI=sandbox.directory / "libcupti.so.13", **without_cupti
    )
    assert not warnings and has_bounds(report)


def test_keys_are_kept_to_one_pass_and_a_slow_kernel_is_bound_by_latency(sandbox):
    report, _ = profile(sandbox, "--counters", "hardware", arguments=[0, "long"], sampled_metrics=7)
    kernel = by_name(report)[REDUCE]
    assert list(kernel["counters"]) == HARDWARE[:7] and kernel["bound_by"] == "latency"


@pytest.mark.parametrize(
    ("choice", "settings", "cause", "remedy", "left"),
    [
        ("hardware", {"fail": "cuptiPmSamplingEnable:35"}, "may not read them", "CAP_SYS_ADMIN", "power"),
        ("hardware", {"fail": "cuptiPmSamplingStart:27"}, "cannot sample them", "compute capability", "power"),
        ("hardware", {"fail": "cuptiPmSamplingDecodeData:999"}, "DecodeData gave 999", "DCGM", "power"),
        ("hardware", {"fail": "cuptiPmSamplingDecodeData:8"}, "overflowed", "fewer keys", "power"),
        ("hardware", {"sample_skew_ns": 10**10}, "host's clock", "ZPROF_CUPTI", "power"),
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
