"""Times reading real PyTorch traces into a report, beside Python's json.load alone, and exporting them."""

import argparse
import gzip
import os
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

ZPROF = Path(__file__).resolve().parents[2] / "build/zprof"
DEFAULT_TRACES = ["kineto-ddp-a100.json.gz", "kineto-with-stack-mi300.json.gz", "diff-pair/test.json.gz"]
MB = 10**6

# Neither Python's start nor its freeing of the result is counted.
JSON_LOAD = """
import json, os, sys, time
start = time.perf_counter()
document = json.load(open(sys.argv[1]))
print(time.perf_counter() - start, flush=True)
os._exit(0)
"""
# From a small parent, since a child's peak starts at its parent's size.
PEAK = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL, check=True)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1024)
"""


def write_longer(text, path, size):
    """Repeats the trace's events, later each time and with fresh correlations, as a longer run would have them."""
    first = text.index("[", text.index('"traceEvents"')) + 1
    last = text.rindex("}", 0, text.rindex("]")) + 1
    parts = re.split(r'(?<="ts": )(\d+)|(?<="correlation": )(\d+)', text[first:last])
    times, correlations = ([int(part) if part else None for part in parts[start::3]] for start in (1, 2))
    period, ids = (max(filter(None, numbers)) - min(filter(None, numbers)) + 1000 for numbers in (times, correlations))
    with open(path, "w") as file:
        file.write(text[:first])
        for turn in range(-(-size // len(text))):
            parts[1::3] = ["" if number is None else str(number + turn * period) for number in times]
            parts[2::3] = ["" if number is None else str(number + turn * ids) for number in correlations]
            file.write("," * bool(turn) + "".join(parts))
        file.write(text[last:])


def seconds(*arguments):
    start = time.perf_counter()
    subprocess.run([ZPROF, *arguments], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL, check=True)
    return time.perf_counter() - start


def python_prints(script, *arguments):
    return float(subprocess.run([sys.executable, "-c", script, *arguments], capture_output=True, check=True).stdout)


def print_reading(label, path, runs, has_peer=True):
    size = path.stat().st_size / MB
    pairs = [(seconds("report", path), python_prints(JSON_LOAD, path) if has_peer else 0) for _ in range(runs)]
    own, peer = (median(column) for column in zip(*pairs, strict=True))
    beside = f"{size / peer:.0f} | {peer / own:.1f}x" if has_peer else " | "
    peak = python_prints(PEAK, ZPROF, "report", path)
    print(f"| {label} | {size:,.0f} | {size / own:.0f} | {beside} | {peak:.0f} |", flush=True)


def print_exports(path, runs):
    print("\n| Export of the same | Seconds | MB | Seconds to report on it |\n|---|---|---|---|")
    for ending in ".json", ".pftrace":
        output = path.with_name("out" + ending)
        taken = median(seconds("export", path, "-o", output) for _ in range(runs))
        print(f"| `{ending}` | {taken:.2f} | {output.stat().st_size / MB:.1f} | {seconds('report', output):.2f} |")


def main():
    data = Path(os.environ.get("ZPROF_TEST_DATA", ""))
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("traces", nargs="*", type=Path, help="by default, three in the folder ZPROF_TEST_DATA")
    parser.add_argument("--runs", type=int, default=3)
    options = parser.parse_args()
    traces = options.traces or [data / name for name in DEFAULT_TRACES if (data / name).is_file()]
    if not traces:
        print("bench-import needs a PyTorch trace: set IMPORT_BENCH_ARGS or ZPROF_TEST_DATA", file=sys.stderr)
        return
    texts = [(gzip.open if trace.suffix == ".gz" else open)(trace, "rt").read() for trace in traces]
    print("| Trace | MB of JSON | zprof report, MB/s | json.load, MB/s | Ratio | Peak MiB |\n|---|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "trace.json"
        for trace, text in zip(traces, texts, strict=True):
            path.write_text(text)
            print_reading(trace.name, path, options.runs)
        for trace, text in zip(traces[:2], texts, strict=False):
            write_longer(text, path, 1000 * MB)
            print_reading(f"{trace.name}, repeated", path, 1, has_peer=False)
        for trace, text in zip(traces[:2], texts, strict=False):
            write_longer(text, path, 100 * MB)
            print_reading(f"{trace.name}, repeated", path, options.runs)
        print_exports(path, options.runs)


if __name__ == "__main__":
    main()
