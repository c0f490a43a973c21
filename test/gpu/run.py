"""Runs the tests that need a GPU, and leaves summary.json and logs.tar.gz in $OUT (by default ./zprof-gpu-results)."""

import argparse
import gzip
import importlib.util
import json
import os
import shutil
import subprocess
import sys
import tarfile
import tempfile
import time
import traceback
import unittest
import zlib
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from gpu import suite  # noqa: E402

DOUBLE_NAME = "zprof test double (not a real GPU)"
LARGEST_FILE_BYTES = 2 << 20
ARCHIVED_BYTES = 150 << 20  # for the time that packing takes
PACKED_BYTES = 11 << 20  # the archive must stay under 12 MiB
PACKING_LEVEL = 3
# What every run should get to comes first; other files follow, and the frameworks that take longest end it.
FIRST, LAST = ["test_cuda", "test_counters", "test_cost", "test_torch"], ["test_frameworks"]

# In a process of its own, because the tests' children should not come from one that has started CUDA.
DEVICE_QUERY = """
import ctypes
cuda, name = ctypes.CDLL("libcuda.so.1"), ctypes.create_string_buffer(256)
if cuda.cuInit(0) == 0 and cuda.cuDeviceGetName(name, len(name), 0) == 0:
    print(name.value.decode())
"""


def device_name(variables):
    try:
        command = [sys.executable, "-c", DEVICE_QUERY]
        query = subprocess.run(command, env={**os.environ, **variables}, capture_output=True, text=True, timeout=40)
    except subprocess.TimeoutExpired:
        return ""
    return query.stdout.strip()


def unpack_cupti(folder):
    """The build's CUPTI, with the library that its hardware counters need beside it."""
    libraries = suite.BUILD / "gpu/lib"
    if not (libraries / "libnvperf_host.so.gz").exists():
        return libraries / "libcupti.so.13"
    (folder / "libnvperf_host.so").write_bytes(gzip.decompress((libraries / "libnvperf_host.so.gz").read_bytes()))
    return shutil.copy(libraries / "libcupti.so.13", folder)


def find_cupti(scratch):
    """That of this Python's wheels, since PyTorch loads it and a process can have only one; else the build's."""
    packages = importlib.util.find_spec("nvidia")
    folders = [Path(folder) for folder in packages.submodule_search_locations] if packages else []
    found = [path for part in ("cu13", "cuda_cupti") for f in folders for path in f.glob(f"{part}/lib/libcupti.so.1?")]
    return os.environ.get("ZPROF_CUPTI") or str(found[0] if found else unpack_cupti(scratch))


def find_tests(words):
    names = {path.stem for pattern in ("test_*.py", "check_*.py") for path in suite.HERE.glob(pattern)}
    loader = unittest.TestLoader()
    loader.testNamePatterns = [f"*{word}*" for word in words] if words else None
    return loader.loadTestsFromNames(f"gpu.{name}" for name in [*FIRST, *sorted(names - {*FIRST, *LAST}), *LAST])


def write_summary(out, summary):
    (out / "summary.json").write_text(json.dumps(summary, indent=2, default=str) + "\n")


class Progress(unittest.TextTestResult):
    """Keeps the summary up to date, in case the whole run is killed."""

    def startTest(self, test):
        self.began = time.monotonic()
        super().startTest(test)

    def addSuccess(self, test):
        super().addSuccess(test)
        self.summary["passed"].append(test.id())

    def stopTest(self, test):
        super().stopTest(test)
        self.summary["seconds"][test.id()] = round(time.monotonic() - self.began, 1)
        self.summary["failed"] = {test.id(): text[-3000:] for test, text in self.failures + self.errors}
        self.summary["skipped"] = {test.id(): why for test, why in self.skipped if why != suite.OUT_OF_TIME}
        self.summary["out_of_time"] = [test.id() for test, why in self.skipped if why == suite.OUT_OF_TIME]
        write_summary(self.out, self.summary)


def archive(work, out, most_packed_bytes=PACKED_BYTES):
    """Takes the smallest files first. Returns those that were left out."""
    files = [path for path in work.rglob("*") if path.is_file() and not path.is_symlink()]
    left_out, total, packed = [], 0, 0
    with tarfile.open(out / "logs.tar.gz", "w:gz", compresslevel=PACKING_LEVEL) as logs:
        for path in sorted(files, key=lambda path: path.stat().st_size):
            # A recording's rings are large, but mostly zeroes.
            limit = LARGEST_FILE_BYTES * (8 if ".zprof" in str(path.parent) else 1)
            size, name = path.stat().st_size, str(path.relative_to(work))
            fits = size <= limit and total < ARCHIVED_BYTES
            own_packed = len(zlib.compress(path.read_bytes(), PACKING_LEVEL)) + tarfile.BLOCKSIZE if fits else 0
            total += size if fits else 0
            if fits and packed + own_packed <= most_packed_bytes:
                logs.add(path, name)
                packed += own_packed
            else:
                left_out.append(name)
    return left_out


def run_tests(options, out, summary):
    with tempfile.TemporaryDirectory(prefix="zprof-gpu-") as folder:
        session = suite.session
        session.output, summary["measured"] = Path(folder), session.measured
        Progress.out, Progress.summary = out, summary
        try:
            unittest.TextTestRunner(sys.stdout, verbosity=2, resultclass=Progress).run(find_tests(options.k))
        except Exception:
            summary["failed"]["run.py"] = traceback.format_exc()
        summary["not_archived"] = archive(session.output, out)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("-k", metavar="TEXT", action="append", help="run only tests whose names contain this")
    parser.add_argument("--if-gpu", action="store_true", help="succeed if there is no GPU")
    parser.add_argument("--rehearse", metavar="BUILD", type=Path, help="use that build's test double; measure nothing")
    options = parser.parse_args()

    session = suite.session = suite.Session(options.rehearse and options.rehearse.resolve())
    scratch = tempfile.TemporaryDirectory(prefix="zprof-cupti-")  # removed at exit
    session.cupti = session.double_cupti() if options.rehearse else find_cupti(Path(scratch.name))
    session.device = device_name(session.double_variables())
    has_gpu = session.device and (options.rehearse or session.device != DOUBLE_NAME)
    if not has_gpu and options.if_gpu:
        print("test-gpu: skipped, because there is no CUDA GPU here")
        return 0

    out = Path(os.environ.get("OUT") or "zprof-gpu-results").resolve()
    out.mkdir(parents=True, exist_ok=True)
    summary = {"ok": False, "device": session.device or None, "rehearsal": session.is_rehearsal, "cupti": session.cupti}
    summary.update(python=sys.version, passed=[], failed={}, skipped={}, out_of_time=[], seconds={})
    if has_gpu:
        print(f"test-gpu: on {session.device}, with {session.cupti}", flush=True)
        run_tests(options, out, summary)
    else:
        summary["failed"]["gpu"] = "there is no CUDA GPU here"
    summary["ok"] = bool(summary["passed"]) and not summary["failed"] and not summary["out_of_time"]
    write_summary(out, summary)
    counts = ", ".join(f"{len(summary[key])} {key}" for key in ("passed", "failed", "skipped", "out_of_time"))
    print(f"test-gpu: {counts if has_gpu else 'FAILED: there is no CUDA GPU here'}; see {out / 'summary.json'}")
    return 0 if summary["ok"] else 1


if __name__ == "__main__":
    sys.exit(main())
