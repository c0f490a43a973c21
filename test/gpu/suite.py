"""What the GPU tests share: running programs within the suite's time, and reading traces."""

import contextlib
import importlib.util
import json
import os
import signal
import subprocess
import sys
import time
import unittest
from dataclasses import dataclass, field
from pathlib import Path

HERE = Path(__file__).resolve().parent
BUILD = HERE.parents[1] / os.environ.get("BUILD", "build")
SUITE_SECONDS = 440  # of 480, which leaves time for the archive
OUT_OF_TIME = "the suite has used up its time"
WITH_SHARED_CUDART = ("shared", "per-thread", "guest", "waits-shared")
SYMBOL_LIBRARIES = BUILD / "gpu/lib/sites"  # libunwind and libdw, which a bare machine lacks
PROFILER_PREFIXES = ("ZPROF_", "OVPHYSX_", "LD_PRELOAD", "CUDA_INJECTION", "NVTX_INJECTION")


@dataclass
class Session:
    rehearsal_build: Path  # None on a GPU
    device: str = ""
    cupti: str = ""
    output: Path = None
    measured: dict = field(default_factory=dict)
    deadline: float = field(default_factory=lambda: time.monotonic() + SUITE_SECONDS)

    @property
    def is_rehearsal(self):
        return bool(self.rehearsal_build)

    def double_cupti(self):
        return str(self.rehearsal_build / "double/cupti13/libcupti.so.13")

    def double_variables(self):
        if not self.is_rehearsal:
            return {}
        return {"LD_LIBRARY_PATH": ":".join(f"{self.rehearsal_build}/double/{name}" for name in ("driver", "cudart13"))}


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
        self.folder = session.output / f"{type(self).__name__}.{self._testMethodName}"
        self.folder.mkdir()
        self.runs = 0

    def need_real_gpu(self):
        if session.is_rehearsal:
            self.skipTest("means nothing on the test double")

    def expect_gpu_work(self):
        """In a rehearsal, the rest of the test runs, so that a slip in it shows, but its assertions are not held."""
        for name in dir(self) if session.is_rehearsal else ():
            if name.startswith("assert"):
                setattr(self, name, lambda *arguments, **options: None)

    def program(self, name, *arguments):
        """A program that nvcc built. In a rehearsal, those with a static cudart have the double's."""
        path = BUILD / "gpu" / name
        if not path.exists():
            self.skipTest("needs nvcc, or the output of `make test-gpu-build`")
        if session.is_rehearsal and name not in WITH_SHARED_CUDART:
            path = session.rehearsal_build / "gpu" / f"{name}-double"
        return [str(path), *map(str, arguments)]

    def python(self, script, *arguments, needs=()):
        """A script of this folder. In a rehearsal it has no GPU, not even the double's, and GPU_REHEARSAL is set."""
        for module in needs:
            if not importlib.util.find_spec(module):
                self.skipTest(f"needs {module}")
        return [sys.executable, "-B", str(HERE / script), *map(str, arguments)]

    def script(self, name, *arguments, also_needs=()):
        module = "torch" if name == "training" else name
        return self.python(f"with_{name}.py", *arguments, needs=(module, *also_needs))

    def environment(self, command, variables):
        """A variable that is None is left out."""
        env = {name: value for name, value in os.environ.items() if not name.startswith(PROFILER_PREFIXES)}
        is_python = sys.executable in command
        if not is_python or "ZPROF_CUPTI" in os.environ:  # a script's is searched for, as a user's is
            env["ZPROF_CUPTI"] = session.cupti
        if session.is_rehearsal:
            env.update({"GPU_REHEARSAL": "1"} if is_python else {"FEW_LAUNCHES": "1", **session.double_variables()})
        folders = [variables.pop("LD_LIBRARY_PATH", None), env.get("LD_LIBRARY_PATH")]
        env["LD_LIBRARY_PATH"] = ":".join(str(folder) for folder in folders if folder)
        return {name: str(value) for name, value in {**env, **variables}.items() if value is not None}

    def execute(self, command, status=0, timeout=90, **variables):
        """Runs a command, keeps its output in the test's folder, and returns the lines of JSON that it printed."""
        self.runs += 1
        command, left = list(map(str, command)), session.deadline - time.monotonic()
        if session.is_rehearsal:  # a CPU may take much longer
            timeout, left = 10 * timeout, float("inf")
        if left < 1:
            self.skipTest(OUT_OF_TIME)
        stdout, stderr = self.folder / f"{self.runs}.stdout", self.folder / f"{self.runs}.stderr"
        (self.folder / f"{self.runs}.command").write_text(json.dumps([command, variables], default=str) + "\n")
        with stdout.open("w") as out, stderr.open("w") as err:
            streams = {"stdin": subprocess.DEVNULL, "stdout": out, "stderr": err}
            env = self.environment(command, variables)
            process = subprocess.Popen(command, env=env, cwd=self.folder, start_new_session=True, **streams)
        try:
            process.wait(min(timeout, left))
        except subprocess.TimeoutExpired:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            if left < timeout:
                self.skipTest(OUT_OF_TIME)
            raise
        if process.returncode != status:
            self.fail(f"status {process.returncode}\n{stderr.read_text(errors='replace')[-2000:]}")
        self.printed = [json.loads(line) for line in stdout.read_text().splitlines() if line.startswith("{")]
        return self.printed

    def report(self, command, *flags, **options):
        """The report of `zprof run`. What the program printed is in `self.printed`."""
        stem = self.folder / str(self.runs + 1)
        outputs = ["--report", f"{stem}.report.json", *([] if "-o" in flags else ["-o", f"{stem}.pftrace"])]
        flags = ["--auto", "off", *flags]
        self.execute([BUILD / "zprof", "run", *outputs, *flags, "--", *command], ZPROF_KEEP=1, **options)
        return json.loads(Path(f"{stem}.report.json").read_text())

    def preload(self, command, **options):
        return self.execute(command, LD_PRELOAD=BUILD / "libzprof.so", **options)

    def profile(self, command, recover=False, **options):
        """Runs a command with the line that users type, and returns its trace and the JSON that it printed."""
        path = self.folder / f"{self.runs + 1}.trace.json"
        printed = self.preload(command, OVPHYSX_PROFILER="trace", OVPHYSX_PROFILER_OUTPUT=path, ZPROF_KEEP=1, **options)
        if recover and not path.exists():
            self.execute([str(BUILD / "zprof"), "export", f"{path}.zprof", "-o", str(path)])
        return Trace(path), printed

    def complete_trace(self, command, **options):
        trace, _ = self.profile(command, **options)
        self.assertEqual(trace.document["otherData"]["gpu"], "ok")
        self.assertEqual(trace.document["otherData"]["dropped"], 0)
        return trace

    def record(self, name, value):
        if not session.is_rehearsal:
            session.measured[name] = value
