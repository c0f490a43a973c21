"""zprof on PyTorch and NCCL, alone and beside torch.profiler."""

import importlib.util
import subprocess
import sys
from collections import Counter
from pathlib import Path

from gpu.suite import BUILD, GpuTest, Trace


def find_nccl():
    packages = importlib.util.find_spec("nvidia")
    folders = packages.submodule_search_locations if packages else []
    found = [path for folder in folders for path in Path(folder).glob("nccl/lib/libnccl.so.2")]
    if found:
        return found[0]
    trial = subprocess.run([sys.executable, "-c", "import ctypes; ctypes.CDLL('libnccl.so.2')"], capture_output=True)
    return None if trial.returncode else "libnccl.so.2"


class PyTorch(GpuTest):
    def test_graphs_workers_and_torch_profiler_at_once(self):
        report = self.report(self.script("training"), "-o", "trace.json")
        (printed,), trace, theirs = self.printed, Trace(self.folder / "trace.json"), Trace(self.folder / "torch.json")
        rows = trace.slices("user_annotation", name="load row")
        self.assertEqual(len(rows), printed["rows"])
        self.assertNotIn(printed["pid"], {row["pid"] for row in rows})
        before, after = (trace.kernels_launched_in(name) for name in ("before", "after"))
        self.record("beside_torch_profiler", {"gap": report["run"]["gpu_gap"], "their_kernels": len(theirs.kernels)})

        self.expect_gpu_work()
        self.assertEqual((report["run"]["gpu"], report["run"]["gpu_bad_timestamps"]), ("ok", 0))
        self.assertEqual(len(trace.calls("cudaGraphLaunch")), 3 * printed["steps"])
        self.assertTrue(trace.calls("cuMemCreate"), "expandable segments")
        self.assertGreater(len(before), printed["steps"])
        self.assertEqual(Counter(kernel["name"] for kernel in after), Counter(kernel["name"] for kernel in before))
        times = [sum(kernel["dur"] for kernel in kernels) for kernels in (before, after)]
        self.assertAlmostEqual(times[1], times[0], delta=times[0] / 3, msg="the profiler's clock was not followed")
        # Releases that subscribe lose to zprof, and then trace no GPU work.
        self.assertEqual(len(theirs.kernels), len(before) if report["run"]["gpu_gap"] else 0)

    def test_kernels_agree_with_torch_profiler(self):
        trace, _ = self.profile(self.script("torch", "train", 5))
        self.profile(self.script("torch", "train", 5, "--profile", "torch.json"), ZPROF_CUPTI="off")
        ours, theirs = trace.kernels_launched_in("measured", any_thread=True), Trace(self.folder / "torch.json").kernels
        our_time, their_time = (sum(kernel["dur"] for kernel in kernels) for kernels in (ours, theirs))
        self.record("kernel_us", {"zprof": our_time, "torch.profiler": their_time})
        self.assertEqual(len(trace.slices("user_annotation", name="backward")), 8)

        self.expect_gpu_work()
        self.assertTrue(theirs)
        # The two demanglers may spell a name differently, so only the counts per name are compared.
        self.assertEqual(*(sorted(Counter(k["name"] for k in kernels).values()) for kernels in (ours, theirs)))
        self.assertAlmostEqual(our_time, their_time, delta=0.05 * their_time)
        self.assertGreater(len(trace.kernels_launched_in("backward", any_thread=True)), 5 * 8)
        self.assertGreaterEqual(len(trace.slices("gpu_user_annotation", name="backward")), 5)


class Nccl(GpuTest):
    def test_collectives(self):
        if not find_nccl():
            self.skipTest("needs NCCL")
        report = self.report(self.python("with_nccl.py", find_nccl(), BUILD / "gpu/lib/libcudart.so.13"))
        (printed,) = self.printed
        self.record("collectives", {"ranks": printed["ranks"], "rows": report["collectives"]})
        expected = dict.fromkeys(["ncclAllReduce", "ncclAllGather"], (printed["calls"], printed["bytes"]))
        self.assertEqual({row["name"]: (row["calls"], row["bytes"]) for row in report["collectives"]}, expected)
        paths = [zone["path"] for zone in report["zones"] if zone["path"][-1] == "ncclAllReduce"]
        self.assertEqual(paths, [["ncclAllReduce"]], "the range of the communicator's start must have ended")
        if printed["ranks"] > 1:  # one rank only copies
            self.assertTrue(all(row["bus_bytes_per_second"] for row in report["collectives"]))
