"""A GPU-bound training step, or a burst of tiny launches, repeated inside the NVTX range "measured"."""

import argparse
import contextlib
import json
import statistics
import time

import torch
from torch.cuda import nvtx

WIDTH, LAYERS, BURST = 4096, 8, 10_000


def training_step():
    model = torch.nn.Sequential()
    for _ in range(LAYERS):
        model.extend([torch.nn.Linear(WIDTH, WIDTH, device="cuda"), torch.nn.ReLU()])
    optimizer = torch.optim.SGD(model.parameters(), lr=1e-4)
    batch = torch.randn(WIDTH, WIDTH, device="cuda")

    def step():
        optimizer.zero_grad()
        with nvtx.range("forward"):
            loss = model(batch).square().mean()
        with nvtx.range("backward"):
            loss.backward()
        optimizer.step()

    return step


def launch_burst():
    value = torch.zeros(1, device="cuda")

    def burst():
        for _ in range(BURST):
            value.add_(1)

    return burst


def timed(work):
    start = time.perf_counter_ns()
    work()
    torch.cuda.synchronize()
    return time.perf_counter_ns() - start


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workload", choices=["train", "launch"])
    parser.add_argument("repeats", type=int)
    parser.add_argument("--profile", metavar="TRACE", nargs="?", const="", help="run under torch.profiler")
    options = parser.parse_args()
    torch.manual_seed(0)
    work = training_step() if options.workload == "train" else launch_burst()
    for _ in range(3):
        timed(work)

    # Without operator events, which zprof does not record either, torch.profiler is at its cheapest.
    profiler = contextlib.nullcontext()
    if options.profile is not None:
        profiler = torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA])
    with profiler, nvtx.range("measured"):
        median = statistics.median(timed(work) for _ in range(options.repeats))
    if options.profile:
        profiler.export_chrome_trace(options.profile)
    print(json.dumps({"step_ns": median} if options.workload == "train" else {"launch_ns": median / BURST}))


if __name__ == "__main__":
    main()
