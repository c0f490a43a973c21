"""The report's figures for each NCCL collective."""

import ctypes.util
import json
import sys

import pytest
from cuda.support import CUDA_TESTS, US, variables

MB = 10**6
GB = 10**9


def collectives(sandbox, *keys):
    report = json.loads((sandbox.directory / "report.json").read_text())
    return {row["name"]: tuple(row[key] for key in keys) for row in report["collectives"]}


@pytest.mark.parametrize("warmup", [0, 3])
def test_kernels_give_the_bandwidth_in_and_out_of_groups(sandbox, warmup):
    settings = {"ZPROF_REPORT": "report.json", "ZPROF_ROOT": "step", "ZPROF_WARMUP": warmup}
    sandbox.run(CUDA_TESTS / "collectives", **variables(settings))
    steps = 10 - warmup
    assert collectives(sandbox, "calls", "bytes", "gpu_ns", "bytes_per_second", "bus_bytes_per_second") == {
        "ncclAllReduce": (steps, steps * 8 * MB, steps * 400 * US, 20 * GB, 30 * GB),
        "ncclSend": (steps, steps * 3 * MB, steps * 150 * US, 20 * GB, 20 * GB),
        "ncclRecv": (steps, steps * MB, steps * 50 * US, 20 * GB, 20 * GB),
        "ncclAllGather": (steps, steps * 2 * MB, None, None, None),
    }
    lines = sandbox.zprof("report", "report.json").stdout.splitlines()
    (row,) = [line for line in lines if line.startswith("nccl") and "30.0 GB/s" in line]
    assert row.split()[:2] == ["ncclAllReduce", str(steps)]


def test_the_real_nccl(sandbox):
    if not ctypes.util.find_library("nccl"):
        pytest.skip("NCCL is not installed")
    script = """
from ctypes import CDLL, c_size_t
nccl, float32, float64 = CDLL("libnccl.so.2"), 7, 8
for count in (1000, 250007):
    nccl.ncclAllReduce(None, None, c_size_t(count), float32, 0, None, None)
nccl.ncclAllGather(None, None, c_size_t(4099), float64, None, None)
"""
    sandbox.run(sys.executable, "-c", script, ZPROF_REPORT="report.json")
    assert [zone["args"]["Message size [bytes]"] for zone in sandbox.trace().zones("ncclAllReduce")] == [4000, 1000028]
    assert collectives(sandbox, "calls", "bytes", "largest_bytes") == {
        "ncclAllReduce": (2, 1004028, 1000028),
        "ncclAllGather": (1, 32792, 32792),
    }


def test_a_kineto_trace(sandbox):
    def event(category, name, start, length, pid=1, **arguments):
        return {
            "ph": "X",
            "cat": category,
            "name": name,
            "pid": pid,
            "tid": 7,
            "ts": start,
            "dur": length,
            "args": arguments,
        }

    def collective(number, name, count_in, count_out):
        start, sizes = 1000 * number, {"In msg nelems": count_in, "Out msg nelems": count_out, "Group size": 8}
        return [
            event(
                "cpu_op", "record_param_comms", start, 100, **{"Collective name": name, "dtype": "BFloat16"}, **sizes
            ),
            event("cuda_runtime", "cudaLaunchKernelExC", start + 10, 10, correlation=number),
            event("kernel", "ncclDevKernel_Generic", start + 50, 500, pid=0, correlation=number, device=0, stream=7),
        ]

    events = collective(1, "allreduce", MB, MB) + collective(2, "_reduce_scatter_base", 8 * MB, MB)
    (sandbox.directory / "kineto.json").write_text(json.dumps({"traceEvents": events + collective(3, "wait", 0, 0)}))
    (sandbox.directory / "report.json").write_text(sandbox.zprof("report", "kineto.json", "--json").stdout)
    assert collectives(sandbox, "calls", "bytes", "bytes_per_second", "bus_bytes_per_second") == {
        "ncclAllReduce": (1, 2 * MB, 4 * GB, 7 * GB),
        "ncclReduceScatter": (1, 2 * MB, 4 * GB, 28 * GB),
    }


def test_retired_collectives_still_count(sandbox):
    settings = {"ZPROF_REPORT": "report.json", "ZPROF_MAX_SIZE": "1M", "ZPROF_BACKEND": "report"}
    sandbox.run(CUDA_TESTS / "collectives", "padded", **variables(settings))
    assert json.loads((sandbox.directory / "report.json").read_text())["run"]["retired"]
    assert collectives(sandbox, "calls", "bus_bytes_per_second")["ncclAllReduce"] == (10, 30 * GB)
