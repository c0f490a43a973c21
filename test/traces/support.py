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


def exported(sandbox, source="in.json"):
    sandbox.zprof("export", source, "-o", "trace.json")
    return sandbox.trace()


def largest_inner_share(report):
    return max((zone["share"] or 0 for zone in report["zones"] if len(zone["path"]) > 1), default=0)
