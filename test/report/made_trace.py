"""Small traces in the shape of PyTorch's, for rules that need exact times. Times are microseconds."""

import json

MAIN, AUTOGRAD, WORKER = 100, 101, 102
US = 1000


class MadeTrace:
    def __init__(self):
        self.events = []

    def add(self, category, name, begin, length, pid, tid, **arguments):
        event = {"ph": "X", "cat": category, "name": name, "pid": pid, "tid": tid, "args": arguments}
        self.events.append({**event, "ts": 1000 + begin, "dur": length})

    def zone(self, name, begin, length, tid=MAIN):
        self.add("user_annotation", name, begin, length, MAIN, tid)

    def in_turn(self, names, tid=MAIN):
        for index, name in enumerate(names):
            self.zone(name, 20 * index, 10, tid)
        return self

    def range(self, name, begin, length, tid=MAIN):
        common = {"cat": "range", "name": name, "pid": MAIN, "tid": tid, "id": len(self.events)}
        self.events += [{**common, "ph": "b", "ts": 1000 + begin}, {**common, "ph": "e", "ts": 1000 + begin + length}]

    def kernel(self, launch, length, tid=MAIN):
        correlation = len(self.events) + 1
        self.add("cuda_runtime", "cudaLaunchKernel", launch, 2, MAIN, tid, correlation=correlation)
        self.add("kernel", "gemm", launch + 3, length, 0, tid, device=0, context=1, stream=tid, correlation=correlation)

    def report(self, sandbox, *flags):
        (sandbox.directory / "made.json").write_text(json.dumps({"traceEvents": self.events}))
        return json.loads(sandbox.zprof("report", "--json", "made.json", *flags).stdout)
