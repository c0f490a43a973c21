"""PyTorch on the GPU, or on the CPU in a rehearsal."""

import os

import torch
from torch.cuda import nvtx

__all__ = ["DEVICE", "ON_GPU", "nvtx", "profiler", "synchronize"]

ON_GPU = "GPU_REHEARSAL" not in os.environ
DEVICE = "cuda" if ON_GPU else "cpu"


def synchronize():
    if ON_GPU:
        torch.cuda.synchronize()


def profiler():
    """Without operator events, which zprof does not record either, torch.profiler is at its cheapest."""
    kinds = torch.profiler.ProfilerActivity
    return torch.profiler.profile(activities=[kinds.CUDA if ON_GPU else kinds.CPU])
