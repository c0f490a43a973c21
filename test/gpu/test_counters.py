"""GPU counters on kernels whose bounds are known (counters.cu)."""

from gpu.suite import GpuTest


class Counters(GpuTest):
    def test_device_counters(self):
        report = self.report(self.program("counters"), "--root", "frame")
        (device,) = [device for device in report["devices"] if device["kernels"]]
        self.record("device_counters", {**(device["counters"] or {}), "frame_j": report["frames"]["energy_j"]})
        self.assertTrue(device["counters"], report["run"]["notes"])
        self.assertGreater(device["counters"]["memory_used"], (1 << 30) / 2)
        watts = report["frames"]["energy_j"] / report["frames"]["mean_ns"] * 1e9
        self.assertTrue(10 < watts < 2000, watts)

    def test_hardware_counters_tell_memory_from_compute(self):
        report = self.report(self.program("counters"), "--root", "frame", "--counters", "hardware")
        notes = [note for note in report["run"]["notes"] if "counters" in note]
        kernels = {kernel["name"].partition("(")[0]: kernel for kernel in report["kernels"]}
        self.record("hardware_counters", {"notes": notes, **{name: kernels[name]["counters"] for name in kernels}})
        self.assertEqual([kernel["calls"] for kernel in kernels.values()], [100, 100])
        if any("may not read them" in note for note in notes):
            self.skipTest("this user may not read hardware counters")
        bounds = {name: kernel["bound_by"] for name, kernel in kernels.items()}
        self.assertEqual(bounds, {"saxpy": "memory", "integrate": "compute"}, notes)
