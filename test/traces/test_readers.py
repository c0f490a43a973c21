"""How a file's reader is chosen, and what any reader can deliver."""

import gzip
import json
import subprocess

import pytest
from cli.cli_support import refusal, report_of, zone_field
from harness import BUILD, ZPROF
from traces.support import report_on, slice_of
from traces.xla import as_xplane, planes

ZONE = [slice_of("zone", 0, 9)]


def trace_in(sandbox, form):
    if form == "xplane.pb":
        return as_xplane(planes())
    report_on(sandbox, ZONE)
    sandbox.zprof("export", "in.json", "-o", f"out.{form}")
    return (sandbox.directory / f"out.{form}").read_bytes()


@pytest.mark.parametrize("form", ["json", "pftrace", "xplane.pb"])
def test_a_trace_reads_the_same_whatever_its_name(sandbox, form):
    content = trace_in(sandbox, form)
    (sandbox.directory / f"a.{form}").write_bytes(content)
    zones = report_of(sandbox, f"a.{form}")["zones"]
    assert zones
    for index, (name, data) in enumerate([("x.json", content), ("x.pftrace", content), ("x", gzip.compress(content))]):
        folder = sandbox.directory / str(index)
        folder.mkdir()
        (folder / name).write_bytes(data)
        assert report_of(sandbox, folder / name)["zones"] == report_of(sandbox, folder)["zones"] == zones
    piped = subprocess.run([ZPROF, "report", "--json", "/dev/stdin"], input=content, capture_output=True, check=True)
    assert json.loads(piped.stdout)["zones"] == zones


@pytest.mark.parametrize("content", [ZONE, {"traceEvents": ZONE}])
def test_json_that_starts_as_protocol_buffers_do_is_json(sandbox, content):
    assert list(zone_field(report_on(sandbox, b"\n" + json.dumps(content, indent=1).encode()), "calls")) == ["zone"]


def test_only_the_start_of_what_is_no_trace_is_read(sandbox):
    others = {
        "weights.json": b"\x80\x02}q",
        "train.log": b"[rank0]: \x1b[1mstep 1\n",
        "metrics.jsonl": b'{"loss": 1}\n{"loss": 2}\n',
        "labels.json": b'[{"id": 1}, ',
        "notes.txt": b"\nHello\n",
        "other.pftrace": b"\x0a\x04\x32\x02\x08\x01",
    }
    for name, content in others.items():
        with open(sandbox.directory / name, "wb") as file:
            file.write(content)
            file.truncate(9 << 30)  # a reader that went on would refuse it
    assert "in no format that zprof reads" in refusal(sandbox, "report", "weights.json")
    report_on(sandbox, ZONE)
    assert list(zone_field(report_of(sandbox, "."), "calls")) == ["zone"]
    for name in others:
        (sandbox.directory / name).unlink()


@pytest.mark.parametrize("damage", [lambda text: text[:-9], lambda text: gzip.compress(text)[:-8] + bytes(8)])
def test_a_damaged_trace_in_a_folder_is_not_passed_over(sandbox, damage):
    report_on(sandbox, ZONE)
    (sandbox.directory / "rank1").write_bytes(damage(json.dumps({"traceEvents": ZONE}).encode()))
    assert refusal(sandbox, "report", ".").startswith("./rank1:")


@pytest.mark.parametrize("zones", [[], ["zone 100 130"]], ids=["alone", "beside a zone"])
def test_any_readers_samples_reach_the_report(sandbox, zones):
    lines = [f"{ms} 1 main;{'solve' if ms <= 130 else 'save'}" for ms in range(140, 100, -1)]
    lines += [f"{ms} 2 load" for ms in range(101, 106)]
    (sandbox.directory / "in").write_text("\n".join(lines + zones))
    report = json.loads(sandbox.run(BUILD / "traces/tiny_reader", "in", LD_PRELOAD=None).stdout)
    assert [report["sampling"][key] for key in ("method", "rate_hz", "samples")] == ["tiny", 1000, 45]
    assert {thread["name"]: thread["cpu_ns"] / 1e6 for thread in report["sampling"]["threads"]} == {
        "main": 40,
        "worker": 5,
    }
    functions = {function["name"]: function for function in report["functions"]}
    assert [functions[name]["self_ns"] / 1e6 for name in ("solve", "save", "load")] == [30, 10, 5]
    solve = functions["solve"]
    assert (solve["module"], solve["file"], solve["callers"][0]["name"]) == ("app", "app.c", "main")
    assert [zone["hot"][0]["name"] for zone in report["zones"]] == ["solve"] * len(zones)
