"""GPU counters on kernels whose bounds are known (counters.cu)."""

import platform

from gpu.suite import GpuTest

GVISOR_RELEASE = "4.4.0"
SAMPLE_NS = 100_000


def kernels_of(report):
    return {kernel["name"].partition("(")[0]: kernel for kernel in report["kernels"]}


class Counters(GpuTest):
    def test_device_counters(self):
        report = self.report(self.program("counters"), "--root", "frame")
        (device,) = [device for device in report["devices"] if device["kernels"]]
        self.record("device_counters", {**(device["counters"] or {}), "frame_j": report["frames"]["energy_j"]})
        self.assertTrue(device["counters"], report["run"]["notes"])
        self.assertGreater(device["counters"]["memory_used"], (1 << 30) / 2)
        watts = report["frames"]["energy_j"] / report["frames"]["mean_ns"] * 1e9
        self.assertTrue(10 < watts < 2000, watts)

    def with_hardware_counters(self):
        """Skips where they are not to be had. Whatever else goes wrong must still leave the kernels' records whole."""
        report = self.report(self.program("counters"), "--root", "frame", "--counters", "hardware")
        notes = [note for note in report["run"]["notes"] if "counters" in note]
        self.record("hardware_counter_notes", notes)
        self.assertEqual([kernel["calls"] for kernel in report["kernels"]], [100, 100])
        if any("may not read them" in note for note in notes):
            self.skipTest("this user may not read hardware counters")
        if not report["run"]["hardware_counters"] and platform.release() == GVISOR_RELEASE:
            self.skipTest(f"gVisor gives no hardware counters: {notes}")
        self.assertTrue(report["run"]["hardware_counters"], notes)
        return report

    def test_hardware_counters_tell_memory_from_compute(self):
        kernels = kernels_of(self.with_hardware_counters())
        self.record("hardware_counters", {name: kernel["counters"] for name, kernel in kernels.items()})
        bounds = {name: kernel["bound_by"] for name, kernel in kernels.items()}
        self.assertEqual(bounds, {"saxpy": "memory", "integrate": "compute"})

    def test_decoding_keeps_up_and_what_the_locked_clocks_change(self):
        reports = {
            "locked": self.with_hardware_counters(),
            "free": self.report(self.program("counters"), "--root", "frame"),
        }
        totals = reports["locked"]["run"]["hardware_counters"]
        decoding_ns = totals["decoding_ns"] / max(totals["samples"], 1)
        self.record("decoding", {**totals, "ns_a_sample": decoding_ns, "share_of_a_core": decoding_ns / SAMPLE_NS})
        for name, report in reports.items():
            (device,) = [device for device in report["devices"] if device["kernels"]]
            times = {name: kernel["mean_ns"] for name, kernel in kernels_of(report).items()}
            clock = (device["counters"] or {}).get("sm_clock")
            self.record(f"with_{name}_clocks", {**times, "frame": report["frames"]["mean_ns"], "sm_clock": clock})
        self.assertLess(totals["bad_samples"], 0.01 * totals["samples"])
        self.assertLess(decoding_ns, SAMPLE_NS)
