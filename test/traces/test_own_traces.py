"""zprof's traces, in either format, give back what their recordings held."""

import json

import pytest
from cli.cli_support import ACTOR, refusal, report_of
from double.harness import command, double_variables
from traces.support import edge, exported, report_on, slice_of


def assert_trace_equals_recording(sandbox):
    expected, found = report_of(sandbox, "trace.json.zprof"), report_of(sandbox, "trace.json")
    sandbox.zprof("export", "trace.json.zprof", "-o", "trace.pftrace")
    from_perfetto = report_of(sandbox, "trace.pftrace")
    assert expected["zones"]
    assert from_perfetto["devices"] == found["devices"]
    for part in ("zones", "frames", "kernels", "api", "stood"):
        assert from_perfetto[part] == found[part] == expected[part], part
    for key in ("description", "metadata", "frames_total", "warmup_frames", "emitted", "dropped", "gpu", "duration_ns"):
        assert from_perfetto["run"][key] == found["run"][key] == expected["run"][key], key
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
    flags = [
        "-o",
        "trace.json",
        "--keep",
        "--sample",
        "off",
        "--counters",
        "off",
        "--cupti",
        "auto" if cupti else "off",
    ]
    sandbox.zprof("run", *flags, *command("shared13", scenario), **double_variables(cupti))
    expected, found = assert_trace_equals_recording(sandbox)

    def used_devices(report):
        used = [device for device in report["devices"] if device["zones"] or device["memory"]]
        return [{**device, "memory_by_zone": None} for device in used]

    assert used_devices(found) == used_devices(expected)
    assert bool(used_devices(found)) == bool(cupti)


ARGUMENTS = {"bytes": 2**64 - 1, "rank": -3, "ratio": 0.25, 'a "key"\\': "é \\", "argument root": 7, "payload": "text"}


@pytest.mark.parametrize("ending", ["json", "pftrace"])
def test_arguments_and_sources_survive(sandbox, ending):
    report_on(
        sandbox,
        [
            slice_of("zone", 0, 9, args={**ARGUMENTS, "source": "mpi"}),
            slice_of("operator", 1, 2, cat="cpu_op"),
            edge("i", "mark", 4, args=ARGUMENTS),
            edge("b", "range", 5, id=1, args=ARGUMENTS),
            edge("e", "range", 6, id=1),
        ],
    )
    sandbox.zprof("export", "in.json", "-o", f"first.{ending}")
    trace = exported(sandbox, f"first.{ending}")
    assert trace.zone("zone")["args"] == {**ARGUMENTS, "source": "mpi"}
    assert trace.select("i")[0]["args"] == trace.select("b")[0]["args"] == ARGUMENTS
    assert trace.counts("cpu_op") == {"operator": 1}
    assert '\\\\"' not in trace.path.read_text(), "Perfetto 52 refuses a text that ends so"


def test_samples_and_device_counters_do_not_become_events(sandbox):
    events = [slice_of("zone", 0, 9), slice_of("main", 1, 2, tid=2, cat="observed_sample")]
    events.append(edge("C", "power (W)", 3, pid=2, cat="observed_counter", args={"value": 300}))
    assert report_on(sandbox, events)["run"]["emitted"] == 1


def test_an_earlier_releases_trace_of_samples_alone_says_so_and_stops_no_other(sandbox):
    events = [slice_of("main", 1, 2, cat="observed_sample"), {"ph": "M", "name": "process_name", "pid": 1}]
    described = {"processes": [{"trace_pid": 1, "pid": 1, "only_observed": True}]}
    (sandbox.directory / "launcher.json").write_text(json.dumps({"traceEvents": events, "otherData": described}))
    assert "left its samples only as a drawing" in refusal(sandbox, "report", ".")
    report_on(sandbox, [slice_of("zone", 0, 9)])
    assert len(report_of(sandbox, ".")["processes"]) == 1


def test_every_command_reads_a_pftrace(sandbox):
    sandbox.run(ACTOR, "frames=3", ZPROF_OUTPUT="t.pftrace")
    assert report_of(sandbox, ".")["frames"]["count"] == 3
    budget = {"format": "zprof-budget", "version": 1, "frame": {"max": {"time": "1000s"}}}
    (sandbox.directory / "budget.json").write_text(json.dumps(budget))
    sandbox.zprof("check", "--current", "t.pftrace", "--budget", "budget.json")
    assert json.loads(sandbox.zprof("diff", "t.pftrace", "t.pftrace", "--json").stdout)["format"] == "zprof-diff"


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda data: data[:-5], "cut short"),
        (lambda data: data[:40] + bytes(9) + data[49:], "damaged"),
        (lambda data: b"", "empty"),
        (lambda data: b"text", "in no format that zprof reads"),
        (lambda data: b"\x0a\x04\x32\x02\x08\x01", "holds no zones"),
    ],
)
def test_a_bad_pftrace_gets_one_line(sandbox, damage, cause):
    report_on(sandbox, [slice_of("zone", 0, 9)])
    sandbox.zprof("export", "in.json", "-o", "t.pftrace")
    path = sandbox.directory / "t.pftrace"
    path.write_bytes(damage(path.read_bytes()))
    assert cause in refusal(sandbox, "report", "t.pftrace")
