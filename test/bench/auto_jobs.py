"""The PyTorch programs of bench_auto.py. Each prints its figures as JSON."""

import ctypes
import json
import resource
import sys
import time
from pathlib import Path

import torch

CPU = [torch.profiler.ProfilerActivity.CPU]


def operator_ns(batches=100):
    negate, least = torch.ones(1).neg_, float("inf")
    for _ in range(batches):
        began = time.perf_counter_ns()
        for _ in range(1000):
            negate()
        least = min(least, (time.perf_counter_ns() - began) / 1000)
    return least


def one_operator(empty_observer, with_shapes=""):
    """Under zprof. The observers take turns within this process, so that the machine's drift cancels."""
    library = ctypes.CDLL(Path(torch.__file__).parent / "lib/libtorch_cpu.so")
    add = library["_ZN2at17addGlobalCallbackENS_22RecordFunctionCallbackE"]
    disable, enable = library["_ZN2at15disableCallbackEm"], library["_ZN2at16reenableCallbackEm"]
    empty = ctypes.CDLL(empty_observer).add_empty_observer(add)
    handles = {"bare": [], "empty": [empty], "zprof": range(1, empty)}  # PyTorch numbers them from 1
    figures = dict.fromkeys(handles, float("inf"))
    for _ in range(50):
        for name, wanted in handles.items():
            for handle in range(1, empty + 1):
                (enable if handle in wanted else disable)(ctypes.c_uint64(handle))
            figures[name] = min(figures[name], operator_ns(batches=5))
    for handle in range(1, empty + 1):
        disable(ctypes.c_uint64(handle))
    with torch.profiler.profile(activities=CPU, record_shapes=bool(with_shapes)):
        return {**figures, "torch.profiler": operator_ns(batches=30)}


def many_operators(profiler_trace=None):
    began = time.monotonic()
    if profiler_trace:
        with torch.profiler.profile(activities=CPU) as profiler:
            operator_ns()
        profiler.export_chrome_trace(profiler_trace)
        profiler.key_averages().table()
    else:
        operator_ns()
    return {"began": began, "peak_kib": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss}


def generate():
    """Takes a turn for each line of input."""
    from transformers import AutoModelForCausalLM

    model = AutoModelForCausalLM.from_pretrained("distilbert/distilgpt2")
    for _ in sys.stdin:
        began = time.monotonic()
        model.generate(torch.tensor([[464, 2068]]), min_new_tokens=5, max_new_tokens=5, do_sample=False, pad_token_id=0)
        print(time.monotonic() - began, flush=True)


print(json.dumps(globals()[sys.argv[1]](*sys.argv[2:])), flush=True)
