"""HolisticTraceAnalysis reads our traces, and its totals are what the test double ran."""

import json
import sys

import pytest
from cuda.support import INTEGRATE, REDUCE, SAXPY, trace_of, work
from harness import BUILD

ANALYSIS = """
import json
from hta.trace_analysis import TraceAnalysis
analysis = TraceAnalysis(trace_files={0: "trace.json"}, trace_dir=".")
temporal = analysis.get_temporal_breakdown(visualize=False)
kinds, kernels = analysis.get_gpu_kernel_breakdown(visualize=False, duration_ratio=1, num_kernels=10)
launches = analysis.get_cuda_kernel_launch_stats(visualize=False)[0]
print(json.dumps([temporal.to_dict("records")[0], kernels.to_dict("records"), len(launches)]))
"""


def test_the_temporal_and_kernel_breakdowns(sandbox):
    items = work(trace_of(sandbox, "static basic"))
    result = sandbox.run(sys.executable, "-c", ANALYSIS, LD_PRELOAD=None, PYTHONPATH=BUILD / "deps/hta")
    temporal, kernels, launches = json.loads(result.stdout.splitlines()[-1])

    # It rounds each start up and each end down to a microsecond.
    def within_rounding(microseconds, count):
        return pytest.approx(microseconds - count, abs=count)

    assert temporal["compute_time(us)"] == within_rounding(1750, 15)
    assert temporal["non_compute_time(us)"] == within_rounding(134.328, 3)
    assert temporal["kernel_time(us)"] == within_rounding((items[-1]["end"] - items[0]["begin"]) / 1000, 1)
    assert {kernel["name"]: kernel["sum (us)"] for kernel in kernels if kernel["kernel_type"] == "COMPUTATION"} == {
        SAXPY: within_rounding(500, 5),
        INTEGRATE: within_rounding(1000, 5),
        REDUCE: within_rounding(250, 5),
    }
    assert launches == 15
