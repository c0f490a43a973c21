"""zprof on Triton, CuPy and JAX, alone and beside their own profilers."""

from gpu.suite import GpuTest


class OtherFrameworks(GpuTest):
    def test_triton_launches_through_the_driver(self):
        self.expect_gpu_work()
        trace = self.complete_trace(self.script("triton", also_needs=["torch"]))
        self.assertEqual([kernel["name"] for kernel in trace.kernels_launched_in("measured")], ["add_one"] * 10)

    def test_proton_works_with_cupti_off(self):
        self.profile(self.script("triton", "--profile", also_needs=["torch"]), ZPROF_CUPTI="off")
        self.expect_gpu_work()
        self.assertIn("add_one", "".join(path.read_text() for path in self.folder.glob("proton.hatchet")))

    def test_cupy(self):
        self.expect_gpu_work()
        trace = self.complete_trace(self.script("cupy"))
        self.assertEqual(len(trace.kernels_launched_in("measured")), 10)

    def test_jax(self):
        self.expect_gpu_work()
        trace = self.complete_trace(self.script("jax"))
        self.assertGreaterEqual(len(trace.kernels), 10)

    def test_jax_profiler_works_with_cupti_off(self):
        self.preload(self.script("jax", "--profile"), OVPHYSX_PROFILER="trace", ZPROF_CUPTI="off")
        self.assertTrue(list(self.folder.glob("jax-profile/**/*.xplane.pb")))
