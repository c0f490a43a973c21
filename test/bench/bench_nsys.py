"""Times a whole report on exports of Nsight Systems: beside `nsys stats`, and with 5 million kernels."""

import argparse
import gzip
import os
import shutil
import sqlite3
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

sys.path.insert(0, str(Path(__file__).parent.parent))
from bench_import import MB, PEAK, ZPROF, python_prints, seconds  # noqa: E402
from traces.nsys import KIND, Export, repeat  # noqa: E402

REPORTS = "cuda_gpu_kern_sum,cuda_api_sum,nvtx_gpu_proj_sum"
COMPARED = ["torch-train-before", "mpi-jacobi-v100/rank-2", "peer-copies-v100", "gpu-metrics-gh200"]
LENGTHENED = 25


def count_kernels(path):
    with sqlite3.connect(path) as database:
        return database.execute(f"select count(*) from {KIND}KERNEL").fetchone()[0]


def seconds_of_nsys(path):
    start = time.perf_counter()
    subprocess.run(["nsys", "stats", "--report", REPORTS, path], capture_output=True, check=True)
    return time.perf_counter() - start


def print_comparison(label, path, runs):
    pairs = [(seconds("report", path), seconds_of_nsys(path)) for _ in range(runs)]
    own, peer = (median(column) for column in zip(*pairs, strict=True))
    print(f"| {label} | {count_kernels(path):,} | {own:.3f} | {peer:.2f} | {peer / own:.1f}x |", flush=True)


def print_large(label, path, kernels):
    repeat(path, -(-kernels // count_kernels(path)))
    os.sync()  # or the kernel is still writing the file out
    start = time.perf_counter()
    peak = python_prints(PEAK, ZPROF, "report", path)
    taken = time.perf_counter() - start
    print(
        f"| {label} | {count_kernels(path):,} | {path.stat().st_size / MB:,.0f} | {taken:.1f} | {peak:.0f} |",
        flush=True,
    )
    path.unlink()


def unpack(source, path):
    path.write_bytes(gzip.decompress(source.read_bytes()))
    return path


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--kernels", type=int, default=5_000_000, help="of the large exports; 0 leaves them out")
    options = parser.parse_args()
    data = Path(os.environ.get("ZPROF_TEST_DATA", "")) / "other-tools/nsys"
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "export.sqlite"
        if not shutil.which("nsys") or not data.is_dir():
            print("the comparison with nsys needs it on the PATH, and ZPROF_TEST_DATA", file=sys.stderr)
        elif options.runs:
            print("| Export | Kernels | zprof report, s | nsys stats, s | Ratio |\n|---|--:|--:|--:|--:|")
            for name in COMPARED:
                print_comparison(name, unpack(data / f"{name}.sqlite.gz", path), options.runs)
            repeat(unpack(data / f"{COMPARED[0]}.sqlite.gz", path), LENGTHENED)
            print_comparison(f"{COMPARED[0]}, repeated", path, 1)
            path.unlink()
        if not options.kernels:
            return
        print("\n| Export | Kernels | MB | zprof report, s | Peak MiB |\n|---|--:|--:|--:|--:|")
        export = Export()
        export.step(0, kernels=500, length=10)
        print_large("Made up, in steps of 500 launches", export.save(path), options.kernels)
        if data.is_dir():
            print_large("cloverleaf-a100, repeated", unpack(data / "cloverleaf-a100.sqlite.gz", path), options.kernels)


if __name__ == "__main__":
    main()
