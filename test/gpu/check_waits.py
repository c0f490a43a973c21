"""The driver spins in a synchronisation and in copies (test/cuda/waits.c): samples must show waits for the GPU."""

from gpu import suite
from gpu.suite import GpuTest

WAIT_NS = 300e6


class Waits(GpuTest):
    def check_waits(self, program):
        variables = {"LD_LIBRARY_PATH": suite.SYMBOL_LIBRARIES, "FAKE_CUDA_SPIN": 1}
        report = self.report(self.program(program), **variables)
        if report["sampling"]["method"] != "perf":  # as under gVisor
            self.record(f"{program}_by_polling", report["summary"])
            report = self.report(self.program(program), "--sample", "signal", **variables)
        waits = {row["name"]: row["kinds"].get("gpu", 0) for row in report["waits"]}
        hottest = [(row["name"], row["module"], row["self_ns"]) for row in report["functions"][:5]]
        self.record(program, {"method": report["sampling"]["method"], "gpu_ns": waits, "hottest": hottest})
        spinning = {row["name"]: row["total_ns"] for row in report["functions"]}
        for name in ("synchronise", "download", "download_to_pageable"):
            self.assertGreater(waits.get(name, 0), 2 * spinning.get(name, 0), name)
        self.expect_gpu_work()
        self.assertGreater(report["sampling"]["wait_kinds"]["gpu"], 0.8 * 3 * WAIT_NS)

    def test_with_static_cudart(self):
        self.check_waits("waits")

    def test_with_shared_cudart(self):
        self.check_waits("waits-shared")
