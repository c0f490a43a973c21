import gzip
import json
import os
import random
from collections import Counter
from pathlib import Path

import pytest
from cli.cli_support import ACTOR, refusal, report_of, zone_field
from double.harness import command, double_variables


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


NESTED = [slice_of("é", 12, 3), slice_of("outer", 10, 20), slice_of("é", 20, 5)]
LINES = ",\n".join(json.dumps(event, ensure_ascii=False) for event in NESTED)
FORMS = {
    "object": json.dumps({"before": [{}], "traceEvents": NESTED, "after": 1}).encode(),
    "array": f"[{LINES}]".encode(),
    "left open": f"[{LINES}\n".encode(),
    "left open at a comma": f"[{LINES},\n".encode(),
    "ended with an empty event": f"[{LINES},{{}}]".encode(),
    "gzip": gzip.compress(f"[{LINES}]".encode()),
    "from Windows": json.dumps(NESTED, indent="\t").replace("\n", "\r\n").encode("utf-8-sig"),
    "named ids": [{**event, "pid": "app", "tid": "main"} for event in NESTED],
    "odd ids": [{**event, "pid": 0, "tid": -(2**40)} for event in NESTED],
    "no ids": [{key: event[key] for key in ("ph", "name", "ts", "dur")} for event in NESTED],
    "times in quotes": [{**event, "ts": str(event["ts"]), "dur": str(event["dur"])} for event in NESTED],
    "times since 1970": [{**event, "ts": event["ts"] + 1695835542514261.5} for event in NESTED],
    "negative times": [{**event, "ts": event["ts"] - 1000} for event in NESTED],
    "huge arguments": [{**event, "args": {"address": 2**64 - 1, "text": "\0" + "é" * 600_000}} for event in NESTED],
    "edges": [edge(*fields) for fields in [("E", "", 30), ("B", "outer", 10), ("B", "é", 12), ("E", "é", 15)]]
    + [slice_of("é", 20, 5)],
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_figures(sandbox, form):
    assert zone_field(report_on(sandbox, FORMS[form]), "total_ns") == {"outer": 20000, "outer/é": 8000}


def grow_tree(generator, path, begin, end, slices):
    """Children may touch each other and their parent's ends, as they do in traces with coarse times."""
    cuts = sorted(generator.sample(range(begin, end + 1), min(generator.randrange(6), end - begin)))
    for child_begin, child_end in zip(cuts, cuts[1:], strict=False):
        if len(path) < 5 and child_end - child_begin < end - begin:
            child = (*path, generator.choice("abc"))
            slices.append(("B", child, child_begin, child_end))
            grow_tree(generator, child, child_begin, child_end, slices)
            slices.append(("E", child, child_end, child_end))


@pytest.mark.parametrize("seed", range(4))
def test_random_trees_in_any_order(sandbox, seed):
    generator = random.Random(seed)
    events, calls, totals = [], Counter(), Counter()
    for tid in range(1, 41):
        slices = []
        grow_tree(generator, (), 0, 60, slices)
        for phase, path, begin, end in slices:
            if tid % 2:
                events.append(edge(phase, path[-1], begin * 100, tid=tid))
            elif phase == "B":
                event = slice_of(path[-1], begin * 100, (end - begin) * 100, tid=tid)
                events.insert(generator.randrange(len(events) + 1), event)
            calls["/".join(path)] += phase == "B"
            totals["/".join(path)] += (end - begin) * 100
    report = report_on(sandbox, events)
    assert len(calls) > 20
    assert zone_field(report, "calls") == calls
    assert microseconds(report) == totals


def test_edges_at_one_instant_nest_by_their_order(sandbox):
    events = [edge(phase, name, 5) for phase, name in ["Ba", "Bb", "Eb", "Ea", "Bc"]] + [edge("E", "c", 9)]
    assert microseconds(report_on(sandbox, events)) == {"a": 0, "a/b": 0, "c": 4}


def test_rounding_does_not_change_the_tree(sandbox):
    events = [slice_of("first", 0, 101), slice_of("second", 100, 50), slice_of("child", 120, 31)]
    assert set(microseconds(report_on(sandbox, events))) == {"first", "second", "second/child"}


def test_what_is_unpaired_or_too_deep_is_counted(sandbox):
    events = [edge("E", "", 1), edge("B", "open", 2), slice_of("inner", 3, 4), edge("e", "r", 5, id=1)]
    events += [slice_of("deep", 10 + level, 10000 - 2 * level, tid=2) for level in range(2050)]
    report = report_on(sandbox, events)
    assert zone_field(report, "partial_calls")["open"] == zone_field(report, "calls")["open/inner"] == 1
    assert (report["run"]["unmatched_ends"], report["run"]["dropped"]) == (2, 2)


def test_ranges_marks_and_counters_survive_export(sandbox):
    events = [
        edge("e", "load", 40, id="0x1", cat="io", tid=2),
        edge("b", "load", 10, id="0x1", cat="io"),
        edge("b", "other", 20, id="0x1", cat="net"),
        edge("e", "other", 50, id="0x1", cat="net"),
        edge("I", "tick", 15),
        edge("C", "heap", 16, args={"used": 3, "free": 4.5}),
        {"ph": "M", "name": "thread_name", "pid": 1, "tid": 2, "args": {"name": "loader"}},
    ]
    assert microseconds(report_on(sandbox, events)) == {"load": 30, "other": 30}
    sandbox.zprof("export", "in.json", "-o", "trace.json")
    trace = sandbox.trace()
    assert [mark["name"] for mark in trace.select("i")] == ["tick"]
    assert {event["name"]: event["args"]["value"] for event in trace.select("C")} == {"heap used": 3, "heap free": 4.5}
    assert trace.thread_names()[2] == "loader"


def kineto_step(step):
    def on_host(category, name, ts, dur, **arguments):
        return slice_of(name, step * 1000 + ts, dur, cat=category, args={"External id": 1, **arguments})

    def on_gpu(category, name, ts, dur, **arguments):
        return {**on_host(category, name, ts, dur, device=1, stream=7, **arguments), "pid": 1000, "tid": 7}

    launch, copy = 2 * step + 1, 2 * step + 2
    return [
        on_gpu("kernel", "_Z4gemmPf", 200, 70, correlation=launch),
        on_gpu("gpu_memcpy", "Memcpy DtoH (Device -> Pageable)", 300, 9, correlation=copy, bytes=4096),
        on_gpu("gpu_user_annotation", f"ProfilerStep#{step}", 200, 109),
        on_gpu("cuda_sync", "Stream Sync", 150, 200),
        on_host("cuda_runtime", "cudaLaunchKernel", 20, 5, correlation=launch),
        on_host("cuda_runtime", "cudaMemcpyAsync", 120, 5, correlation=copy),
        on_host("cuda_runtime", "cudaStreamSynchronize", 150, 200),
        on_host("cpu_op", "aten::mm", 10, 50),
        on_host("user_annotation", f"ProfilerStep#{step}", 0, 900),
    ]


@pytest.mark.parametrize("number_type", [int, float, str])
def test_pytorchs_conventions(sandbox, number_type):
    events = [event for step in range(3) for event in kineto_step(step)]
    events.append({**slice_of("PyTorch Profiler (0)", 0, 5000, cat="Trace"), "pid": "Spans", "tid": "PyTorch Profiler"})
    header = {"distributedInfo": {"rank": 5}, "deviceProperties": [{"id": 0, "name": "A"}, {"id": 1, "name": "B"}]}
    report = report_on(sandbox, json.loads(json.dumps({**header, "traceEvents": events}), parse_int=number_type))
    assert zone_field(report, "gpu_ns") == {"ProfilerStep": 237000, "ProfilerStep/aten::mm": 210000}
    per_frame = report["frames"]["per_frame"]
    assert [per_frame[key] for key in ("frames", "launches", "syncs", "copy_bytes")] == [3, 1, 1, 4096]
    assert [(kernel["name"], kernel["calls"]) for kernel in report["kernels"]] == [("gemm(float*)", 3)]
    assert [(site["direction"], site["pageable_bytes"]) for site in report["memcpy_sites"]] == [("DtoH", 12288)]
    assert [(device["id"], device["name"]) for device in report["devices"]] == [(1, "B")]
    assert [process["rank"] for process in report["processes"]] == [5]


def test_a_real_pytorch_trace(sandbox):
    path = Path(os.environ.get("ZPROF_TEST_DATA", "")) / "kineto-alexnet-a100.json.gz"
    if not path.is_file():
        pytest.skip("ZPROF_TEST_DATA names no folder with HolisticTraceAnalysis's AlexNet trace")
    report = report_of(sandbox, path.resolve())
    (device,) = report["devices"]
    assert (device["kernels"], device["kernel_ns"], device["memsets"]) == (79, 10_692_000, 3)
    assert (device["copies"], device["copy_ns"], device["unattributed_ns"]) == (16, 55_503_000, 0)
    assert sum(site["bytes"] for site in report["memcpy_sites"]) == 244_403_360
    assert sum(call["calls"] for call in report["api"]) == 361
    assert sum(zone["calls"] for zone in report["zones"]) == 359 + 8
    sandbox.zprof("export", path.resolve(), "-o", "trace.json")
    assert len(sandbox.trace().select("f")) == 79 + 16 + 3


def assert_trace_equals_recording(sandbox):
    expected, found = report_of(sandbox, "trace.json.zprof"), report_of(sandbox, "trace.json")
    assert expected["zones"]
    for part in ("zones", "frames", "kernels", "api", "stood"):
        assert found[part] == expected[part], part
    for key in ("description", "metadata", "frames_total", "warmup_frames", "emitted", "dropped", "gpu", "duration_ns"):
        assert found["run"][key] == expected["run"][key], key
    return expected, found


@pytest.mark.parametrize(
    ("actions", "settings"),
    [
        (["frames=2", "everything", "open=last"], {"ZPROF_DESCRIPTION": "all kinds"}),
        (["frames=2", "everything", "open=last", "open=inner", "crash"], {}),
        (["open=early", "start", "everything", "frames=2"], {"ZPROF_CAPTURE": "api"}),
        (["frames=5"], {"ZPROF_FRAME": "collide", "ZPROF_WARMUP": 1}),
        (["frames=3", "reset", "frames=2"], {"ZPROF_ROOT": "solve"}),
    ],
)
def test_our_trace_gives_its_recordings_figures_and_events(sandbox, actions, settings):
    sandbox.run(ACTOR, *actions, ZPROF_KEEP=1, status=None, **settings)
    sandbox.zprof("export", "trace.json.zprof", "-o", "trace.json")
    assert_trace_equals_recording(sandbox)
    sandbox.zprof("export", "trace.json", "-o", "again.json")
    before, after = (
        sorted(repr({**event, "id2": None}) for event in sandbox.trace(name).events if event["ph"] != "M")
        for name in ("trace.json", "again.json")
    )
    assert after == before


@pytest.mark.parametrize("cupti", ["cupti13", None])
@pytest.mark.parametrize("scenario", ["basic", "copies", "threads", "graph", "backward", "memory", "errors", "fork"])
def test_our_gpu_trace_gives_its_recordings_figures(sandbox, scenario, cupti):
    flags = ["-o", "trace.json", "--keep", "--cupti", "auto" if cupti else "off"]
    sandbox.zprof("run", *flags, *command("shared13", scenario), **double_variables(cupti))
    expected, found = assert_trace_equals_recording(sandbox)

    def used_devices(report):
        used = [device for device in report["devices"] if device["zones"] or device["memory"]]
        return [{**device, "memory_by_zone": None} for device in used]

    assert used_devices(found) == used_devices(expected)
    assert bool(used_devices(found)) == bool(cupti)


GOOD = json.dumps({"traceEvents": NESTED}, indent=1).encode()
BAD_FILES = {
    "empty": (b"", "1:1: the file is empty"),
    "cut": (GOOD[:100], "9:3: the file is cut short"),
    "cut between events": (b'{"traceEvents": [{"ph": "M"},\n', "2:1: the file is cut short"),
    "cut gzip": (gzip.compress(GOOD)[:-9], "the gzip data is cut short"),
    "damaged gzip": (gzip.compress(GOOD)[:-8] + bytes(8), "the gzip data is damaged"),
    "text": (b"name,time\n", "1:1: this is not JSON"),
    "binary": (b"\x7fELF\2\1\1\0", "1:1: this is not JSON"),
    "UTF-16": (GOOD.decode().encode("utf-16"), "must be saved as UTF-8"),
    "Latin-1": (f"[{LINES}]".encode("latin-1"), "1:23: this is not UTF-8"),
    "other JSON": (b'{"name": "x"}', "neither a Chrome trace"),
    "other list": (b"[\n 1]", "2:2: this is not a trace"),
    "no events": (b'{"traceEvents": []}', "holds no zones"),
    "events of another type": (b'{"traceEvents": 5}', "1:17: expected a list of events"),
    "no time": (b'[{"ph":"M"},\n {"ph":"X"}]', '2:2: this event needs a "ts"'),
    "absurd time": (b'[{"ph":"X","ts":1e300}]', '1:2: this event needs a "ts"'),
    "missing comma": (b'[{"ph":"M"} {"ph":"M"}]', "1:13: expected ','"),
    "syntax": (b'[{"ph":"M"},\n\n  {"ph": nope}]', "3:11: Invalid value"),
    "late error": (b"[" + b'{"ph":"M"},\n' * 200_000 + b"  ?]", "200001:3: Invalid value"),
    "nested": (b"[" * 100_000, "nested too deeply"),
    "two documents": (GOOD + GOOD, "expected the end of the file"),
    "too many processes": (json.dumps([slice_of("a", 1, 1, pid=pid) for pid in range(5000)]).encode(), "up to 4096"),
    "newer report": (b'{"format": "zprof-report", "version": 99}', "use a newer zprof"),
    "hollow report": (b'{"format": "zprof-report", "version": 1}', "lacks"),
}


@pytest.mark.parametrize("kind", BAD_FILES)
def test_a_bad_file_gets_one_line(sandbox, kind):
    content, cause = BAD_FILES[kind]
    (sandbox.directory / "bad.json").write_bytes(content)
    line = refusal(sandbox, "report", "bad.json")
    assert line.startswith("bad.json")
    assert cause in line


def test_a_file_over_the_limit_is_refused_unread(sandbox):
    with open(sandbox.directory / "huge.json", "wb") as file:
        file.write(b"[   ")
        file.truncate(9 << 30)
    assert "over the limit of 8192 MiB" in refusal(sandbox, "report", "huge.json")
    (sandbox.directory / "huge.json").unlink()


def test_reading_a_trace_needs_no_writable_folder(sandbox):
    (sandbox.directory / "in.json").write_bytes(GOOD)
    assert "outer" in sandbox.zprof("report", "in.json", TMPDIR=sandbox.directory / "missing").stdout
    assert sandbox.files() == ["in.json"]
