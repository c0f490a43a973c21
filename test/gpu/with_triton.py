"""Ten Triton launches inside the NVTX range "measured"; with --profile, under Proton."""

import sys

import torch
import triton
import triton.language as tl


@triton.jit
def add_one(values):
    addresses = values + tl.arange(0, 128)
    tl.store(addresses, tl.load(addresses) + 1)


def launch_ten(values):
    with torch.cuda.nvtx.range("measured"):
        for _ in range(10):
            add_one[(1,)](values)
    torch.cuda.synchronize()


values = torch.zeros(128, device="cuda")
add_one[(1,)](values)
if "--profile" in sys.argv:
    import triton.profiler as proton

    proton.start("proton")
    launch_ten(values)
    proton.finalize()
else:
    launch_ten(values)
assert values[0].item() == 11
