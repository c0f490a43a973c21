"""The savings that are predicted for slow kernels, each recorded beside the one that its fix really gives."""

from gpu.suite import GpuTest


class Kernels(GpuTest):
    def profiled(self, variant):
        report = self.report(self.python("with_model.py", variant, needs=["torch"]), "--auto", "torch,shapes")
        return report, self.printed[0]

    def compare(self, kind, variant, fix):
        (report, before), (_, after) = self.profiled(variant), self.profiled(f"{variant}+{fix}")
        self.need_real_gpu()
        savings = {finding["kind"]: finding["frame_saving_ns"] for finding in report["findings"]}
        figures = {"predicted_ns": savings.get(kind), "measured_ns": before["step_ns"] - after["step_ns"]}
        self.record(kind, {**figures, "step_ns": before["step_ns"], "peak_share": report["frames"]["peak_share"]})
        self.assertIn(kind, savings)
        self.assertGreater(figures["measured_ns"], 0)
        return report, before

    def test_half_precision(self):
        report, printed = self.compare("slow_precision", "blocks", "half")
        self.assertAlmostEqual(report["frames"]["mean_flops"] / printed["flops"], 1, delta=0.05)

    def test_compiling(self):
        self.compare("unfused_kernels", "blocks+half", "compiled")

    def test_channels_last(self):
        self.compare("layout_conversions", "images+half", "channels_last")
