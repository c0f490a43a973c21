"""What the GPU tests share: running programs within the suite's time, and reading traces."""

import importlib.util
import json
import os
import subprocess
import sys
import time
import unittest
from dataclasses import dataclass, field
from pathlib import Path

HERE = Path(__file__).resolve().parent
BUILD = HERE.parents[1] / os.environ.get("BUILD", "build")
SUITE_SECONDS = 420
PROFILER_PREFIXES = ("ZPROF_", "OVPHYSX_", "LD_PRELOAD", "CUDA_INJECTION", "NVTX_INJECTION")


@dataclass
class Session:
    device: str
    output: Path
    is_rehearsal: bool
    measured: dict = field(default_factory=dict)
    deadline: float = field(default_factory=lambda: time.monotonic() + SUITE_SECONDS)


session = None  # set by run.py


def end(event):
    return event["ts"] + event["dur"]


def correlation(event):
    return event.get("args", {}).get("correlation")


class Trace:
    """A Chrome trace, zprof's or torch.profiler's. Times are in microseconds."""

    def __init__(self, path):
        self.document = json.loads(path.read_text())
        self.events = self.document["traceEvents"]
        self.kernels = self.slices("kernel")

    def slices(self, *categories, name=None):
        found = [event for event in self.events if event.get("ph") == "X" and event.get("cat") in categories]
        return sorted((event for event in found if name in (None, event["name"])), key=lambda event: event["ts"])

    def calls(self, name=None):
        return self.slices("cuda_runtime", "cuda_driver", name=name)

    def kernels_launched_in(self, zone_name, any_thread=False):
        zones = self.slices("user_annotation", name=zone_name)
        launched = {
            correlation(call)
            for call in self.calls()
            if any(
                zone["ts"] <= call["ts"] <= end(zone) and (any_thread or zone["tid"] == call["tid"]) for zone in zones
            )
        }
        return [kernel for kernel in self.kernels if correlation(kernel) in launched]


class GpuTest(unittest.TestCase):
    def setUp(self):
        self.folder = session.output / self._testMethodName
        self.folder.mkdir()
        self.runs = 0

    def need_real_gpu(self):
        if session.is_rehearsal:
            self.skipTest("means nothing on the test double")

    def program(self, name, workload):
        path = BUILD / "gpu" / ("static-double" if name == "static" and session.is_rehearsal else name)
        if not path.exists():
            self.skipTest("needs nvcc, or the output of `make test-gpu-build`")
        return [str(path), workload]

    def script(self, framework, *arguments, also_needs=()):
        self.need_real_gpu()
        for module in (framework, *also_needs):
            if not importlib.util.find_spec(module):
                self.skipTest(f"needs {module}")
        return [sys.executable, str(HERE / f"with_{framework}.py"), *map(str, arguments)]

    def execute(self, command, status=0, timeout=90, **variables):
        """Runs a command, keeps its output in the test's folder, and returns the lines of JSON that it printed."""
        self.runs += 1
        left = session.deadline - time.monotonic()
        self.assertGreater(left, 0, "the suite has used up its time")
        env = {name: value for name, value in os.environ.items() if not name.startswith(PROFILER_PREFIXES)}
        env.update({name: str(value) for name, value in variables.items()})
        stdout, stderr = self.folder / f"{self.runs}.stdout", self.folder / f"{self.runs}.stderr"
        with stdout.open("w") as out, stderr.open("w") as err:
            process = subprocess.run(
                command, env=env, cwd=self.folder, stdout=out, stderr=err, timeout=min(timeout, left)
            )
        self.assertEqual(process.returncode, status, stderr.read_text(errors="replace")[-2000:])
        return [json.loads(line) for line in stdout.read_text().splitlines() if line.startswith("{")]

    def preload(self, command, **options):
        return self.execute(command, LD_PRELOAD=BUILD / "libzprof.so", **options)

    def profile(self, command, recover=False, **options):
        """Runs a command with the line that users type, and returns its trace and the JSON that it printed."""
        path = self.folder / f"{self.runs + 1}.trace.json"
        printed = self.preload(command, OVPHYSX_PROFILER="trace", OVPHYSX_PROFILER_OUTPUT=path, **options)
        if recover and not path.exists():
            self.execute([str(BUILD / "zprof"), "export", f"{path}.zprof", "-o", str(path)])
        return Trace(path), printed

    def complete_trace(self, command, **options):
        trace, _ = self.profile(command, **options)
        self.assertEqual(trace.document["otherData"]["gpu"], "ok")
        self.assertEqual(trace.document["otherData"]["dropped"], 0)
        return trace

    def cupti_path(self):
        """The CUPTI that zprof finds, of which there must be one copy."""
        _, (mapped,) = self.profile(self.program("static", "mapped-cupti"), ZPROF_LOG="debug")
        self.assertEqual(mapped["copies"], 1)
        return mapped["path"]

    def record(self, name, value):
        if not session.is_rehearsal:
            session.measured[name] = value
