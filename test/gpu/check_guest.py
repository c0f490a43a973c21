"""A C program that calls CUPTI as Kineto does (test/cuda/guest.c) gets what it gets alone, and zprof the rest."""

from pathlib import Path

from gpu import suite
from gpu.suite import GpuTest


class Guest(GpuTest):
    def check_steps(self, steps, ours):
        command = self.program("guest", steps)
        variables = {"LD_LIBRARY_PATH": Path(suite.session.cupti).parent, "ZPROF_CUPTI": None}
        (alone,) = self.execute(command, **variables)
        trace, (beside,) = self.profile(command, **variables)
        counts = {zone: len(trace.kernels_launched_in(zone)) for zone in ours}
        state = {key: trace.document["otherData"][key] for key in ("gpu", "gpu_bad_timestamps")}
        self.record(f"guest_{steps}", {"alone": alone, "beside_zprof": beside, "zprof": counts, **state})
        self.assertEqual((beside["kernels"], beside["strangers"]), (alone["kernels"], 0))
        self.assertAlmostEqual(beside["units"], alone["units"], delta=0.1 * alone["units"])
        self.assertEqual((counts, state), (dict.fromkeys(ours, 10), {"gpu": "ok", "gpu_bad_timestamps": 0}))
        for kernel in trace.kernels:
            self.assertTrue(90 < kernel["dur"] < 200, kernel)

    def test_on_cuptis_own_clock(self):
        self.check_steps("krekdfak", "AC")

    def test_twice_on_its_own_clock(self):
        self.check_steps("ktrekdfaktrekdfak", "ACE")

    def test_a_graph_from_before_its_turn(self):
        self.check_steps("gtregdfag", "AC")
