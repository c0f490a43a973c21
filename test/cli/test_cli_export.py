import ctypes
import json
import shutil
import struct
import sys

import pytest
from cli.cli_support import ACTOR, refusal, report_of, saved, zone_field
from harness import LIBRARY, ZPROF

MPIRUN = [
    *("mpirun", "-n", "4", "--oversubscribe", "--allow-run-as-root", "--host", "localhost:4"),
    *("--mca", "btl", "self,vader", "--mca", "oob_tcp_if_include", "lo", "--mca", "plm", "isolated"),
]
NOTHING_SET = {"LD_PRELOAD": None, "OVPHYSX_PROFILER": None, "ZPROF_OUTPUT": None}


def record(sandbox, name, *actions, **variables):
    sandbox.run(ACTOR, *actions, ZPROF_OUTPUT=name, ZPROF_KEEP=1, **variables)
    return f"{name}.zprof"


def ranks_of(trace):
    return [process["rank"] for process in trace.other["processes"]]


@pytest.mark.skipif(not shutil.which("mpirun"), reason="Open MPI is not installed")
@pytest.mark.parametrize(
    "command",
    [
        [ZPROF, "run", "-o", "out/all.json", "--", *MPIRUN],
        [*MPIRUN, ZPROF, "run", "-o", "out/x.%r.json"],
        [*MPIRUN, "-x", f"LD_PRELOAD={LIBRARY}", "-x", "ZPROF_OUTPUT=out/x.%r.json"],
    ],
    ids=["around", "inside", "preload"],
)
def test_four_ranks_under_mpirun(sandbox, command):
    (sandbox.directory / "out").mkdir()
    sandbox.run(*command, ACTOR, "slow-rank=2", **NOTHING_SET)
    names = sorted(path.name for path in (sandbox.directory / "out").iterdir())
    assert names == (["all.json"] if command[0] == ZPROF else [f"x.{rank}.json" for rank in range(4)])

    sandbox.zprof("export", "out", "-o", "merged.json")
    merged = sandbox.trace("merged.json")
    assert [rank for rank in ranks_of(merged) if rank is not None] == [0, 1, 2, 3]  # mpirun is sampled too
    assert merged.counts()["step"] == 12
    assert report_of(sandbox, "out")["straggler"]["rank"] == 2


@pytest.mark.parametrize("variable", ["OMPI_COMM_WORLD_RANK", "PMI_RANK", "SLURM_PROCID", "RANK"])
def test_the_rank_comes_from_each_launcher(sandbox, variable):
    sandbox.zprof("run", "-o", "x.%r.json", ACTOR, "frames=1", **{variable: 11})
    assert ranks_of(sandbox.trace("x.11.json")) == [11]


def test_a_runs_control_file_is_never_taken_for_a_trace(sandbox):
    """It starts with the time of the run, which may spell anything."""
    sandbox.zprof("run", "-o", "t.json", "--", ACTOR, "frames=2", ZPROF_KEEP=1)
    before = sandbox.zprof("report", "--json", "t.json.zprof").stdout
    with (sandbox.directory / "t.json.zprof/control").open("r+b") as control:
        control.write(b"\x0a\xff\x7f\x92\x03")
    assert sandbox.zprof("report", "--json", "t.json.zprof").stdout == before


def test_a_folder_counts_each_process_once(sandbox):
    record(sandbox, "kept.json", "frames=1", RANK=10)
    sandbox.run(ACTOR, "frames=2", ZPROF_OUTPUT="clean.json.gz", ZPROF_REPORT="report.json", RANK=2)
    for frames in (100, 4):
        sandbox.run(ACTOR, f"frames={frames}", "crash", ZPROF_OUTPUT="crashed.json", RANK=0, status=None)
    for _ in range(2):  # the second time, the merged trace is in the folder too
        result = sandbox.zprof("export", ".", "-o", "merged.json")
        assert "leaving out ./crashed.json.old-1.zprof" in result.stderr
        assert ranks_of(sandbox.trace("merged.json")) == [0, 2, 10]
        assert sandbox.trace("merged.json").counts()["step"] == 7


def step_the_wall_clock(sandbox, recording, by_ns, boot_id=None):
    """Rewrites a recording's state as if its host's wall clock had stood elsewhere."""
    try:
        xxh3 = ctypes.CDLL("libxxhash.so.0").XXH3_64bits
    except OSError:
        pytest.skip("libxxhash.so.0 is not installed")
    xxh3.restype, xxh3.argtypes = ctypes.c_uint32, [ctypes.c_char_p, ctypes.c_size_t]
    path = sandbox.directory / recording / "state"
    state = bytearray(path.read_bytes())
    if boot_id:
        state[48:88] = boot_id.ljust(40, b"\0")
    struct.pack_into("<I", state, 92, xxh3(bytes(state[:92]), 92))
    first_sample = len(state) - 2048 * 32
    tick, monotonic_ns, realtime_ns = struct.unpack_from("<Qqq", state, first_sample)
    sample = struct.pack("<Qqq", tick, monotonic_ns, realtime_ns + by_ns)
    state[first_sample : first_sample + 32] = sample + struct.pack("<Q", xxh3(sample, 24))
    path.write_bytes(state)


def test_one_boot_shares_the_monotonic_clock_and_other_hosts_the_wall_clock(sandbox):
    def gap_ns():
        result = sandbox.zprof("export", first, second, "-o", "merged.json")
        assert "damaged" not in result.stderr
        trace = sandbox.trace("merged.json")
        return trace.zone("second")["begin"] - trace.zone("first")["begin"]

    first, second = record(sandbox, "a.json", "open=first"), record(sandbox, "b.json", "open=second")
    true_gap = gap_ns()
    step_the_wall_clock(sandbox, second, 3600 * 10**9)
    assert gap_ns() == true_gap
    step_the_wall_clock(sandbox, second, 0, boot_id=b"another host")
    assert gap_ns() - true_gap == pytest.approx(3600 * 10**9, rel=1e-4)


def test_hosts_that_repeat_pids_and_correlation_ids_stay_apart(sandbox):
    events = [
        {"ph": "X", "cat": "cuda_runtime", "name": "cudaLaunchKernel", "pid": 9, "tid": 9, "ts": 10, "dur": 2},
        {"ph": "X", "cat": "kernel", "name": "k", "pid": 0, "tid": 7, "ts": 20, "dur": 5},
    ]
    for rank in range(2):
        linked = [{**event, "args": {"correlation": 1, "stream": 7}} for event in events]
        text = json.dumps({"distributedInfo": {"rank": rank}, "traceEvents": linked})
        (sandbox.directory / f"{rank}.json").write_text(text)
    sandbox.zprof("export", "1.json", "0.json", "-o", "merged.json")
    merged = sandbox.trace("merged.json")
    assert ranks_of(merged) == [0, 1]
    assert len({event["pid"] for event in merged.select("X")}) == 4
    leaving, arriving = ({event["id"] for event in merged.select(phase)} for phase in "sf")
    assert leaving == arriving
    assert len(leaving) == 2


def test_a_time_range(sandbox):
    recording = record(sandbox, "whole.json", "frames=5")
    steps = sorted(sandbox.trace("whole.json").zones("step"), key=lambda zone: zone["begin"])
    from_ns, to_ns = steps[1]["begin"], steps[3]["begin"] + 1
    for source in (recording, "whole.json"):
        sandbox.zprof("export", source, "--from", f"{from_ns}ns", "--to", f"{to_ns}ns", "-o", "part.json")
        part = sorted(sandbox.trace("part.json").zones("step"), key=lambda zone: zone["begin"])
        assert [(zone["begin"], zone["end"]) for zone in part] == [
            *((zone["begin"], zone["end"]) for zone in steps[1:3]),
            (steps[3]["begin"], to_ns),
        ]
        assert part[-1]["args"]["clipped"]
    assert zone_field(report_of(sandbox, "part.json"), "calls")["step"] == 2
    assert "past the end" in sandbox.zprof("export", recording, "--from", "1h", "-o", "part.json").stderr


def test_a_damaged_recording_yields_its_good_part(sandbox):
    recording = record(sandbox, "t.json", "frames=3")
    (sandbox.directory / recording / "state").write_bytes(b"junk")
    result = sandbox.zprof("export", recording, "-o", "good.json")
    assert "is damaged" in result.stderr
    assert sandbox.trace("good.json").counts()["solve"] == 3
    assert report_of(sandbox, "good.json")["processes"][0]["damage"]


def test_export_refuses_with_the_cause(sandbox):
    recording = record(sandbox, "t.json", "frames=1", ZPROF_REPORT="r.json")
    (sandbox.directory / "empty").mkdir()
    before = saved(sandbox, "t.json")
    for arguments, cause in [
        ([recording], "with -o"),
        (["-o", "x.json"], "name a recording"),
        ([recording, "-o"], "-o needs a value"),
        ([recording, "-o", "no/x.json"], "cannot write no/x.json: No such file"),
        ([recording, "-o", "x.json", "--from", "soon"], "--from soon: expected a time"),
        ([recording, "-o", "x.json", "--from", "2s", "--to", "1s"], "later than"),
        (["r.json", "-o", "x.json"], "r.json is a report"),
        (["empty", "-o", "x.json"], "holds no recording or trace"),
        (["t.json", "-o", "./t.json", "--to", "1ns"], "is an input too"),
    ]:
        assert cause in refusal(sandbox, "export", *arguments)
    assert saved(sandbox, "t.json") == before
    assert "x.json" not in sandbox.files()


def test_last_keeps_the_end_of_a_killed_run(sandbox):
    script = "import nvtx, os, time\nnvtx.mark('early')\ntime.sleep(0.3)\nnvtx.mark('late')\nos.kill(os.getpid(), 9)"
    sandbox.run(sys.executable, "-c", script, status=-9)
    for last, marks in ("200ms", ["late"]), ("1h", ["early", "late"]):
        sandbox.zprof("export", "trace.json.zprof", "--last", last, "-o", "end.json")
        assert [mark["name"] for mark in sandbox.trace("end.json").select("i")] == marks
    assert "does not go with" in refusal(sandbox, "export", "end.json", "--last", "1s", "--from", "1s", "-o", "x.json")


def test_the_ending_picks_the_format_or_is_warned_of(sandbox):
    sandbox.run(ACTOR, "frames=3", ZPROF_REPORT="bare.html")
    sandbox.zprof("run", "-o", "run.html", "--report", "report.json", ACTOR, "frames=3")
    sandbox.zprof("export", "trace.json", "-o", "trace.html")
    sandbox.zprof("export", "report.json", "-o", "report.html")
    for page in ("bare", "run", "trace", "report"):
        text = (sandbox.directory / f"{page}.html").read_text()
        assert text.lower().startswith("<!doctype html") and "collide" in text
    assert "x.csv holds a Chrome trace in JSON" in sandbox.zprof("export", "trace.json", "-o", "x.csv").stderr


def test_messages_carry_no_terminal_controls(sandbox):
    assert "gone?]0;??31m?é.json" in refusal(sandbox, "export", "gone\x1b]0;\x07\u009b31m\u202eé.json", "-o", "x.json")
