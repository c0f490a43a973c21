"""A host and a GPU on paper. Programs run on it with exact times, and come out as PyTorch profiler traces."""

import json
from collections import defaultdict
from contextlib import contextmanager

from traces.kineto import Trace

CALL, LATENCY, GAP, WAKING = 4, 5, 1, 3  # microseconds, as are all times here
NCCL = "ncclDevKernel_AllReduce_Sum_f32_RING_LL"


class Machine:
    def __init__(self, rank=None, factors=(), records_syncs=True):
        """`factors` scale the times of zones and kernels by name."""
        self.trace = Trace(rank, origin=1_000_000)
        self.rank, self.factors, self.records_syncs = rank, dict(factors), records_syncs
        self.pid = self.tid = self.trace.pid
        self.now, self.correlation = 0, 0
        self.free = defaultdict(int)  # by stream
        self.scale = 1

    @contextmanager
    def zone(self, name):
        begin, outer = self.now, self.scale
        self.scale *= self.factors.get(name, 1)
        self.now += self.scale
        yield
        self.now += self.scale
        self.scale = outer
        self.trace.zone(name, begin, self.now - begin, self.tid)

    @contextmanager
    def on_thread(self, tid):
        """The main thread waits meanwhile."""
        self.now, self.tid = self.now + 60, tid
        yield
        self.now, self.tid = self.now + 60, self.pid

    def work(self, name, length):
        with self.zone(name):
            self.now += length * self.scale

    def call(self, name, length=CALL, until=0):
        begin = self.now
        self.now = max(self.now, until) + length * self.scale * self.factors.get(name, 1)
        self.correlation += 1
        self.trace.add("cuda_runtime", name, begin, self.now - begin, self.pid, self.tid, correlation=self.correlation)
        return begin

    def run(self, category, name, length, stream, **arguments):
        begin = max(self.now + LATENCY, self.free[stream] + GAP)
        self.free[stream] = begin + length * self.factors.get(name, 1)
        arguments.update(correlation=self.correlation)
        self.trace.on_stream(category, name, begin, self.free[stream] - begin, stream, **arguments)
        return begin

    def kernel(self, name, length, stream=7, **arguments):
        self.call("cudaLaunchKernel")
        return self.run("kernel", name, length, stream, **arguments)

    def fetch(self, size, length=10):
        self.call("cudaMemcpyAsync")
        self.run("gpu_memcpy", "Memcpy DtoH (Device -> Pinned)", length, 7, bytes=size)
        self.sync_stream()

    def copy(self, size, length, stream=7):
        self.call("cudaMemcpyAsync")
        self.run("gpu_memcpy", "Memcpy HtoD (Pinned -> Device)", length, stream, bytes=size)

    def blocking_copy(self, size, length, stream=7):
        self.correlation += 1
        self.run("gpu_memcpy", "Memcpy HtoD (Pageable -> Device)", length, stream, bytes=size)
        self.correlation -= 1
        self.call("cudaMemcpy", WAKING, self.free[stream])

    def note_sync(self, kind, begin, stream=-1, event=None):
        arguments = {"cuda_sync_kind": kind, "correlation": self.correlation}
        if event:
            arguments.update(wait_on_stream=event[1], wait_on_cuda_event_record_corr_id=event[0])
            arguments.update(wait_on_cuda_event_id=event[0])
        if self.records_syncs:
            self.trace.on_stream("cuda_sync", kind, begin, self.now - begin, stream, **arguments)

    def record(self, stream=7):
        self.call("cudaEventRecord")
        return self.correlation, stream, self.free[stream]

    def wait(self, stream, event):
        self.note_sync("Stream Wait Event", self.call("cudaStreamWaitEvent"), stream, event)
        self.free[stream] = max(self.free[stream], event[2])

    def sync_event(self, event):
        self.note_sync("Event Sync", self.call("cudaEventSynchronize", WAKING, event[2]), event=event)

    def sync_stream(self, stream=7):
        self.note_sync("Stream Sync", self.call("cudaStreamSynchronize", WAKING, self.free[stream]), stream)

    def sync(self):
        self.note_sync("Context Sync", self.call("cudaDeviceSynchronize", WAKING, max(self.free.values(), default=0)))

    def frames(self, count):
        for number in range(count):
            with self.zone("step"):
                yield number
            self.now += 1

    def done(self):
        return max(self.now, *self.free.values(), 0)


def all_reduce(machines, length):
    """It runs on every rank from when that launches it until `length` after the last one has."""
    for machine in machines:
        machine.call("cudaLaunchKernel")
    begins = [max(machine.now + LATENCY, machine.free[7] + GAP) for machine in machines]
    for machine, begin in zip(machines, begins, strict=True):
        machine.run("kernel", NCCL, max(begins) + length - begin, 7)


def report(sandbox, *machines, flags=("--root", "step"), **changes):
    files = [machine.trace.save(sandbox) for machine in machines]
    what_if = [word for name, factor in changes.items() for word in ("--what-if", f"{name}={factor}")]
    return json.loads(sandbox.zprof("report", "--json", *files, *flags, *what_if).stdout)


def steps_of(path):
    """In microseconds, by name."""
    steps = defaultdict(float)
    for step in path["steps"]:
        steps[step["name"]] += step["total_ns"] / 1000
    return steps


def finding(document, kind):
    (found,) = [each for each in document["findings"] if each["kind"] == kind]
    return found


def kinds(document):
    return [each["kind"] for each in document["findings"] if not each["part_of"]]
