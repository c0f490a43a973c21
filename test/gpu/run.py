"""Runs the tests that need a GPU. Uses only the standard library, so that the GPU machine needs nothing installed."""

import argparse
import json
import os
import shutil
import subprocess
import sys
import unittest
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from double import harness  # noqa: E402
from gpu import suite  # noqa: E402

# In a process of its own, because the tests' children should not come from one that has started CUDA.
DEVICE_QUERY = """
import ctypes
cuda, name = ctypes.CDLL("libcuda.so.1"), ctypes.create_string_buffer(256)
if cuda.cuInit(0) == 0 and cuda.cuDeviceGetName(name, len(name), 0) == 0:
    print(name.value.decode())
"""


def device_name():
    query = subprocess.run([sys.executable, "-c", DEVICE_QUERY], capture_output=True, text=True, timeout=60)
    return query.stdout.strip()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("-k", metavar="TEXT", action="append", help="run only tests whose names contain this")
    parser.add_argument("--rehearse", action="store_true", help="use the test double, and measure nothing")
    options = parser.parse_args()
    if options.rehearse:
        os.environ.update(harness.double_variables())

    device = device_name()
    if not device or (device == harness.DEVICE_NAME and not options.rehearse):
        print("test-gpu: skipped, because there is no CUDA GPU here")
        return 0

    output = suite.BUILD / "gpu" / ("rehearsal" if options.rehearse else "results")
    shutil.rmtree(output, ignore_errors=True)
    output.mkdir(parents=True)
    suite.session = suite.Session(device, output, options.rehearse)
    loader = unittest.TestLoader()
    loader.testNamePatterns = [f"*{text}*" for text in options.k] if options.k else None
    tests = loader.loadTestsFromNames(["gpu.test_cuda", "gpu.test_frameworks", "gpu.test_cost"])
    print(f"test-gpu: on {device}", flush=True)
    result = unittest.TextTestRunner(stream=sys.stdout, verbosity=2).run(tests)

    summary = {
        "device": device,
        "tests": result.testsRun,
        "failed": [test.id() for test, _ in result.failures + result.errors],
        "skipped": {test.id(): reason for test, reason in result.skipped},
        "measured": suite.session.measured,
    }
    (output / "summary.json").write_text(json.dumps(summary, indent=2) + "\n")
    print(json.dumps(suite.session.measured, indent=2))
    print(f"test-gpu: ran on {device}; logs, traces and summary.json are in {output}")
    return 0 if result.wasSuccessful() and result.testsRun else 1


if __name__ == "__main__":
    sys.exit(main())
