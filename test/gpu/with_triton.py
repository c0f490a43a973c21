"""Ten Triton launches inside the NVTX range "measured"; with --profile, under Proton."""

import os
import sys

if "GPU_REHEARSAL" in os.environ:
    os.environ["TRITON_INTERPRET"] = "1"

import torch
import triton
import triton.language as tl
import triton.profiler as proton
from on_device import DEVICE, ON_GPU, synchronize


@triton.jit
def add_one(values):
    addresses = values + tl.arange(0, 128)
    tl.store(addresses, tl.load(addresses) + 1)


def launch_ten(values):
    with torch.cuda.nvtx.range("measured"):
        for _ in range(10):
            add_one[(1,)](values)
    synchronize()


values = torch.zeros(128, device=DEVICE)
add_one[(1,)](values)
if "--profile" in sys.argv and ON_GPU:
    proton.start("proton")
    launch_ten(values)
    proton.finalize()
else:
    launch_ten(values)
assert values[0].item() == 11
