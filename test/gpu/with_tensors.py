"""Keeps tensors of a known size among temporary ones, and then asks for more than any GPU has."""

import json

import torch
from on_device import DEVICE, ON_GPU

MIB = 1 << 20
kept = []


def keep():
    kept.append(torch.ones(8 * MIB, dtype=torch.uint8, device=DEVICE))


def churn():
    return torch.ones(MIB, device=DEVICE).square().sum()


def overreach():
    try:
        torch.empty(MIB * MIB if ON_GPU else 1, dtype=torch.uint8, device=DEVICE)
    except torch.cuda.OutOfMemoryError:
        pass


for _ in range(20):
    keep()
    churn()
overreach()
peaks = [torch.cuda.max_memory_allocated(), torch.cuda.max_memory_reserved()] if ON_GPU else [0, 0]
print(json.dumps({"peaks": peaks, "kept": 8 * MIB * len(kept), "wanted": MIB * MIB}))
