"""Ten steps of collectives through NCCL itself, over every GPU. With no GPU, the calls fail after their ranges open."""

import json
import os
import sys
from ctypes import CDLL, byref, c_int, c_size_t, c_void_p

COUNT, STEPS, FLOAT32, SUM = 1 << 20, 10, 7, 0
ON_GPU = "GPU_REHEARSAL" not in os.environ


def check(result):
    assert result == 0 or not ON_GPU, result


nccl, cudart = CDLL(sys.argv[1]), CDLL(sys.argv[2])
found = c_int()
check(cudart.cudaGetDeviceCount(byref(found)))
ranks = max(found.value, 1)
communicators = (c_void_p * ranks)()
check(nccl.ncclCommInitAll(communicators, ranks, None))
buffers = [(c_void_p(), c_void_p()) for _ in range(ranks)]
for device, pair in enumerate(buffers):
    check(cudart.cudaSetDevice(device))
    for buffer in pair:
        check(cudart.cudaMalloc(byref(buffer), c_size_t(4 * COUNT * ranks)))


def on_every_rank(collective, *arguments):
    check(nccl.ncclGroupStart())
    for communicator, pair in zip(communicators, buffers, strict=True):
        check(collective(*pair, c_size_t(COUNT), FLOAT32, *arguments, c_void_p(communicator), None))
    check(nccl.ncclGroupEnd())


for _ in range(STEPS):
    on_every_rank(nccl.ncclAllReduce, SUM)
    on_every_rank(nccl.ncclAllGather)
for device in range(ranks):
    check(cudart.cudaSetDevice(device) or cudart.cudaDeviceSynchronize())
print(json.dumps({"ranks": ranks, "calls": STEPS * ranks, "bytes": STEPS * ranks * 4 * COUNT}))
