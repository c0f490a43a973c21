"""Retired segments leave the trace, and still count in the report."""

import fcntl
import json
import time
from collections import Counter

import pytest
from harness import TIMEOUT
from report.support import ON_CPU, ON_GPU, by_name, by_path, load, pick, report_on_double

MIB = 1 << 20
CAPPED = {"ZPROF_MAX_SIZE": "1M", "ZPROF_REPORT": "report.json"}


def wait_until(condition):
    deadline = time.monotonic() + TIMEOUT
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.002)


def test_a_capped_run_counts_everything(sandbox):
    frames = 150_000
    variables = {**CAPPED, "ZPROF_OUTPUT": "trace.pftrace"}
    result = sandbox.run(ON_CPU, "long_run", frames, **variables)
    report = load(sandbox)
    zones = by_path(report["zones"])
    expected = {"main": 1, "main/frame": frames, "main/frame/work": 4 * frames, "whole": 1, "batch": frames // 1000}
    expected |= {"worker": 2, "visit": frames // 20, "dormant": 1, "dormant/before": 3, "dormant/after": 2}
    for side in ("left", "right"):
        expected |= {f"worker/{side}": frames, f"worker/{side}/part": 3 * frames}
    assert {path: zone["calls"] for path, zone in zones.items()} == expected
    for top in ("main", "worker", "dormant"):
        assert sum(zone["self_ns"] for zone in zones.values() if zone["path"][0] == top) == zones[top]["total_ns"]

    run, work = report["run"], zones["main/frame/work"]
    assert pick(run, "emitted", "dropped", "unmatched_ends") == (sum(expected.values()), 0, 0)
    assert [note for note in run["notes"] if not note.startswith("The frames are so short")] == []
    assert sum(thread["events"] for thread in report["threads"]) == run["emitted"]
    assert run["retired"] > 0
    assert pick(report["frames"], "count", "total_ns") == (frames, zones["main/frame"]["total_ns"])
    assert (work["per_frame"]["calls"], work["per_frame"]["total_ns"]["n"]) == (4, frames)
    assert f"{run['retired']} earlier events were retired" in result.stderr


def test_the_trace_holds_the_end_of_a_capped_run(sandbox):
    sandbox.run(ON_CPU, "long_run", 50_000, ZPROF_WARMUP=45_000, **CAPPED)
    report, trace = load(sandbox), load(sandbox, "trace.json")
    assert by_path(report["zones"])["main/frame/work"]["calls"] == 4 * 5000
    assert trace["otherData"]["retired"] == report["run"]["retired"] > 0
    counts = Counter(event["name"] for event in trace["traceEvents"] if event["ph"] == "X")
    assert (counts["main"], counts["after"]) == (1, 2) and counts["frame"] < 50_000


def test_gpu_work_finds_its_launch_across_checkpoints(sandbox):
    frames = 15_000
    settings = {"ZPROF_MAX_SIZE": "1M", "ZPROF_ROOT": "frame", "ZPROF_WARMUP": 1000, "ZPROF_OUTPUT": "trace.pftrace"}
    report = report_on_double(sandbox, "long-run", frames, program=ON_GPU, **settings)
    count = frames - 1000
    assert report["run"]["retired"] > 0
    assert pick(report["run"], "dropped", "gpu_records_missing", "notes") == (0, 0, [])
    zones, device = by_path(report["zones"]), report["devices"][0]
    solve = zones["main/frame/solve"]
    assert pick(solve, "calls", "launches", "gpu_ns") == (count, 2 * count, 5000 * count)
    assert pick(solve["per_frame"]["gpu_ns"], "n", "min", "p50", "max") == (count, 3000, 5000, 7000)
    assert [kernel["calls"] for kernel in report["kernels"]] == [count, count]
    (site,) = report["memcpy_sites"]
    assert pick(site, "direction", "calls", "bytes", "gpu_ns") == ("HtoD", count, 256 * count, 1016 * count)
    assert site["total_ns"] == by_name(report["api"])["cudaMemcpyAsync"]["total_ns"]
    assert pick(device, "busy_ns", "unattributed_ns") == (6016 * count, 0)
    assert pick(device["memory"][0], "peak_bytes", "in_use_bytes") == (3 * MIB, MIB)


def test_short_threads_are_retired_too(sandbox):
    with sandbox.start(ON_CPU, "short_threads", 1200, **CAPPED) as process:
        try:
            assert process.stdout.readline() == "ready\n"
            wait_until(lambda: (sandbox.directory / "trace.json.zprof/checkpoint").exists())
            wait_until(lambda: not (sandbox.directory / "trace.json.zprof/segment-00000040").exists())
        finally:
            process.kill()
    report = json.loads(sandbox.zprof("report", "--json", "trace.json.zprof").stdout)
    assert report["zones"][0]["calls"] == 1_200_000
    assert len(report["threads"]) == 1000 and "200 threads" in report["run"]["notes"][0]


def assert_frames_are_whole(report):
    zones = by_path(report["zones"])
    frames, work = zones["main/frame"]["calls"], zones["main/frame/work"]["calls"]
    assert 0 <= work - 4 * frames <= 4
    assert 0 <= frames // 1000 - zones["batch"]["calls"] <= 1
    assert sum(zone["calls"] + zone["partial_calls"] for zone in zones.values()) == report["run"]["emitted"]
    assert pick(report["run"], "dropped", "unmatched_ends") == (0, 0) and report["processes"][0]["damage"] is None
    return frames


@pytest.mark.parametrize("delay_ms", [0, 3, 7, 12, 31, 64])
def test_a_kill_while_retiring_loses_and_doubles_nothing(sandbox, delay_ms):
    with sandbox.start(ON_CPU, "long_run", -1, **CAPPED) as process:
        try:
            wait_until((sandbox.directory / "trace.json.zprof/checkpoint").exists)
            time.sleep(delay_ms / 1000)
        finally:
            process.kill()
    report = json.loads(sandbox.zprof("report", "--json", "trace.json.zprof").stdout)
    assert assert_frames_are_whole(report) > 1000 and report["run"]["retired"] > 0


def test_reports_of_a_running_process_are_whole_while_it_retires(sandbox):
    with sandbox.start(ON_CPU, "long_run", -1, **CAPPED) as process:
        try:
            wait_until((sandbox.directory / "trace.json.zprof/checkpoint").exists)
            reports = [json.loads(sandbox.zprof("report", "--json", "trace.json.zprof").stdout) for _ in range(3)]
        finally:
            process.kill()
    frames = [assert_frames_are_whole(report) for report in reports]
    assert frames == sorted(frames) and reports[0]["processes"][0]["ending"] == "running"


def test_segments_that_outlive_their_checkpoint_are_not_counted_again(sandbox):
    """As after a kill between the checkpoint's rename and the deletions."""
    recording = sandbox.directory / "trace.json.zprof"
    kept = sandbox.directory / "kept"
    with sandbox.start(ON_CPU, "long_run", -1, **CAPPED) as process:
        try:
            wait_until((recording / "checkpoint").exists)
            wait_until(lambda: keep_oldest_segment(recording, kept))
            (segment,) = kept.iterdir()
            wait_until(lambda: not (recording / segment.name).exists())
        finally:
            process.kill()
    with (recording / "state").open() as state:
        fcntl.flock(state, fcntl.LOCK_SH)  # until the program's helpers have gone too, it counts as running
    before = json.loads(sandbox.zprof("report", "--json", recording).stdout)
    segment.rename(recording / segment.name)
    after = json.loads(sandbox.zprof("report", "--json", recording).stdout)
    assert after["zones"] == before["zones"] and assert_frames_are_whole(after)


def keep_oldest_segment(recording, folder):
    folder.mkdir(exist_ok=True)
    try:
        oldest = min(recording.glob("segment-*"))
        (folder / oldest.name).hardlink_to(oldest)
    except FileNotFoundError:
        return False
    return True
