"""What ZPROF_AUTO costs, beside torch.profiler. Each figure but the slowdowns is the least of its rounds."""

import argparse
import contextlib
import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

HERE = Path(__file__).resolve().parent
BUILD = HERE.parents[1] / "build"
sys.path.insert(0, str(HERE.parent))

import turns  # noqa: E402
from bench_sampling import PERF  # noqa: E402
from real.variables import ENVIRONMENTS, OPEN_MPI_VARIABLES  # noqa: E402


def under_zprof(*flags):
    return [BUILD / "zprof", "run", "-o", "trace.%p.json", *flags, "--"]


def run(*command, **variables):
    """Returns what it printed, when it ended, and the peak KiB of its first process."""
    environment = {**os.environ, "CUDA_VISIBLE_DEVICES": "", **{name: str(value) for name, value in variables.items()}}
    with tempfile.TemporaryFile("w+") as out, tempfile.TemporaryFile("w+") as errors:
        process, peak_kib = subprocess.Popen(command, env=environment, stdout=out, stderr=errors), 0
        while process.poll() is None:
            with contextlib.suppress(OSError, TypeError):
                peak_kib = int(re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{process.pid}/status").read_text())[1])
            time.sleep(0.01)
        ended = time.monotonic()
        out.seek(0)
        errors.seek(0)
        if process.returncode:
            raise RuntimeError(errors.read().strip().splitlines()[-1])
        return out.read(), ended, peak_kib


def torch_job(options, prefix, *arguments):
    printed, ended, peak_kib = run(*prefix, options.python, HERE / "auto_jobs.py", *arguments, OMP_NUM_THREADS=1)
    figures = json.loads(printed.splitlines()[-1])
    if "began" in figures:  # zprof's own process counts too
        return {"seconds": ended - figures["began"], "mb": (figures["peak_kib"] + peak_kib * bool(prefix)) / 1024}
    return figures


def least_of(options, ways):
    """`ways` maps a name to the arguments of torch_job(). They take turns."""
    rounds = [{name: torch_job(options, *way) for name, way in ways.items()} for _ in range(options.rounds)]
    return {name: {key: min(each[name][key] for each in rounds) for key in rounds[0][name]} for name in ways}


def one_operator(options):
    subprocess.run(["cc", "-O2", "-shared", "-fPIC", HERE / "empty_observer.c", "-o", "empty.so"], check=True)
    way = (under_zprof("--auto", "torch", "--sample", "off"), "one_operator", "./empty.so")
    bare, empty, ours, peer = least_of(options, {"all": way})["all"].values()
    yield "Added to an operator, over an empty callback", f"{ours - empty:.0f} ns", ""
    yield "  in all", f"{ours - bare:.0f} ns", f"{peer - bare:.0f} ns"
    way = (under_zprof("--auto", "shapes", "--sample", "off"), "one_operator", "./empty.so", "shapes")
    bare, _, ours, peer = least_of(options, {"all": way})["all"].values()
    yield "  with shapes", f"{ours - bare:.0f} ns", f"{peer - bare:.0f} ns"


def many_operators(options):
    ways = {
        "bare": ([], "many_operators"),
        "zprof": (under_zprof("--auto", "torch", "--sample", "off"), "many_operators"),
        "sampled": (under_zprof("--auto", "torch"), "many_operators"),
        "peer": ([], "many_operators", "torch.json"),
    }
    bare, *others = least_of(options, ways).values()
    (ours, sampled, peer), (ours_mb, sampled_mb, peer_mb) = (
        [form.format(other[key] - bare[key]) for other in others]
        for key, form in (("seconds", "{:.2f} s"), ("mb", "{:.0f} MB"))
    )
    yield "100,000 operators to a trace and a table: added time", ours, peer
    yield "  added memory, zprof's own process included", ours_mb, peer_mb
    yield "  with sampling too: added time", sampled, ""
    yield "  with sampling too: added memory", sampled_mb, ""


def generation(options):
    ways = {
        "--auto all": under_zprof("--auto", "all", "--sample", "off"),
        "that and sampling": under_zprof("--auto", "all"),
    }
    if shutil.which("perf"):
        ways["perf"] = PERF
    command = [options.python, HERE / "auto_jobs.py", "generate"]
    environment = {**os.environ, "CUDA_VISIBLE_DEVICES": "", "OMP_NUM_THREADS": "1"}
    for way, slower in turns.slowdowns(ways, command, rounds=options.rounds, turns=20, environment=environment).items():
        yield f"distilgpt2 generating 100 tokens, {way}", f"{slower:+.1%}", ""


def mpi(options):
    if not shutil.which("mpicc"):
        raise RuntimeError("mpicc is not on PATH")
    subprocess.run(["mpicc", "-O2", HERE / "mpi_loop.c", "-o", "mpi_loop"], check=True)

    def least(*prefix):
        rounds = [map(float, run(*prefix, "./mpi_loop", **OPEN_MPI_VARIABLES)[0].split()) for _ in range(3)]
        return [min(times) for times in zip(*rounds, strict=True)]

    for name, bare, ours in zip(
        ("MPI_Send", "MPI_Allreduce"), least(), least(*under_zprof("--auto", "mpi")), strict=True
    ):
        yield f"Added to {name}", f"{ours - bare:.0f} ns", ""


def main():
    measures = {measure.__name__: measure for measure in (mpi, one_operator, many_operators, generation)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--python", default=ENVIRONMENTS / "torch/bin/python", help="one with torch and transformers")
    parser.add_argument("--rounds", type=int, default=1)
    parser.add_argument("--only", choices=measures, action="append")
    options = parser.parse_args()
    options.python = Path(options.python).absolute()

    print(f"{'ZPROF_AUTO':68}{'zprof':>10}{'torch.profiler':>16}")
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        for name in options.only or measures:
            try:
                if name != "mpi" and not options.python.exists():
                    raise RuntimeError(f"there is no {options.python}; `make test-real` installs it")
                for row in measures[name](options):
                    print("{:68}{:>10}{:>16}".format(*row), flush=True)
            except RuntimeError as error:
                print(f"{name} is skipped: {error}")


main()
