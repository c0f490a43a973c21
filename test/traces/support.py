"""Builds Chrome traces for the importer's tests. Times are microseconds."""

import json

from cli.cli_support import report_of, zone_field


def slice_of(name, ts, dur, **fields):
    return {"ph": "X", "name": name, "pid": 1, "tid": 1, "ts": ts, "dur": dur, **fields}


def edge(phase, name, ts, **fields):
    return {"ph": phase, "name": name, "pid": 1, "tid": 1, "ts": ts, **fields}


def report_on(sandbox, content):
    data = content if isinstance(content, bytes) else json.dumps(content).encode()
    (sandbox.directory / "in.json").write_bytes(data)
    return report_of(sandbox, "in.json")


def microseconds(report):
    """Ties between times are broken by a nanosecond each, which this rounds away."""
    return {path: round(ns / 1000) for path, ns in zone_field(report, "total_ns").items()}


def on_host(category, name, ts, dur, tid=1, **arguments):
    """As PyTorch's profiler writes it."""
    identity = {"Python id": 1} if category == "python_function" else {"External id": 1}
    return slice_of(name, ts, dur, cat=category, tid=tid, args={**identity, **arguments})


def on_gpu(category, name, ts, dur, **arguments):
    return {**on_host(category, name, ts, dur, **{"device": 1, "stream": 7, **arguments}), "pid": 1000, "tid": 7}


def exported(sandbox, source="in.json"):
    sandbox.zprof("export", source, "-o", "trace.json")
    return sandbox.trace()


def largest_inner_share(report):
    return max((zone["share"] or 0 for zone in report["zones"] if len(zone["path"]) > 1), default=0)
