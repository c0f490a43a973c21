"""Runs programs for their report, and works out from their trace what it should say."""

import json
import math
import statistics
from collections import defaultdict

import pytest
from double import harness as double
from harness import BUILD

ON_CPU = BUILD / "report/on_cpu"
ON_GPU = BUILD / "report/on_gpu"
REPORT_ONLY = {"OVPHYSX_PROFILER": "report", "ZPROF_OUTPUT": None}


def load(sandbox, name="report.json"):
    return json.loads((sandbox.directory / name).read_text())


def report_of(sandbox, *command, **variables):
    sandbox.run(*command, ZPROF_REPORT="report.json", **variables)
    return load(sandbox)


def report_on_double(sandbox, *scenario, program="shared13", modes=(), **variables):
    command = [ON_GPU, *scenario] if program is ON_GPU else double.command(program, *scenario)
    return report_of(sandbox, *command, **double.double_variables(**dict(modes)), **variables)


def by_path(items, key="path"):
    return {"/".join(item[key]): item for item in items}


def by_name(items):
    return {item["name"]: item for item in items}


def pick(item, *keys):
    return tuple(item[key] for key in keys)


def nearest_rank(values, percent):
    return sorted(values)[max(math.ceil(len(values) * percent / 100), 1) - 1]


def percentile_of(values, percent):
    """What the report may give: exact for few distinct values, and else within 1%."""
    return pytest.approx(nearest_rank(values, percent), rel=0 if len(set(values)) <= 128 else 0.01, abs=0)


def assert_durations(row, durations):
    assert pick(row, "total_ns", "min_ns", "max_ns") == (sum(durations), min(durations), max(durations)), row
    assert row["mean_ns"] == pytest.approx(statistics.fmean(durations), abs=0.51), row
    assert row["std_ns"] == pytest.approx(statistics.pstdev(durations), abs=0.51), row
    for percent in (50, 95, 99):
        assert row[f"p{percent}_ns"] == percentile_of(durations, percent), row


def assert_spread(spread, times):
    assert pick(spread, "n", "min", "max") == (len(times), min(times), max(times))
    for percent in (25, 50, 75, 95):
        assert spread[f"p{percent}"] == percentile_of(times, percent)


def length(event):
    return event["end"] - event["begin"]


def place_slices(trace, root=None):
    """The zones and CUDA calls, less roots inside roots. Each gains `zone`, a path, and zones gain `self`."""
    tracks = defaultdict(list)
    for event in trace.select("X"):
        if event["cat"] in ("user_annotation", "cuda_runtime", "cuda_driver"):
            tracks[event["pid"], event["tid"]].append(event)
    placed = []
    for events in tracks.values():
        stack = []
        for event in sorted(events, key=lambda event: event["begin"]):
            stack = [zone for zone in stack if zone["end"] > event["begin"]]
            event["is_root"] = event["name"] == root or bool(event["args"].get("root"))
            if event["is_root"] and any(zone["is_root"] for zone in stack):
                continue
            placed.append(event)
            if event["cat"] == "user_annotation":
                event["self"] = length(event)
                if stack:
                    stack[-1]["self"] -= length(event)
                stack.append(event)
            event["zone"] = [zone["name"] for zone in stack]
    return placed


def ranges_of(trace):
    ends = {str(event.get("id", event.get("id2"))): event["begin"] for event in trace.select("e")}
    ranges = [
        {"zone": [event["name"]], "begin": event["begin"], "end": ends[str(event.get("id", event.get("id2")))]}
        for event in trace.select("b")
    ]
    return [{**event, "self": length(event)} for event in ranges]
