"""The Python programs that bench_sampling.py samples. Each prints one number as its last line."""

import random
import sys
import time


def mix(turns):
    state = 1
    for turn in range(turns):
        state = (state * 31 + turn) % 65521


def loop():
    """For each line of input, prints the seconds that a fixed amount of work took."""
    for _ in sys.stdin:
        began = time.perf_counter()
        for _ in range(100):
            mix(15000)
        print(time.perf_counter() - began, flush=True)


def heavy(turns):
    mix(3 * turns)


def light(turns):
    mix(turns)


def shares(seconds):
    """Prints the share of its time in `heavy`."""
    lengths, in_heavy, began = random.Random(1), 0, time.thread_time()
    while time.thread_time() - began < float(seconds):
        turns = lengths.randrange(50000, 150000)
        in_heavy -= time.thread_time()
        heavy(turns)
        in_heavy += time.thread_time()
        light(turns)
    print(in_heavy / (time.thread_time() - began))


def train(seconds):
    """Trains a small transformer, and prints when it stopped."""
    import os

    import torch

    layer = torch.nn.TransformerEncoderLayer(128, 4, 512, batch_first=True)
    model = torch.nn.TransformerEncoder(layer, 2)
    optimizer = torch.optim.AdamW(model.parameters())
    until = time.monotonic() + float(seconds)
    while time.monotonic() < until:
        optimizer.zero_grad()
        model(torch.randn(8, 32, 128)).square().mean().backward()
        optimizer.step()
    print(time.monotonic(), flush=True)
    os._exit(0)  # so that the interpreter's shutdown is not counted as the profiler's


globals()[sys.argv[1]](*sys.argv[2:])
