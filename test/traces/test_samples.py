"""zprof's traces carry their samples and counter readings exactly."""

import base64
import json
import random
import sys
import zlib

import pytest
from cli.cli_support import refusal, report_of
from cuda.support import variables
from harness import BUILD
from sampling.sampled import JOB, WORK, folded, native_flags

TRACES = ("trace.json", "trace.pftrace")


def record(sandbox, *command, **settings):
    sandbox.zprof("run", "-o", "trace.json", "--keep", *native_flags(), *command, **settings)
    sandbox.zprof("export", "trace.json.zprof", "-o", "trace.pftrace")


def assert_same_answers(sandbox, parts, *flags):
    expected = report_of(sandbox, "trace.json.zprof", *flags)
    for trace in TRACES:
        found = report_of(sandbox, trace, *flags)
        for part in parts:
            assert found[part] == expected[part], (trace, part)
    return expected


def test_a_trace_of_samples_alone_gives_its_recordings_report(sandbox):
    record(sandbox, "--auto=off", "sh", "-c", f"{sys.executable} {JOB}; true")
    whole = assert_same_answers(sandbox, list(report_of(sandbox, "trace.json")), "--what-if", "spin=0.5")
    assert len(whole["observed"]) == 2 and not whole["processes"] and whole["what_if"]["changes"][0]["matched"]
    assert_same_answers(sandbox, ["functions", "waits", "stacks"], "--from", "200ms", "--to", "600ms")
    assert len(report_of(sandbox, ".")["observed"]) == 2

    sandbox.zprof("export", "trace.json.zprof", "-o", "expected.folded")
    sandbox.zprof("export", "trace.pftrace", "-o", "again.json")
    sandbox.zprof("export", "again.json", "-o", "found.folded")
    assert folded(sandbox.directory / "found.folded") == folded(sandbox.directory / "expected.folded")
    diffs = [sandbox.zprof("diff", it, "trace.json.zprof", "--json").stdout for it in (*TRACES, "trace.json.zprof")]
    assert diffs[0] == diffs[1] == diffs[2]

    sandbox.zprof("export", "trace.json", "--from", "200ms", "--to", "600ms", "-o", "part.json")
    part = report_of(sandbox, "part.json")["sampling"]
    assert 0 < part["samples"] < whole["sampling"]["samples"]
    assert part["cpu_ns"] < whole["sampling"]["cpu_ns"]


def test_zones_keep_their_samples(sandbox):
    record(sandbox, WORK, "spin_and_sleep", 40)
    report = assert_same_answers(sandbox, ["zones", "functions", "waits", "stacks", "sampling", "frames"])
    assert any(zone["hot"] for zone in report["zones"])


def test_counters_read_back(sandbox):
    flags = ["--counters", "device,hardware", "--root", "frame"]
    record(sandbox, *flags, BUILD / "counter-tests/frames", **variables({}))
    report = assert_same_answers(sandbox, ["zones", "kernels", "frames"])
    assert report["kernels"][0]["counters"]["sm_active"] and report["frames"]["energy_j"]


def test_damaged_samples_get_one_line_or_a_report(sandbox):
    record(sandbox, WORK, "spin_and_sleep", 10)
    document = json.loads((sandbox.directory / "trace.json").read_text())
    arguments = next(event["args"] for event in document["traceEvents"] if event["name"] == "zprof_observations")
    sound, chance = zlib.decompress(base64.b64decode(arguments["data"])), random.Random(19)

    def save(text):
        arguments["data"] = text
        (sandbox.directory / "in.json").write_text(json.dumps(document))

    save(arguments["data"][:-12])
    assert "the samples here are damaged" in refusal(sandbox, "report", "in.json")
    for _ in range(60):
        damaged = bytearray(sound)
        for _ in range(3):
            damaged[chance.randrange(len(damaged))] = chance.choice([0, 1, 127, 255, chance.randrange(256)])
        save(base64.b64encode(zlib.compress(damaged)).decode())
        assert sandbox.zprof("report", "in.json", status=None).returncode in (0, 2)


@pytest.mark.parametrize(("processes", "threads"), [(4200, 1), (1, 100_001)])
def test_our_traces_have_no_limit_on_processes_or_threads(sandbox, processes, threads):
    """Each description is long, so that together they pass the 8 MiB that a small .pftrace may have."""
    pids = range(1, processes + 1)
    events = [{"ph": "M", "name": "process_name", "pid": pid} for pid in pids]
    tracks = [{"pid": pid, "tid": pid + tid} for pid in pids for tid in range(threads)]
    events += [{"ph": "M", "name": "thread_name", **track} for track in tracks]
    events += [{"ph": "i", "name": "mark", "ts": 1, **track} for track in tracks]
    described = [
        {"trace_pid": pid, "pid": pid, "end_ns": 9000, "arguments": "safe", "command": "a" * 2000} for pid in pids
    ]
    (sandbox.directory / "in.json").write_text(
        json.dumps({"traceEvents": events, "otherData": {"processes": described}})
    )
    sandbox.zprof("export", "in.json", "-o", "first.pftrace")
    assert f"wrote {len(tracks)} events" in sandbox.zprof("export", "first.pftrace", "-o", "second.json").stderr
    (sandbox.directory / "in.json").write_text(json.dumps(events))
    assert "another tool's trace may have up to" in refusal(sandbox, "report", "in.json")
