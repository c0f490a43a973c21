"""zprof on PyTorch, Triton, CuPy and JAX, alone and beside their own profilers."""

from collections import Counter

from gpu.suite import GpuTest, Trace


class PyTorch(GpuTest):
    def test_kernels_agree_with_torch_profiler(self):
        ours = self.complete_trace(self.script("torch", "train", 5)).kernels_launched_in("measured", any_thread=True)
        self.execute(self.script("torch", "train", 5, "--profile", "torch.json"))
        theirs = Trace(self.folder / "torch.json").kernels
        self.assertTrue(theirs)
        # The two demanglers may spell a name differently, so only the counts per name are compared.
        our_counts, their_counts = (sorted(Counter(k["name"] for k in kernels).values()) for kernels in (ours, theirs))
        self.assertEqual(our_counts, their_counts)
        ratio = sum(kernel["dur"] for kernel in ours) / sum(kernel["dur"] for kernel in theirs)
        self.record("kernel_time_over_torch_profilers", ratio)
        self.assertAlmostEqual(ratio, 1, delta=0.05)

    def test_backward_pass_reaches_the_gpu_tracks(self):
        trace = self.complete_trace(self.script("torch", "train", 5))
        self.assertGreater(len(trace.kernels_launched_in("backward", any_thread=True)), 5 * 8)
        self.assertGreaterEqual(len(trace.slices("gpu_user_annotation", name="forward")), 5)

    def test_torch_profiler_works_with_cupti_off(self):
        trace, _ = self.profile(self.script("torch", "train", 1, "--profile", "torch.json"), ZPROF_CUPTI="off")
        self.assertTrue(trace.slices("user_annotation", name="measured"))
        self.assertTrue(Trace(self.folder / "torch.json").kernels)

    def test_torch_profiler_loses_cupti_without_harm(self):
        trace = self.complete_trace(self.script("torch", "train", 1, "--profile", "torch.json"))
        self.assertTrue(trace.kernels_launched_in("forward"))


class OtherFrameworks(GpuTest):
    def test_triton_launches_through_the_driver(self):
        trace = self.complete_trace(self.script("triton", also_needs=["torch"]))
        self.assertEqual([kernel["name"] for kernel in trace.kernels_launched_in("measured")], ["add_one"] * 10)

    def test_proton_works_with_cupti_off(self):
        self.profile(self.script("triton", "--profile", also_needs=["torch"]), ZPROF_CUPTI="off")
        self.assertIn("add_one", (self.folder / "proton.hatchet").read_text())

    def test_cupy(self):
        trace = self.complete_trace(self.script("cupy"))
        self.assertEqual(len(trace.kernels_launched_in("measured")), 10)

    def test_jax(self):
        trace = self.complete_trace(self.script("jax"))
        self.assertGreaterEqual(len(trace.kernels), 10)

    def test_jax_profiler_works_with_cupti_off(self):
        self.preload(self.script("jax", "--profile"), OVPHYSX_PROFILER="trace", ZPROF_CUPTI="off")
        self.assertTrue(list(self.folder.glob("jax-profile/**/*.xplane.pb")))
