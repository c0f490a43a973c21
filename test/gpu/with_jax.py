"""Ten calls of a compiled JAX function on the GPU; with --profile, under JAX's profiler."""

import contextlib
import ctypes
import os
import sys

import jax

ctypes.CDLL(None).zprof_mark(b"imported")  # so that there is a trace without a GPU too
add_one = jax.jit(lambda values: values + 1)
values = jax.device_put(jax.numpy.zeros(128), jax.devices("cpu" if "GPU_REHEARSAL" in os.environ else "gpu")[0])
with jax.profiler.trace("jax-profile") if "--profile" in sys.argv else contextlib.nullcontext():
    for _ in range(10):
        values = add_one(values)
    assert values[0] == 10
