"""Builds traces in the form of PyTorch's profiler. Times are microseconds."""

import json

MAIN, AUTOGRAD, WORKER = 100, 101, 102
US = 1000


def event(category, name, ts, dur, pid, tid, **arguments):
    return {"ph": "X", "cat": category, "name": name, "pid": pid, "tid": tid, "ts": ts, "dur": dur, "args": arguments}


def on_host(category, name, ts, dur, tid=1, **arguments):
    """With the id by which the importer knows PyTorch's own events."""
    identity = {"Python id": 1} if category == "python_function" else {"External id": 1}
    return event(category, name, ts, dur, 1, tid, **{**identity, **arguments})


def on_gpu(category, name, ts, dur, **arguments):
    return event(category, name, ts, dur, 1000, 7, **{"External id": 1, "device": 1, "stream": 7, **arguments})


def kineto_step(step):
    launch, copy = 2 * step + 1, 2 * step + 2
    events = [
        on_gpu("kernel", "_Z4gemmPf", 200, 70, correlation=launch),
        on_gpu("gpu_memcpy", "Memcpy DtoH (Device -> Pageable)", 300, 9, correlation=copy, bytes=4096),
        on_gpu("gpu_user_annotation", f"ProfilerStep#{step}", 200, 109),
        on_gpu("cuda_sync", "Stream Sync", 150, 200),
        on_host("cuda_runtime", "cudaLaunchKernel", 20, 5, correlation=launch),
        on_host("cuda_runtime", "cudaMemcpyAsync", 120, 5, correlation=copy),
        on_host("cuda_runtime", "cudaStreamSynchronize", 150, 200),
        on_host("cpu_op", "aten::mm", 10, 50),
        on_host("user_annotation", f"ProfilerStep#{step}", 0, 900),
    ]
    return [{**each, "ts": each["ts"] + step * 1000} for each in events]


class Trace:
    """One process's file. Its times count from `origin`, since a time of 0 marks a record that CUPTI could not time."""

    def __init__(self, rank=None, origin=1000):
        self.rank, self.origin, self.pid, self.events = rank, origin, MAIN + 1000 * (rank or 0), []

    def add(self, category, name, begin, length, pid, tid, **arguments):
        self.events.append(
            event(category, name, round(self.origin + begin, 3), round(length, 3), pid, tid, **arguments)
        )

    def zone(self, name, begin, length, tid=None):
        self.add("user_annotation", name, begin, length, self.pid, tid or self.pid)

    def in_turn(self, names, tid=None):
        for index, name in enumerate(names):
            self.zone(name, 20 * index, 10, tid)
        return self

    def range(self, name, begin, length, tid=None):
        common = {"cat": "range", "name": name, "pid": self.pid, "tid": tid or self.pid, "id": len(self.events)}
        self.events += [
            {**common, "ph": ph, "ts": self.origin + ts} for ph, ts in [("b", begin), ("e", begin + length)]
        ]

    def on_stream(self, category, name, begin, length, stream, **arguments):
        self.add(category, name, begin, length, 0, stream, device=0, context=1, stream=stream, **arguments)

    def kernel(self, launch, length, tid=None):
        """Each thread has a stream of its own."""
        tid, correlation = tid or self.pid, len(self.events) + 1
        self.add("cuda_runtime", "cudaLaunchKernel", launch, 2, self.pid, tid, correlation=correlation)
        self.on_stream("kernel", "gemm", launch + 3, length, tid, correlation=correlation)

    def save(self, sandbox):
        name = f"trace{self.rank or 0}.json"
        head = {} if self.rank is None else {"distributedInfo": {"rank": self.rank}}
        (sandbox.directory / name).write_text(json.dumps({**head, "traceEvents": self.events}))
        return name

    def report(self, sandbox, *flags):
        return json.loads(sandbox.zprof("report", "--json", self.save(sandbox), *flags).stdout)
