"""What zprof adds to a launch and to a training step. Every figure is recorded before its goal is checked."""

import json

from gpu import suite
from gpu.suite import BUILD, GpuTest

LAUNCH_GOAL_NS = 1000
STEP_GOAL = 0.01
MEMORY_LIMIT_MIB = 512


class Cost(GpuTest):
    def with_and_without(self, command, key):
        """The better of two runs each, taken in turns so that a drift in the machine's speed hits both."""
        bare, profiled = [], []
        for _ in range(2):
            bare += self.execute(command)
            profiled += self.preload(command, ZPROF_BACKEND="report", ZPROF_REPORT=self.folder / "report.json")
        return [min(runs, key=lambda run: run[key]) for runs in (bare, profiled)]

    def test_a_million_launches(self):
        bare, profiled = self.with_and_without(self.program("static", "launch-cost"), "launch_ns")
        self.record("million_launches", {"bare": bare, "zprof": profiled})
        report = json.loads((self.folder / "report.json").read_text())
        self.assertEqual(report["run"]["dropped"], 0)
        self.assertEqual(max(kernel["calls"] for kernel in report["kernels"]), profiled["launches"])
        for memory in ("host_mib", "device_mib"):
            self.assertLess(profiled[memory] - bare[memory], MEMORY_LIMIT_MIB, memory)
        self.expect_gpu_work()
        self.assertLessEqual(profiled["launch_ns"] - bare["launch_ns"], LAUNCH_GOAL_NS)

    def test_cost_of_cupti_alone(self):
        """A measurement with no goal: it fails only if CUPTI refuses a facility."""
        client = {"CUDA_INJECTION64_PATH": BUILD / "gpu" / "cupti_cost.so", "PROBE_CUPTI": suite.session.cupti}
        for facility in ("callbacks", "api-activity", "kernel-activity"):
            (run,) = self.execute(self.program("static", "launch-cost"), PROBE_ACTION=facility, **client)
            self.record(f"million_launches_with_only_{facility}", run)

    def test_pytorch_beside_torch_profiler(self):
        command = self.script("torch", "launch,train", 15)
        (bare,) = self.execute(command)
        self.report(command)
        (whole,) = self.printed
        (ours,) = self.preload(command, ZPROF_BACKEND="report", ZPROF_REPORT=self.folder / "report.json")
        (rival,) = self.execute([*command, "--profile"])
        self.record("torch", {"bare": bare, "zprof": ours, "zprof run": whole, "torch.profiler": rival})
        self.expect_gpu_work()
        self.assertLess(ours["launch_ns"], rival["launch_ns"])
        self.assertLess(ours["step_ns"] / bare["step_ns"] - 1, STEP_GOAL)
