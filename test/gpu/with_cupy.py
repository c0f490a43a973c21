"""Ten CuPy launches inside the NVTX range "measured"."""

import os

import cupy
import numpy

values = (numpy if "GPU_REHEARSAL" in os.environ else cupy).zeros(128)
values += 1
cupy.cuda.nvtx.RangePush("measured")
for _ in range(10):
    values += 1
cupy.cuda.nvtx.RangePop()
assert float(values[0]) == 11
