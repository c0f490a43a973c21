"""What the sampler costs and how right it is, beside perf and py-spy at the same rate."""

import argparse
import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

HERE = Path(__file__).resolve().parent
BUILD = HERE.parents[1] / "build"
sys.path.insert(0, str(HERE.parent))

import turns  # noqa: E402
from real.variables import ENVIRONMENTS, OPEN_MPI_VARIABLES  # noqa: E402

RATE = "499"
JOBS = HERE / "sampling_jobs.py"
WORK = BUILD / "sampling/work"
WITHOUT_PERF = [BUILD / "sampling/refuse", "perf"]
PERF = ["perf", "record", "-q", "-N", "-e", "task-clock", "-F", RATE, "--call-graph", "dwarf", "-o", "perf.data", "--"]
VARIABLES = {**OPEN_MPI_VARIABLES, "OMP_NUM_THREADS": 1, "CUDA_VISIBLE_DEVICES": ""}
ENVIRONMENT = {**os.environ, **{name: str(value) for name, value in VARIABLES.items()}}
MELT = HERE.parent / "sampling/melt.in"


def zprof(*flags, report="report.json"):
    return [BUILD / "zprof", "run", "--report", report, *flags, "--"]


def run(*command, check=True):
    return subprocess.run(command, env=ENVIRONMENT, capture_output=True, text=True, check=check).stdout


def load(name="report.json"):
    return json.loads(Path(name).read_text())


def row(measure, figures, target):
    print(f"{measure:<46}{figures:<72}{target}", flush=True)


def slowdowns(options, name, command, peers, request=""):
    for copies, target in (1, "2%, and no more than a peer"), (len(os.sched_getaffinity(0)), "3%"):
        ways = {"zprof": zprof(report="report.%p.json")}
        if copies == 1:
            ways |= {"at 100 Hz": zprof("--sample", "100hz", report="report.%p.json"), **peers}
        plan = {"rounds": options.rounds, "turns": 30, "request": request, "copies": copies}
        found = turns.slowdowns(ways, command, environment=ENVIRONMENT, **plan)
        figures = ", ".join(f"{way} {slower:.1%}" for way, slower in found.items())
        row(f"Slowdown, {name}{', every core busy' * (copies > 1)}", figures, target)


def lammps(options, peers):
    """It takes its commands from its input, and times each run."""
    run(*zprof(), "lmp", "-in", MELT, "-log", "none")
    whole_stacks("LAMMPS")
    Path("setup.in").write_text(MELT.read_text().rpartition("run ")[0])
    command = ["sh", "-c", "cat setup.in - | stdbuf -oL lmp -log none"]
    slowdowns(options, "LAMMPS", command, peers, "run 100")


def handovers(options, peers):
    ways = {"zprof": zprof(report="report.%p.json"), **peers}
    command = [BUILD / "bench/handover"]
    found = turns.slowdowns(ways, command, environment=ENVIRONMENT, rounds=options.rounds, turns=30)
    figures = ", ".join(f"{way} {slower:.1%}" for way, slower in found.items())
    row("Slowdown, 50,000 handovers a second", figures, "no more than perf")


def share_error(way, prefix, command):
    truth = float(run(*prefix, *command))
    totals = {item["name"]: item["total_ns"] for item in load(f"{way}.json")["functions"]}
    return f"{way} {100 * abs(totals['heavy'] / (totals['heavy'] + totals['light']) - truth):.2f}"


def errors():
    native = [WORK, "shares", "10000"]
    ways = [
        ("default", zprof(report="default.json"), native),
        ("signal", [*WITHOUT_PERF, *zprof("--sample", "signal", report="signal.json")], native),
        ("Python", zprof(report="Python.json"), [sys.executable, JOBS, "shares", "10"]),
        ("polling", [*WITHOUT_PERF, *zprof(report="polling.json")], [sys.executable, JOBS, "shares", "10"]),
    ]
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        figures = ", ".join(pool.map(lambda way: share_error(*way), ways))
    row("Error in a share over 10 s, in points", figures, "1; 3 by polling or signal")


def whole_stacks(name):
    sampling = load()["sampling"]
    row(f"Stacks that reach the start, {name}", f"{1 - sampling['cut'] / sampling['samples']:.2%}", "99%")


def pytorch(options, has_perf):
    command = [options.python, JOBS, "train", str(options.seconds)]
    ended = float(run(*zprof("--keep"), *command))
    waits = f"zprof {time.monotonic() - ended:.2f} s"
    whole_stacks("PyTorch")
    size = sum(path.stat().st_size for path in Path("report.json.zprof").rglob("*") if path.is_file())
    sampled = sum(path.stat().st_size for path in Path("report.json.zprof").glob("observed-*/*"))
    sizes = f"zprof {size / 1e6:.1f} MB, of which samples {sampled / 1e6:.2f} MB"
    if has_perf:
        ended = float(run(*PERF, *command))
        try:
            report = ["perf", "report", "--stdio", "-i", "perf.data"]
            subprocess.run(report, capture_output=True, check=True, timeout=options.seconds * 2)
            waits += f", perf report {time.monotonic() - ended:.1f} s"
        except subprocess.TimeoutExpired:
            waits += f", perf report over {options.seconds * 2} s"
        perf_size = Path("perf.data").stat().st_size
        sizes += f", perf {perf_size / 1e6:.0f} MB ({perf_size / sampled:.0f} times those)"
    row(f"From the end to the report, {options.seconds} s of PyTorch", waits, "1 s for 60 s; a fifth of perf's")
    row("Recording size of that", sizes, "a hundredth of perf's")


def idle_threads():
    def cpu_ns(pid):
        (sampler,) = run("pgrep", "-P", str(pid), "-x", "zprof-sampler").split()
        return sum(int(path.read_text().split()[0]) for path in Path(f"/proc/{sampler}/task").glob("*/schedstat"))

    with subprocess.Popen([*zprof(), WORK, "waits", "500", "3500"], env=ENVIRONMENT, stderr=subprocess.DEVNULL) as job:
        time.sleep(1)
        began, before = time.monotonic_ns(), cpu_ns(job.pid)
        time.sleep(2)
        share = (cpu_ns(job.pid) - before) / (time.monotonic_ns() - began)
    row("The sampler, with 500 idle threads", f"{share:.1%} of a core", "10%")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--python", type=Path, default=ENVIRONMENTS / "torch/bin/python", help="has torch and py-spy")
    parser.add_argument("--rounds", type=int, default=3, help="of 30 turns, for each slowdown")
    parser.add_argument("--seconds", type=int, default=8, help="of PyTorch; the target is for 60")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as directory:
        os.chdir(directory)
        has_perf = shutil.which("perf") and not subprocess.run([*PERF, "true"], capture_output=True).returncode
        peers = {"perf": PERF} if has_perf else {}
        py_spy = options.python.with_name("py-spy")
        spies = (
            {"py-spy": [py_spy, "record", "-r", RATE, "-f", "raw", "-o", "spy.txt", "--"]} if py_spy.exists() else {}
        )
        for name, is_there in (
            ("perf", has_perf),
            ("py-spy", spies),
            ("lmp", shutil.which("lmp")),
            ("torch", options.python.exists()),
        ):
            if not is_there:
                print(f"Skipping what needs {name}.")
        row("Sampling", "Measured", "Target")
        if shutil.which("lmp"):
            lammps(options, peers)
        slowdowns(options, "a Python loop", [sys.executable, JOBS, "loop"], {**peers, **spies})
        handovers(options, peers)
        errors()
        if options.python.exists():
            pytorch(options, has_perf)
        idle_threads()


if __name__ == "__main__":
    main()
