"""What the names of modules and functions mean, and which function stands for a stack."""

import shutil
import subprocess
import sys

import pytest
from sampling.sampled import MS, PROGRAMS, profile

CALL_PLUGIN = """
import ctypes, sys, time
spin, end = ctypes.CDLL(sys.argv[1]).plugin_spin, time.process_time() + 0.3
while time.process_time() < end:
    spin()
"""
CALL_LIBRARY = """
import sys
sys.path.insert(0, sys.path[0] + "/site-packages")
import client
def push_metrics():
    client.post()
push_metrics()
"""


@pytest.mark.parametrize(("name", "spins"), [("libgomp-a34b3233.so.1", True), ("libompl.so", False)])
def test_unnamed_code_spins_only_in_openmp(sandbox, name, spins):
    library = shutil.copy(PROGRAMS / "first.so", sandbox.directory / name)
    subprocess.run(["strip", library], check=True)
    sampling = profile(sandbox, sys.executable, "-c", CALL_PLUGIN, library)["sampling"]
    assert (sampling["spin_ns"] > sampling["cpu_ns"] / 4) == spins


def test_the_programs_function_stands_for_a_wait_in_a_library(sandbox):
    (sandbox.directory / "site-packages").mkdir()
    (sandbox.directory / "site-packages/client.py").write_text("import time\ndef post():\n    time.sleep(0.4)\n")
    (sandbox.directory / "job.py").write_text(CALL_LIBRARY)
    report = profile(sandbox, sys.executable, "job.py")
    assert report.wait("push_metrics")["self_ns"] > 200 * MS and not report.wait("post")["self_ns"]
    assert "push_metrics" in [step["name"] for step in report["critical_path"]["steps"]]
