"""Runs programs under zprof on the CUDA test double, and reads the GPU's side of their traces."""

import json
from collections import Counter

from double.harness import DOUBLE, double_variables
from harness import BUILD

CUDA_TESTS = BUILD / "cuda-tests"
RELEASES = BUILD / "deps/cuda-releases"
SAXPY = "saxpy(int, float, float*, float*)"
REDUCE = "void reduce<float, 256>(float const*, float*)"
INTEGRATE = "physics::integrate(physics::Body*, float)"
US = 1000
MIB = 1 << 20


def command(line):
    program, *arguments = line.split()
    return [(CUDA_TESTS if program.startswith("scenes") else DOUBLE / "bin") / program, *arguments]


def variables(settings):
    """Capitals are variables as they stand, and the rest are the double's modes. No real CUPTI is ever found."""
    modes = {name: value for name, value in settings.items() if name.islower()}
    cupti = DOUBLE / "cupti13/libcupti.so.13"
    own = {name: value for name, value in settings.items() if name not in modes}
    return {**double_variables(stats="stats.json", **modes), "ZPROF_CUPTI": cupti, "ZPROF_LOG": "warn", **own}


def run(sandbox, line, status=0, **settings):
    return sandbox.run(*command(line), status=status, **variables(settings))


def trace_of(sandbox, line, **settings):
    """The trace of a run that has nothing to warn of."""
    assert run(sandbox, line, **settings).stderr == ""
    return sandbox.trace()


def stats(sandbox):
    return json.loads((sandbox.directory / "stats.json").read_text())


def slices(trace, *categories):
    return sorted((event for event in trace.select("X") if event["cat"] in categories), key=lambda e: e["begin"])


def calls(trace, name=None):
    return [call for call in slices(trace, "cuda_runtime", "cuda_driver") if name in (None, call["name"])]


def work(trace):
    return slices(trace, "kernel", "gpu_memcpy", "gpu_memset")


def launches_and_work(trace):
    """Each piece of GPU work with its call, having checked their order and the arrow between them."""
    by_correlation = {call["args"].get("correlation"): call for call in calls(trace)}
    leaving = {(event["tid"], event["begin"]): event["id"] for event in trace.select("s")}
    arriving = {(event["tid"], event["begin"]): event["id"] for event in trace.select("f")}
    pairs = [(by_correlation[item["args"]["correlation"]], item) for item in work(trace)]
    for call, item in pairs:
        assert call["begin"] < item["begin"]
        assert leaving[call["tid"], call["begin"]] == arriving[item["tid"], item["begin"]]
    return pairs


def gpu_time(trace):
    """Nanoseconds of GPU work by the path of the projected zone."""
    totals = Counter()
    for zone in slices(trace, "gpu_user_annotation"):
        totals["/".join(zone["path"])] += zone["args"]["gpu_ns"]
    return dict(totals)


def mebibytes(trace, counter):
    events = sorted(trace.select("C", f"{counter} (bytes)"), key=lambda event: event["begin"])
    return [event["args"]["value"] / MIB for event in events]


def losses(trace):
    keys = ("dropped", "gpu_records_dropped", "gpu_bad_timestamps", "gpu_records_missing")
    return {key: trace.other[key] for key in keys if trace.other[key]}
