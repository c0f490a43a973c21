"""The search for CUPTI, with no ZPROF_CUPTI: in each place where users have one, and on this machine as it is."""

from pathlib import Path

from gpu import suite
from gpu.suite import GpuTest


class Search(GpuTest):
    def search(self, name, program, **variables):
        trace, (mapped,) = self.profile(self.program(program, "mapped-cupti"), ZPROF_CUPTI=None, **variables)
        state = trace.document["otherData"]["gpu"]
        self.record(f"cupti_found_{name}", {"path": mapped["path"], "gpu": state})
        return state, mapped["copies"], len(trace.kernels)

    def place_cupti(self, below):
        """Returns the top of a tree that has the suite's CUPTI in that folder."""
        top, cupti = self.folder / "tree", Path(suite.session.cupti)
        (top / below).mkdir(parents=True)
        (top / below / cupti.name).symlink_to(cupti)
        return top

    def test_in_the_wheel_of_a_virtual_environment(self):
        top = self.place_cupti("lib/python3.12/site-packages/nvidia/cu13/lib")
        self.assertEqual(self.search("in_a_wheel", "static", VIRTUAL_ENV=top), ("ok", 1, 1))

    def test_in_a_toolkit(self):
        top = self.place_cupti("extras/CUPTI/lib64")
        found = self.search("in_a_toolkit", "static", CUDA_HOME=top, VIRTUAL_ENV=None, CONDA_PREFIX=None)
        self.assertEqual(found, ("ok", 1, 1))

    def test_beside_the_programs_cudart(self):
        rehearsal, variables = suite.session.rehearsal_build, {}
        if rehearsal:  # the bundle's own two lie side by side already
            variables["LD_LIBRARY_PATH"] = top = self.place_cupti("lib") / "lib"
            (top / "libcudart.so.13").symlink_to(rehearsal / "double/cudart13/libcudart.so.13")
        self.assertEqual(self.search("beside_cudart", "shared", **variables), ("ok", 1, 1))

    def test_on_this_machine_as_it_is(self):
        found = self.search("by_default", "static")
        self.expect_gpu_work()
        self.assertIn(found, [("ok", 1, 1), ("CUPTI was not found", 0, 0)])
