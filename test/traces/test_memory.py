"""Memory follows the events, so that 1,024 ranks' traces fit in 1 GiB."""

import json
import sys

import pytest
from harness import ZPROF
from traces.kineto import Trace

MEASURE = """import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"""


# The ranks share the replay's graph, which has its full size by the smaller count of ranks, or stays tiny.
@pytest.mark.parametrize(("launches", "fewer", "more", "most_kib"), [(2, 256, 512, 64), (2000, 96, 128, 850)])
def test_each_further_rank_takes_little(sandbox, launches, fewer, more, most_kib):
    trace = Trace()
    for launch in range(launches):
        if launch % 400 == 0:
            trace.zone(f"ProfilerStep#{launch // 400}", launch * 100, 39_990)
        trace.kernel(launch * 100 + 5, 70)
    events = json.dumps(trace.events)
    files = [sandbox.directory / f"{rank}.json" for rank in range(more)]
    for rank, file in enumerate(files):
        file.write_text(f'{{"distributedInfo": {{"rank": {rank}}}, "traceEvents": {events}}}')
    command = [sys.executable, "-c", MEASURE, ZPROF, "report", "--json"]
    peaks_kib = [int(sandbox.run(*command, *files[:count], LD_PRELOAD=None).stdout) for count in (fewer, more)]
    for file in files:
        file.unlink()
    assert 0 < (peaks_kib[1] - peaks_kib[0]) / (more - fewer) < most_kib
