"""ZPROF_AUTO=torch: operators own their kernels, and copies name their Python line."""

from collections import Counter

from gpu.suite import GpuTest, Trace, correlation, end


class Operators(GpuTest):
    def test_operators_own_their_kernels(self):
        command = self.python("with_operators.py", needs=["torch"])
        report = self.report(command, "--auto", "torch", "-o", "trace.json")
        trace, steps = Trace(self.folder / "trace.json"), self.printed[0]["steps"]
        operators = trace.slices("cpu_op")
        self.assertEqual(sum(operator["name"] == "aten::addmm" for operator in operators), 2 * steps)
        self.assertGreaterEqual(report["run"]["frames_total"], steps - 1)

        self.expect_gpu_work()
        launches, owners = {correlation(call): call for call in trace.calls()}, Counter()
        for kernel in trace.kernels:
            call = launches[correlation(kernel)]
            around = [it["name"] for it in operators if it["tid"] == call["tid"] and it["ts"] <= call["ts"] <= end(it)]
            owners.update(set(around) or [None])
        self.record("kernels_of_operators", {str(name): count for name, count in owners.most_common(10)})
        self.assertEqual(owners[None], 0)
        self.assertGreaterEqual(owners["aten::addmm"], 2 * steps)
        self.assertGreaterEqual(owners["AddmmBackward0"], 3 * steps)  # launched by autograd's thread

        for name in ("aten::addmm", "aten::mm", "Optimizer.step#SGD.step"):
            self.assertGreater(
                sum(zone["gpu_ns"] or 0 for zone in report["zones"] if zone["path"][-1] == name), 0, name
            )
        sites = [row["site"]["text"] for row in report["memcpy_sites"] if row["site"]]
        self.assertTrue([text for text in sites if text.startswith("upload (with_operators.py:")], sites)
