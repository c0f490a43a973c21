"""Checks the analysis: against planted faults, against itself at ten times the size, and against HTA."""

import argparse
import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

HERE = Path(__file__).resolve().parent
sys.path.insert(0, str(HERE.parent))

from gpu.check_faults import KINDS  # noqa: E402

BUILD = HERE.parents[1] / "build"
ZPROF, FAULTS = BUILD / "zprof", BUILD / "analysis/faults"
ON_DOUBLE = {"LD_LIBRARY_PATH": ":".join(str(BUILD / "double" / part) for part in ("driver", "cudart13", "cupti13"))}
# The breakdown, the overlap, the idle causes and one frame's critical path. Importing HTA is not timed.
HTA_SCRIPT = """
import json, logging, os, sys, time, warnings
os.environ["HTA_DISABLE_NS_ROUNDING"] = "1"
warnings.simplefilter("ignore")
logging.disable(logging.CRITICAL)
from hta.trace_analysis import TraceAnalysis
begin = time.perf_counter()
analysis = TraceAnalysis({0: sys.argv[1]}, os.path.dirname(sys.argv[1]), include_last_profiler_step=True)
row = analysis.get_temporal_breakdown(visualize=False).iloc[0]
overlap = float(analysis.get_comm_comp_overlap(visualize=False).iloc[0]["comp_comm_overlap_pctg"])
analysis.get_idle_time_breakdown(ranks=[0], visualize=False)
analysis.critical_path_analysis(0, "ProfilerStep" if sys.argv[2] == "frames" else "", 0)
seconds = time.perf_counter() - begin
kernels = int((analysis.t.get_trace(0)["cat"] == analysis.t.symbol_table.get_sym_id_map()["kernel"]).sum())
times = [float(row[f"{part}_time(us)"]) for part in ("compute", "non_compute", "idle")]
print(json.dumps([seconds, kernels, [100 * each / sum(times) for each in times] + [overlap]]))
"""


def show(*rows):
    widths = [max(len(str(cell)) for cell in column) for column in zip(*rows, strict=True)]
    for row in rows:
        print("  ".join(str(cell).ljust(width) for cell, width in zip(row, widths, strict=True)).rstrip())
    print(flush=True)


def profile(kind, state, frames=40):
    """The program's own mean frame, and its report."""
    flags = ["--root", "frame", "--report", "report.json", "--keep", "-o", "trace.json"]
    command = [ZPROF, "run", *flags, "--", FAULTS, kind, state, str(frames)]
    done = subprocess.run(command, env={**os.environ, **ON_DOUBLE}, capture_output=True, text=True, check=True)
    return json.loads(done.stdout)["frame_ns"], json.loads(Path("report.json").read_text())


def steady_findings(report):
    return [finding for finding in report["findings"] if finding["phase"] == "steady"]


def check_faults(rounds):
    print(f"Planted faults on the CUDA test double, which is no GPU. Each run is the quickest of {rounds}.")
    rows = [["Fault", "First finding", "Frame", "Predicted", "Measured", "Error", "Findings once fixed"]]
    for kind in KINDS:
        (faulty_ns, report), (fixed_ns, fixed) = (
            min((profile(kind, state) for _ in range(rounds)), key=lambda run: run[0]) for state in ("faulty", "fixed")
        )
        findings = report["findings"]
        predicted_ns = next((each["frame_saving_ns"] for each in steady_findings(report) if each["kind"] == kind), 0)
        times = [f"{ns / 1e6:.2f} ms" for ns in (faulty_ns, predicted_ns, faulty_ns - fixed_ns)]
        error = f"{(predicted_ns - faulty_ns + fixed_ns) / faulty_ns:+.1%}"
        left = ", ".join(each["kind"] for each in fixed["findings"]) or "none"
        rows.append([kind, findings[0]["kind"] if findings else "none", *times, error, left])
    clean = ", ".join(each["kind"] for each in profile("clean", "fixed")[1]["findings"]) or "none"
    show(*rows, ["(clean)", clean, *[""] * 5])


def timed_report(*arguments):
    """The least wall and CPU seconds of three runs that print the table, and their peak MB."""
    runs = []
    for _ in range(3):
        begin = time.perf_counter()
        process = subprocess.Popen([ZPROF, "report", *arguments], stdout=subprocess.DEVNULL)
        _, process.returncode, usage = os.wait4(process.pid, 0)
        assert process.returncode == 0
        runs.append((time.perf_counter() - begin, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1000))
    return [min(figures) for figures in zip(*runs, strict=True)]


def check_growth():
    rows = [["Frames", "Events", "CPU time", "For each event", "Peak memory"]]
    for frames in (200, 2000):
        shutil.rmtree("trace.json.zprof", ignore_errors=True)
        _, report = profile("launch_bound", "faulty", frames)
        _, seconds, megabytes = timed_report("trace.json.zprof")
        events = report["run"]["emitted"]
        rows.append(
            [frames, f"{events:,}", f"{seconds:.3f} s", f"{seconds / events * 1e9:.0f} ns", f"{megabytes:.0f} MB"]
        )
    print("The whole report of a recording, at ten times the frames.")
    show(*rows)


def breakdown_of(report):
    def total(key):
        return sum(device[key] for device in report["devices"])

    span = total("busy_ns") + total("idle_ns")
    times = [total("compute_ns"), total("busy_ns") - total("compute_ns"), total("idle_ns")]
    overlap = 100 * total("overlap_ns") / total("communication_ns") if total("communication_ns") else float("nan")
    return [100 * each / span for each in times] + [overlap]


def check_against_hta(traces, python):
    rows = [["Trace", "Unchanged replay", "Compute/other/idle/overlap %", "HTA's", "Kernels", "Time", "HTA's", "Ratio"]]
    for trace in traces:
        seconds = timed_report(trace)[0]
        report = json.loads(subprocess.check_output([ZPROF, "report", "--json", trace, "--what-if", "*=1"]))
        what_if = report["what_if"]
        row = [trace.name, f"{what_if['predicted_frame_ns'] / what_if['frame_ns'] - 1:+.2%}"]
        row.append("/".join(f"{share:.1f}" for share in breakdown_of(report)))
        kernels = sum(kernel["calls"] for kernel in report["kernels"])
        command = [python, "-c", HTA_SCRIPT, trace, "frames" if what_if["frames"] else "run"]
        done = subprocess.run(command, capture_output=True, text=True) if python else None
        if done and not done.returncode:
            hta_seconds, kept, shares = json.loads(done.stdout.splitlines()[-1])
            row += ["/".join(f"{share:.1f}" for share in shares), f"{kept} of {kernels}", f"{seconds:.3f} s"]
            rows.append([*row, f"{hta_seconds:.2f} s", f"{hta_seconds / seconds:.0f}"])
        else:
            rows.append([*row, "failed" if done else "-", kernels, f"{seconds:.3f} s", "-", "-"])
    print("Real traces. Kernels are those that HTA keeps.")
    show(*rows)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("traces", nargs="*", type=Path, help="PyTorch profiler traces, to compare with HTA on")
    parser.add_argument("--hta-python", default=sys.executable, help="a Python that has HolisticTraceAnalysis")
    parser.add_argument("--rounds", type=int, default=2)
    parser.add_argument("--only", choices=["faults", "growth", "traces"])
    options = parser.parse_args()
    traces = [trace.resolve() for trace in options.traces]
    has_hta = subprocess.run([options.hta_python, "-c", "import hta"], capture_output=True).returncode == 0
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        if options.only in (None, "faults"):
            check_faults(options.rounds)
        if options.only in (None, "growth"):
            check_growth()
        if not traces:
            print("Skipped the comparison with HTA: no traces were given.")
        elif options.only in (None, "traces"):
            if not has_hta:
                print("HTA is not installed (--hta-python), so its columns are empty.")
            check_against_hta(traces, options.hta_python if has_hta else None)


if __name__ == "__main__":
    main()
