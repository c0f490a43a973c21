"""Zones and frames, against a calculation from the same run's trace. With ZPROF_TEST_PERFETTO, which names a program
that prints the rows of `sql TRACE QUERY` as a line of JSON, against Perfetto's SQL too."""

import json
import os
import subprocess
from collections import defaultdict
from itertools import pairwise

import pytest
from harness import TIMEOUT
from report.support import (
    ON_CPU,
    REPORT_ONLY,
    assert_durations,
    assert_spread,
    by_path,
    length,
    load,
    nearest_rank,
    pick,
    place_slices,
    ranges_of,
    report_of,
    report_on_double,
)

PERFETTO = os.environ.get("ZPROF_TEST_PERFETTO")


def frames_of(trace, slices, settings):
    if "ZPROF_FRAME" in settings:
        name = settings["ZPROF_FRAME"]
        starts = sorted(event["begin"] for event in trace.select("i", name) + trace.zones(name))
        return list(pairwise(starts))
    return sorted((event["begin"], event["end"]) for event in slices if event["is_root"])


@pytest.mark.parametrize(
    ("seed", "count", "kind", "settings"),
    [
        (1, 400, "roots", {}),
        (2, 60, "roots", {"ZPROF_WARMUP": 7}),
        (3, 60, "plain", {"ZPROF_ROOT": "frame", "ZPROF_WARMUP": 2}),
        (4, 200, "plain", {"ZPROF_FRAME": "tick", "ZPROF_WARMUP": 5}),
        (5, 60, "plain", {"ZPROF_FRAME": "frame"}),
        (6, 60, "roots", {"ZPROF_FRAME": "between"}),
    ],
)
def test_random_trees_agree_with_the_trace(sandbox, seed, count, kind, settings):
    report = report_of(sandbox, ON_CPU, "random_trees", seed, count, kind, **settings)
    trace = sandbox.trace()
    slices = place_slices(trace, settings.get("ZPROF_ROOT"))
    frames, warmup = frames_of(trace, slices, settings), settings.get("ZPROF_WARMUP", 0)
    measured = range(warmup, len(frames))
    expected = defaultdict(list)
    for event in slices + ranges_of(trace):
        event["frame"] = next((n for n, (begin, end) in enumerate(frames) if begin <= event["begin"] < end), None)
        if event["frame"] not in range(warmup):
            expected["/".join(event["zone"])].append(event)

    assert pick(report["run"], "frames_total", "warmup_frames") == (len(frames), warmup)
    frame_times = {number + 1: frames[number][1] - frames[number][0] for number in measured}
    assert_durations(report["frames"], list(frame_times.values()))
    assert_spread(report["frames"]["per_frame"]["total_ns"], list(frame_times.values()))
    slowest = sorted(frame_times.items(), key=lambda item: -item[1])[:5]
    assert [pick(frame, "number", "duration_ns") for frame in report["frames"]["slowest"]] == slowest
    assert report["frames"]["per_second"] == pytest.approx(1e9 * len(measured) / (frames[-1][1] - frames[warmup][0]))

    zones = by_path(report["zones"])
    assert zones.keys() == expected.keys() and len(zones) > 40
    assert [path for path, zone in zones.items() if zone["range"]] == ["request"]
    for path, events in expected.items():
        zone = zones[path]
        assert pick(zone, "calls", "self_ns") == (len(events), sum(event["self"] for event in events)), path
        assert_durations(zone, [length(event) for event in events])
        if "/" in path:
            assert zone["share"] == pytest.approx(zone["total_ns"] / zones[path.rpartition("/")[0]]["total_ns"])
        groups = defaultdict(list)
        for event in events:
            groups[event["frame"]].append(event)
        groups.pop(None, None)
        if not groups:
            assert zone["per_frame"] is None, path
            continue
        calls = nearest_rank([len(groups.get(number, ())) for number in measured], 50)
        assert pick(zone["per_frame"], "frames", "calls") == (len(measured), calls), path
        assert_spread(zone["per_frame"]["total_ns"], [sum(map(length, group)) for group in groups.values()])
        assert_spread(zone["per_frame"]["self_ns"], [sum(e["self"] for e in group) for group in groups.values()])


ZONES_BY_SQL = """
with recursive zone(id, path, dur) as (
    select id, name, dur from slice where parent_id is null and category = 'user_annotation' and dur > 0
    union all
    select s.id, zone.path || '/' || s.name, s.dur from slice s join zone on s.parent_id = zone.id
    where s.category = 'user_annotation'),
inside as (select parent_id id, sum(dur) dur from slice where category = 'user_annotation' group by 1)
select path, count(*), sum(zone.dur), sum(zone.dur - coalesce(inside.dur, 0)), min(zone.dur), max(zone.dur)
from zone left join inside using (id) group by path"""
KERNELS_BY_SQL = "select name, count(*), sum(dur) from slice where category = 'kernel' group by name"
GPU_TIME_BY_SQL = """
select zone.name, sum(work.dur) from flow join slice work on work.id = slice_in
join ancestor_slice(slice_out) zone group by zone.name"""


def rows_by_sql(sandbox, query):
    command = [PERFETTO, "sql", sandbox.directory / "trace.json", query]
    output = subprocess.run(command, capture_output=True, text=True, check=True, timeout=TIMEOUT).stdout
    rows = [list(row.values()) if isinstance(row, dict) else row for row in json.loads(output)]
    return {row[0]: tuple(map(int, row[1:])) for row in rows}


@pytest.mark.skipif(not PERFETTO, reason="ZPROF_TEST_PERFETTO is not set")
@pytest.mark.parametrize("source", [7, "basic", "wasteful"])
def test_the_report_agrees_with_perfetto(sandbox, source):
    if isinstance(source, int):
        report = report_of(sandbox, ON_CPU, "random_trees", source, 200, "plain")
    else:
        report = report_on_double(sandbox, source)
        kernels = {kernel["name"]: pick(kernel, "calls", "total_ns") for kernel in report["kernels"]}
        assert kernels and kernels == rows_by_sql(sandbox, KERNELS_BY_SQL)
        gpu_times = {zone["path"][-1]: (zone["gpu_ns"],) for zone in report["zones"] if zone["gpu_ns"]}
        assert gpu_times == rows_by_sql(sandbox, GPU_TIME_BY_SQL)
    zones, by_sql = by_path(report["zones"]), rows_by_sql(sandbox, ZONES_BY_SQL)
    assert by_sql and by_sql.keys() == zones.keys()
    # Perfetto reads microseconds as a double and rounds down, which can cost each slice a nanosecond.
    for path, (calls, total_ns, self_ns, min_ns, max_ns) in by_sql.items():
        zone = zones[path]
        inner_calls = sum(inner["calls"] for inner in zones.values() if inner["path"][:-1] == zone["path"])
        assert zone["calls"] == calls and 0 <= zone["total_ns"] - total_ns <= calls, path
        assert -inner_calls <= zone["self_ns"] - self_ns <= calls, path
        assert pick(zone, "min_ns", "max_ns") == pytest.approx((min_ns, max_ns), abs=1), path


def test_a_run_without_frames_is_one_and_what_was_not_measured_is_null(sandbox):
    report = report_of(sandbox, ON_CPU, "named", "a", "a", "b", ZPROF_DESCRIPTION="nightly")
    zone = by_path(report["zones"])["a"]
    assert pick(report["frames"], "source", "count", "total_ns") == ("run", 1, report["run"]["duration_ns"])
    assert pick(zone["per_frame"], "frames", "calls") == (1, 2)
    assert zone["per_frame"]["total_ns"]["p50"] == zone["total_ns"]
    assert set(pick(zone, "gpu_ns", "launches", "syncs", "copy_bytes", "allocations")) == {None}
    assert pick(report["run"], "description", "emitted", "dropped", "frames_total") == ("nightly", 3, 0, 1)
    assert report["run"]["overhead_ns"] > 0
    assert [thread["events"] for thread in report["threads"]] == [3]
    with open("/proc/cpuinfo") as file:
        models = [line.partition(": ")[2].strip("\n") for line in file if line.startswith("model name")]
    assert report["run"]["hardware"] == {"cpu": models[0] if models else None, "gpus": []}


@pytest.mark.parametrize(
    ("settings", "note"),
    [
        ({"ZPROF_ROOT": "missing"}, 'no zone is named "missing"'),
        ({"ZPROF_FRAME": "missing"}, '"missing" occurs nowhere'),
        ({"ZPROF_FRAME": "b"}, '"b" occurs only once'),
        ({"ZPROF_WARMUP": 3}, "ZPROF_WARMUP leaves nothing out"),
        ({"ZPROF_ROOT": " A ", "ZPROF_WARMUP": 3}, "Every frame of on_cpu was warm-up"),
    ],
)
def test_a_setting_that_cannot_work_is_explained(sandbox, settings, note):
    assert note in sandbox.run(ON_CPU, "named", "a", "a", "b", **REPORT_ONLY, **settings).stderr


def test_cut_frames_and_zones_leave_durations_alone(sandbox):
    report = report_of(sandbox, ON_CPU, "cut_frames", ZPROF_CAPTURE="api")
    first, whole, last = sorted(sandbox.trace().zones("frame"), key=lambda event: event["begin"])
    zones = by_path(report["zones"])
    assert pick(zones["frame"], "calls", "partial_calls", "partial_ns") == (1, 2, length(first) + length(last))
    assert_durations(zones["frame"], [length(whole)])
    assert_durations(report["frames"], [length(whole)])
    assert (report["run"]["frames_total"], report["frames"]["count"]) == (3, 1)
    work = zones["frame/work"]
    assert (work["calls"], work["per_frame"]["calls"], work["per_frame"]["total_ns"]["n"]) == (11, 1, 1)


def test_roots_that_overlap_keep_their_own_zones(sandbox):
    report = report_of(sandbox, ON_CPU, "overlapping_roots")
    per_frame = by_path(report["zones"])["request/part"]["per_frame"]
    assert (report["frames"]["count"], per_frame["calls"], per_frame["total_ns"]["n"]) == (60, 2, 60)


def test_zones_that_cross_stand_side_by_side_and_are_not_subtracted_twice(sandbox):
    zones = by_path(report_of(sandbox, ON_CPU, "crossing_domains")["zones"])
    assert sorted(zones) == ["outer", "outer/first", "outer/second"]
    first, second = (
        next(each for each in sandbox.trace().select("X") if each["name"] == name) for name in ("first", "second")
    )
    assert zones["outer"]["self_ns"] == zones["outer"]["total_ns"] - (second["end"] - first["begin"])
    assert zones["outer/first"]["self_ns"] == zones["outer/first"]["total_ns"]


def test_paths_past_the_limit_fold_and_lose_no_time(sandbox):
    report = report_of(sandbox, ON_CPU, "distinct_names", 12000, **REPORT_ONLY)
    zones = report["zones"]
    delayed = [zone for zone in zones[1:] if (zone["max_ns"] or 0) >= 1_000_000]  # such zones keep their rows
    assert 10000 <= len(zones) <= 10002 + len(delayed)
    assert sum(zone["calls"] for zone in zones if len(zone["path"]) == 2) == 12000
    assert 7000 - len(delayed) <= by_path(zones)["all/(other)"]["calls"] <= 7000
    assert sum(zone["self_ns"] for zone in zones) == zones[0]["total_ns"]
    assert "10000 distinct paths" in report["run"]["notes"][0]


def test_depth_past_the_limit_folds(sandbox):
    zones = report_of(sandbox, ON_CPU, "deep", 1000, **REPORT_ONLY)["zones"]
    assert [zone["calls"] for zone in zones] == [1] * 257
    assert zones[-1]["path"] == ["level"] * 256 + ["(other)"]


def test_reports_while_running_and_a_reset(sandbox):
    output = sandbox.run(ON_CPU, "while_running", ZPROF_REPORT="report.json").stdout
    *documents, table = output.split("\n", 3)
    empty, before, after = map(json.loads, documents)
    assert (empty["format"], empty["zones"], empty["run"]["emitted"]) == ("zprof-report", [], 0)

    def calls(report):
        return {path: pick(zone, "calls", "partial_calls") for path, zone in by_path(report["zones"]).items()}

    assert calls(before) == {"main": (0, 1), "main/frame": (3, 1), "main/frame/early": (8, 0)}
    assert [span["name"] for span in before["stood"][0]["open"]] == ["main", "frame"]
    assert before["zones"][0]["total_ns"] is None
    assert calls(after) == calls(load(sandbox)) == {"main": (0, 0), "main/frame": (3, 0), "main/frame/late": (6, 0)}
    assert after["run"]["frames_total"] == 3
    assert "late" in table and "early" not in table and "were reset" in table
    assert sandbox.trace().counts()["early"] == 8


@pytest.mark.parametrize(
    ("steps", "tables_after"),
    [
        ("zone flush", ["exit"]),
        ("zone instance", ["instance"]),
        ("zone flush instance", ["instance"]),
        ("zone instance zone instance zone instance", ["instance", "exit"]),
        ("zone instance zone flush", ["instance", "exit"]),
        ("instance zone", ["exit"]),
    ],
)
def test_when_the_table_is_printed(sandbox, steps, tables_after):
    result = sandbox.run(ON_CPU, "steps", *steps.split(), ZPROF_REPORT="report.json", **REPORT_ONLY)
    parts = [part for part in result.stderr.split("step ")[1:] if "zprof report: " in part]
    assert [part.split()[0] for part in parts] == tables_after
    assert load(sandbox)["zones"][0]["calls"] == steps.count("zone")
    assert sandbox.files() == ["report.json"] and not result.stdout
