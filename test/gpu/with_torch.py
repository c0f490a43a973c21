"""A GPU-bound training step, or a burst of tiny launches, repeated inside the NVTX range "measured"."""

import argparse
import contextlib
import json
import statistics
import time

import torch
from on_device import DEVICE, ON_GPU, nvtx, profiler, synchronize

WIDTH, LAYERS, BURST = (4096, 8, 10_000) if ON_GPU else (64, 8, 100)


def training_step():
    model = torch.nn.Sequential()
    for _ in range(LAYERS):
        model.extend([torch.nn.Linear(WIDTH, WIDTH, device=DEVICE), torch.nn.ReLU()])
    optimizer = torch.optim.SGD(model.parameters(), lr=1e-4)
    batch = torch.randn(WIDTH, WIDTH, device=DEVICE)

    def step():
        optimizer.zero_grad()
        with nvtx.range("forward"):
            loss = model(batch).square().mean()
        with nvtx.range("backward"):
            loss.backward()
        optimizer.step()

    return step


def launch_burst():
    value = torch.zeros(1, device=DEVICE)

    def burst():
        for _ in range(BURST):
            value.add_(1)

    return burst


def timed(work):
    start = time.perf_counter_ns()
    work()
    synchronize()
    return time.perf_counter_ns() - start


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workload", help="train, launch, or both with a comma")
    parser.add_argument("repeats", type=int)
    parser.add_argument("--profile", metavar="TRACE", nargs="?", const="", help="run under torch.profiler")
    options = parser.parse_args()
    torch.manual_seed(0)
    kinds = {"train": (training_step, "step_ns", 1), "launch": (launch_burst, "launch_ns", BURST)}
    figures = {}
    for make, key, count in map(kinds.get, options.workload.split(",")):
        work = make()
        for _ in range(3):
            timed(work)
        with contextlib.nullcontext() if options.profile is None else profiler() as theirs, nvtx.range("measured"):
            figures[key] = statistics.median(timed(work) for _ in range(options.repeats)) / count
    if options.profile:
        theirs.export_chrome_trace(options.profile)
    print(json.dumps(figures))


if __name__ == "__main__":
    main()
