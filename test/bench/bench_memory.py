"""Measures --memory heap beside heaptrack and memray: its cost, and how well it finds a leak among churn."""

import argparse
import json
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

import turns

BUILD = Path(__file__).resolve().parents[2] / "build"
LEAKS = BUILD / "endings/leaks"
MIB = 1 << 20

LEAK = """
import {module} as arrays
kept = []
def churn():
    for _ in range(10): arrays.ones(32768, dtype=arrays.float64).sum()
def keep():
    kept.append(arrays.ones(32768, dtype=arrays.float64))
import time
for _ in range(1500):
    churn(); keep(); time.sleep(0.001)
"""
TRAINING = """
import sys, time, torch
torch.set_num_threads(1)
model = torch.nn.TransformerEncoderLayer(256, 4, 1024, batch_first=True)
optimizer, batch = torch.optim.AdamW(model.parameters()), torch.randn(8, 64, 256)
for request in sys.stdin:
    began = time.perf_counter()
    for _ in range(2):
        optimizer.zero_grad(); model(batch).square().mean().backward(); optimizer.step()
    print("Loop time of", time.perf_counter() - began, flush=True)
"""


def zprof(method):
    return [BUILD / "zprof", "run", "--memory", method, "--report", f"{method}.json", "--"]


def run(command, folder):
    return subprocess.run([str(word) for word in command], cwd=folder, capture_output=True, text=True, check=True)


def time_pairs(commands, rounds, folder):
    times = {name: [] for name in commands}
    for _ in range(rounds):
        for name, command in commands.items():
            line = next(line for line in run(command, folder).stdout.splitlines() if line.startswith("ns "))
            times[name].append(float(line.split()[1]))
    print("A malloc and its free")
    for name, own in times.items():
        print(f"  {name:14} least {min(own):8.2f} ns, median {statistics.median(own):8.2f}", flush=True)


def find_leak(title, command, true_mib, rounds, folder):
    results = []
    for _ in range(rounds):
        run([*zprof("heap"), *command], folder)
        holders = json.loads(Path(folder, "heap.json").read_text())["memory"]["growth"]
        first = max(holders, key=lambda holder: holder["grown_bytes"])
        results.append(f"{first['name']} {first['bytes'] / MIB / true_mib - 1:+.0%}")
    print(f"A leak of {true_mib} MiB in {title}: {', '.join(results)}", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--python", help="one with PyTorch and NumPy, and memray if that is to be compared")
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()
    ways = {"alone": [], "zprof, pages": zprof("pages"), "zprof, heap": zprof("heap")}
    ways |= {"heaptrack": ["heaptrack", "-o", "tracked"]} if shutil.which("heaptrack") else {}
    with tempfile.TemporaryDirectory() as folder:
        pairs = {name: [*way, LEAKS, "time_pairs"] for name, way in ways.items()}
        time_pairs(pairs, options.rounds, folder)
        find_leak("C", [LEAKS, "among_churn"], 288, options.rounds, folder)
        if not options.python:
            return print("Give --python for the rest.", file=sys.stderr)
        for module in "numpy", "torch":
            Path(folder, "leak.py").write_text(LEAK.format(module=module))
            find_leak(module, [options.python, "leak.py"], 375, options.rounds, folder)
        Path(folder, "train.py").write_text(TRAINING)
        os.chdir(folder)
        del ways["alone"]
        ways["zprof, off"] = zprof("off")
        if not subprocess.run([options.python, "-c", "import memray"], capture_output=True).returncode:
            ways["memray"] = ["sh", "-c", 'exec "$0" -m memray run --native -qf -o memray.bin "$1"']
        found = turns.slowdowns(
            ways, [options.python, "train.py"], environment=os.environ, rounds=options.rounds, turns=20
        )
        print("Slowdown of a training step:", ", ".join(f"{way} {slower:+.1%}" for way, slower in found.items()))


main()
