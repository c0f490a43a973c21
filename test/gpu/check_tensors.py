"""The tensors' peak is PyTorch's own figure, and the line that holds it is named, also when an allocation fails."""

from gpu.suite import GpuTest


class Tensors(GpuTest):
    def test_the_peak_is_max_memory_allocated(self):
        report = self.report(self.python("with_tensors.py", needs=["torch"]), "--auto", "torch")
        self.need_real_gpu()
        (printed,), (gpu,) = self.printed, report["memory"]["gpu"]
        self.record("tensors", {"zprof": gpu, "torch": printed})
        self.assertEqual(gpu["source"], "tensors")
        self.assertEqual([gpu["peak_allocated_bytes"], gpu["peak_reserved_bytes"]], printed["peaks"])
        for holders in gpu["at_peak"], gpu["failure"]["held"]:
            self.assertEqual((holders[0]["site"], holders[0]["bytes"]), ("keep (with_tensors.py:13)", printed["kept"]))
        self.assertEqual(gpu["failure"]["wanted_bytes"], printed["wanted"])
        self.assertFalse(gpu["failure"]["was_fatal"])
