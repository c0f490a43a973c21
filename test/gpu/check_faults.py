"""Ten planted faults: each must be the first finding, and fixing it must save what that said."""

from gpu.suite import GpuTest

KINDS = [
    "gpu_idle",
    "input_starved",
    "sync_every_frame",
    "launch_bound",
    "tiny_copies",
    "pageable_copies",
    "allocation_every_frame",
    "exposed_communication",
    "late_rank",
    "outlier_frames",
]


class Faults(GpuTest):
    def run_fault(self, kind, state):
        """The program's own mean frame, and the findings on its steady state."""
        report = self.report(self.program("faults", kind, state, 24), "--root", "frame")
        return self.printed[0]["frame_ns"], [each for each in report["findings"] if each["phase"] == "steady"]

    def test_a_clean_run_has_no_finding(self):
        _, findings = self.run_fault("clean", "fixed")
        self.expect_gpu_work()
        self.assertEqual(findings, [])

    def test_each_fault_comes_first_with_its_saving(self):
        results = {}
        for kind in KINDS:
            (faulty_ns, findings), (fixed_ns, _) = self.run_fault(kind, "faulty"), self.run_fault(kind, "fixed")
            self.assertTrue(findings, kind)
            predicted_ns = next((each["frame_saving_ns"] for each in findings if each["kind"] == kind), 0)
            results[kind] = {
                "first": findings[0]["kind"],
                "frame_ns": faulty_ns,
                "predicted_ns": predicted_ns,
                "measured_ns": faulty_ns - fixed_ns,
            }
        self.record("planted_faults", results)
        self.expect_gpu_work()
        for kind, result in results.items():
            with self.subTest(kind):
                self.assertEqual(result["first"], kind)
                self.assertAlmostEqual(result["predicted_ns"], result["measured_ns"], delta=0.1 * result["frame_ns"])
