"""What sampling costs, to a few tenths of a percent, beside perf at the same rate."""

import argparse
import os
import sys
import tempfile
from pathlib import Path

import turns
from bench_sampling import ENVIRONMENT, HERE, JOBS, MELT, PERF, zprof


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--python", help="one with PyTorch and transformers")
    parser.add_argument("--seconds", type=int, default=40, help="for each figure")
    options = parser.parse_args()
    jobs = {
        "LAMMPS": (["sh", "-c", "cat setup.in - | stdbuf -oL lmp -log none"], "run 50"),
        "A Python loop": ([sys.executable, JOBS, "loop"], ""),
    }
    if options.python:
        jobs["distilgpt2"] = ([options.python, HERE / "auto_jobs.py", "generate"], "")
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        Path("setup.in").write_text(MELT.read_text().rpartition("run ")[0])
        for name, (command, request) in jobs.items():
            for way, prefix in ("zprof", zprof()), ("perf", PERF):
                plan = {"seconds": options.seconds, "environment": ENVIRONMENT, "request": request}
                print(
                    "{}, {}: {:+.2%} with an error of {:.2%}".format(
                        name, way, *turns.switched(prefix, command, **plan)
                    ),
                    flush=True,
                )


main()
