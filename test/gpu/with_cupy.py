"""Ten CuPy launches inside the NVTX range "measured"."""

import cupy

values = cupy.zeros(128)
values += 1
cupy.cuda.nvtx.RangePush("measured")
for _ in range(10):
    values += 1
cupy.cuda.nvtx.RangePop()
assert values.get()[0] == 11
