"""Exports of Nsight Systems."""

import gzip
import json
import sqlite3
import subprocess
from pathlib import Path

import pytest
from cli.cli_support import refusal, report_of, zone_field
from harness import REAL_TRACES, ZPROF
from traces.nsys import EPOCH_NS, KIND, Export, repeat
from traces.support import exported

REAL = Path(REAL_TRACES or "absent") / "other-tools"
FIGURES = json.loads((REAL / "expected.json").read_text()) if REAL.is_dir() else {}


def total(rows, field):
    return sum(row[field] or 0 for row in rows)


def report_on(sandbox, export):
    return report_of(sandbox, export.save(sandbox.directory / "in.sqlite"))


def steps(count=3, **options):
    export = Export(**options)
    for step in range(count):
        export.step(1000 + 3000 * step, kernels=2)
    return export


@pytest.mark.parametrize("schema", [2, 3])
def test_kernels_belong_to_the_range_that_launched_them(sandbox, schema):
    export = steps(schema=schema)
    export.call("cudaLaunchKernel", 1004, 5, event_class=67)  # as with backtraces
    export.add("TARGET_INFO_GPU", id=0, name="NVIDIA A100-SXM4-80GB")
    export.add("TARGET_INFO_GPU", id=1, name="Unused")
    export.tables[KIND + "RUNTIME"].reverse()
    report = report_on(sandbox, export)
    assert zone_field(report, "gpu_ns") == {"step": 6_000_000}
    assert {row["name"]: row["calls"] for row in report["api"]} == {"cudaLaunchKernel": 6, "cudaStreamSynchronize": 3}
    assert [device["name"] for device in report["devices"]] == ["NVIDIA A100-SXM4-80GB"]
    assert report["summary"]["bound_by"] == "gpu"


def test_an_export_reads_the_same_packed_piped_and_under_any_name(sandbox):
    path = steps().save(sandbox.directory / "a b?c=%41#.db")
    with_sql("pragma journal_mode = wal")(path)
    zones = report_of(sandbox, path)["zones"]
    (sandbox.directory / "packed").write_bytes(gzip.compress(path.read_bytes()))
    piped = subprocess.run([ZPROF, "report", "--json", "/dev/stdin"], input=path.read_bytes(), capture_output=True)
    assert json.loads(piped.stdout)["zones"] == report_of(sandbox, "packed")["zones"] == zones != []
    assert "set TMPDIR" in refusal(sandbox, "report", "packed", TMPDIR="absent")


def test_processes_of_one_export_may_use_the_same_ids(sandbox):
    export = Export()
    for export.pid, device, length in (100, 1, 1000), (200, 0, 3000):
        export.correlation = 0
        export.nvtx("step", 1000, 20)
        export.launch("ncclDevKernel_AllReduce", 1005, 1020, length, device=device)
    processes = report_on(sandbox, export)["processes"]
    assert [(row["rank"], row["pid"], row["gpu_ns"]) for row in processes] == [(0, 200, 3e6), (1, 100, 1e6)]


def test_copies_and_migrations(sandbox):
    export = Export()
    export.call("cudaMemcpy_v3020", 100)
    export.copy(1, 110, 5, 64, srcKind=0, dstKind=2)
    export.call("cudaMemcpyPeerAsync_v4000", 200)
    export.copy(10, 210, 5, 128, srcKind=2, dstKind=2, srcDeviceId=0, dstDeviceId=3)
    export.copy(12, 300, 5, 4096, correlationId=0, stream=0)
    export.call("cudaMemset_v3020", 400)
    export.on_stream("MEMSET", start=410, end=412, bytes=256, memKind=2)
    export.save(sandbox.directory / "in.sqlite")
    trace = exported(sandbox, "in.sqlite")
    work = trace.select("X", cat="gpu_memcpy") + trace.select("X", cat="gpu_memset")
    assert {event["name"]: event["args"]["bytes"] for event in work} == {
        "Memcpy HtoD (Pageable -> Device)": 64,
        "Memcpy PtoP (Device -> Device)": 128,
        "Memcpy DtoH (Managed -> Managed)": 4096,
        "Memset (Device)": 256,
    }


def test_allocations(sandbox):
    export = steps()
    for start, address, size, is_release in (10, 1, 500, 0), (20, 2, 300, 0), (30, 1, 500, 1), (40, 3, 100, 0):
        place = {"globalPid": export.thread(0), "deviceId": 0, "contextId": 1, "address": address, "memKind": 2}
        export.add("CUDA_GPU_MEMORY_USAGE_EVENTS", start=start, bytes=size, memoryOperationType=is_release, **place)
    export.save(sandbox.directory / "in.sqlite")
    counters = exported(sandbox, "in.sqlite").select("C", cat="gpu_memory")
    in_use = [event["args"]["value"] for event in counters if "in use" in event["name"]]
    assert in_use == [500, 800, 300, 400]


def test_a_wait_names_the_event_and_the_stream_that_its_record_had(sandbox):
    export = Export()
    export.launch("first", 100, 110, 500, stream=16)
    export.call("cudaEventRecord_v3020", 105)
    export.on_stream("CUDA_EVENT", stream=16, eventId=4, timestamp=0)
    export.call("cudaStreamWaitEvent_v3020", 110)
    export.wait(111, 1, stream=17, event=4)
    export.launch("second", 115, 615, 100, stream=17)
    export.save(sandbox.directory / "in.sqlite")
    first, record, wait, second = (
        call["args"] for call in exported(sandbox, "in.sqlite").select("X", cat="cuda_runtime")
    )
    assert record["event handle"] == wait["event handle"]
    assert first["stream handle"] == record["stream handle"] != wait["stream handle"] == second["stream handle"]


def test_a_graphs_kernels_belong_to_the_ranges_that_captured_them(sandbox):
    export = Export()
    export.call("cudaStreamBeginCapture_v10000", 100)
    for node, name in enumerate(["attention", "mlp"]):
        export.nvtx(name, 110 + 10 * node, 8)
        export.call("cudaLaunchKernel_v7000", 111 + 10 * node)
        export.on_host("CUDA_GRAPH_NODE_EVENTS", 112 + 10 * node, 0, graphNodeId=1 << 32 | node)
        export.on_host(
            "CUDA_GRAPH_NODE_EVENTS", 150 + node, 0, graphNodeId=2 << 32 | node, originalGraphNodeId=1 << 32 | node
        )
    export.call("cudaStreamEndCapture_v10000", 140)
    export.nvtx("replay", 200, 10)
    export.call("cudaGraphLaunch_v10000", 201)
    export.kernel("a", 210, 300, graphNodeId=2 << 32)
    export.kernel("b", 510, 100, graphNodeId=2 << 32 | 1)
    export.call("cudaGraphLaunch_v10000", 700)
    export.on_stream("GRAPH_TRACE", start=710, end=760, graphId=5)
    report = report_on(sandbox, export)
    gpu_ns = {path: ns for path, ns in zone_field(report, "gpu_ns").items() if ns}
    assert gpu_ns == {"replay": 400_000, "replay/attention": 300_000, "replay/mlp": 100_000}
    assert total(report["devices"], "busy_ns") == 450_000
    assert total(report["processes"], "gpu_records_missing") == 0


def test_nvtx(sandbox):
    export = Export()
    export.add("ANALYSIS_DETAILS", duration=900_000, startTime=5 * 10**9)
    export.nvtx("lib", 1, kind=75, domainId=1)
    export.nvtx("io", 2, kind=33, domainId=1, category=3)
    export.nvtx("loader", 3, kind=39, tid=101)
    export.nvtx(None, 100, 50, textId=export.string("read"), domainId=1, category=3, color=0xFF112233, doubleValue=1.5)
    export.nvtx("aten::mm, seq = 4, op_id = 9", 200, 30)
    export.nvtx("request", 210, 100, kind=60)
    export.nvtx("tick", 400, kind=34)
    export.nvtx("no end", 500, tid=101)
    export.nvtx("on the machine's clock", 5_000_600, 200, tid=102)
    report = report_on(sandbox, export)
    times = {"read": 50_000, "aten::mm": 30_000, "request": 100_000, "no end": None, "on the machine's clock": None}
    assert zone_field(report, "total_ns") == times
    assert report["run"]["duration_ns"] == pytest.approx(800_000, abs=10)
    trace = exported(sandbox, "in.sqlite")
    assert trace.zone("read")["args"] == {"domain": "lib", "color": "#112233", "category": "io", "payload": 1.5}
    assert trace.select("i", "tick") and "loader" in trace.thread_names().values()


def rank_export(rank, as_nvtx):
    """Rank 1 starts its session 5 ms later, and computes for 3 ms more in each of 20 steps."""
    late_us = 5000 * rank
    export = Export(pid=100 + rank, epoch_ns=EPOCH_NS + 1000 * late_us)
    if as_nvtx:
        export.nvtx(f"MPI Rank {rank}", 1, kind=39)
    for variable in 'SLURM_PROCID="0"', f'OMPI_COMM_WORLD_RANK="{rank}"' * (not as_nvtx):
        export.add("META_DATA_CAPTURE", name="PROCESS_0:ENVIRONMENT_VARIABLE", value=variable)
    for step in range(20):
        begin, computing = 10_000 + 5000 * step - late_us, 1000 + 3000 * rank
        export.nvtx("compute", begin, computing)
        call = (begin + computing + 1, 4100 - computing)
        if as_nvtx:
            export.nvtx("MPI_Allreduce", *call, domainId=1)
            export.nvtx("MPI_Waitall", begin + 4200, 10, domainId=1)
            continue
        export.on_host("MPI_COLLECTIVES_EVENTS", *call, textId=export.string("MPI_Allreduce"), size=8)
        for request in 1, 2:
            export.on_host(
                "MPI_START_WAIT_EVENTS", begin + 4200, 10, textId=export.string("MPI_Waitall"), requestHandle=request
            )
    return export


@pytest.mark.parametrize("as_nvtx", [False, True])
def test_a_folder_of_ranks_merges_on_one_axis(sandbox, as_nvtx):
    for rank in 0, 1:
        rank_export(rank, as_nvtx).save(sandbox.directory / f"report{1 - rank}.sqlite")
    report = report_of(sandbox, ".")
    assert [(row["rank"], row["calls"], round(row["collective_ns"] / 1e6)) for row in report["mpi"]] == [
        (0, 40, 62),
        (1, 40, 2),
    ]
    assert "on rank 1, which the others wait for" in report["summary"]["verdict"]
    assert "late_rank" in [finding["kind"] for finding in report["findings"]]


def halo_export(rank, call, fetched_bytes):
    """Rank 1's kernel takes 3 ms longer. MPI copies on the GPU before it waits for the other rank, and after."""
    export = Export(pid=100 + rank)
    export.add("META_DATA_CAPTURE", name="PROCESS_0:ENVIRONMENT_VARIABLE", value=f'OMPI_COMM_WORLD_RANK="{rank}"')
    for begin in range(10_000, 100_000, 4500):
        done = begin + 1010 + 3000 * rank
        export.nvtx("step", begin, 4499)
        export.launch("relax(float *)", begin + 1, begin + 10, done - begin - 10)
        export.call("cudaMemcpy_v3020", begin + 10, done - begin)
        export.copy(2, done + 1, 5, fetched_bytes)
        export.on_host("MPI_OTHER_EVENTS", done + 20, begin + 4200 - done, textId=export.string(call))
        for at in done + 30, begin + 4100:
            export.call("cuMemcpyAsync", at, event_class=1)
            export.copy(10, at + 5, 10, 65536, stream=9)
        export.nvtx("write", begin + 4230, 260)
    return export


@pytest.mark.parametrize("call", ["MPI_Sendrecv", "MPI_Allreduce"])
def test_a_wait_in_an_mpi_that_calls_cuda_is_followed(sandbox, call):
    for rank in 0, 1:
        halo_export(rank, call, 4).save(sandbox.directory / f"report{rank}.sqlite")
    first = report_of(sandbox, ".", "--root", "step")["findings"][0]
    assert (first["kind"], first["place"]) == ("late_rank", "rank 1")
    assert first["frame_saving_ns"] == pytest.approx(3e6, rel=0.02)


@pytest.mark.parametrize(("fetched_bytes", "advises_it"), [(4, False), (1 << 20, True)])
def test_a_cuda_aware_mpi_is_advised_only_where_data_goes_through_the_host(sandbox, fetched_bytes, advises_it):
    halo_export(0, "MPI_Sendrecv", fetched_bytes).save(sandbox.directory / "report.sqlite")
    findings = report_of(sandbox, ".", "--root", "step")["findings"]
    assert ["CUDA-aware" in each["advice"] for each in findings if each["kind"] == "sync_every_frame"] == [advises_it]


@pytest.mark.parametrize("comes_back", [True, False])
def test_halos_that_go_through_the_host_are_staged_messages(sandbox, comes_back):
    export = Export()
    for begin in range(10_000, 130_000, 4000):
        export.nvtx("step", begin, 3999)
        export.launch("relax(float *)", begin + 1, begin + 10, 1500)
        export.call("cudaMemcpy_v3020", begin + 10, 2510)
        export.copy(2, begin + 1511, 1000, 8 << 20)
        export.on_host("MPI_OTHER_EVENTS", begin + 2530, 400, textId=export.string("MPI_Sendrecv"))
        export.call("cudaMemcpy_v3020", begin + 2940, 1020)
        export.copy(1, begin + 2950, 1000, 8 << 20 if comes_back else 8192)
    report = report_of(sandbox, export.save(sandbox.directory / "report.sqlite"), "--root", "step")
    savings = [each["frame_saving_ns"] for each in report["findings"] if each["kind"] == "staged_messages"]
    assert savings == [pytest.approx(2e6, rel=0.02)] * comes_back


def test_samples_are_of_the_traced_programs_own_threads(sandbox):
    export = Export()
    export.nvtx("work", 0, 60_000)
    export.add("ThreadNames", globalTid=export.thread(101), nameId=export.string("[NSys]"))
    frames = [("solve", "/bin/app"), ("main@@V1", "/bin/app"), ("[Broken backtraces]", "[Broken backtraces]")]
    places = [export.thread(), export.thread(101), Export(pid=7).thread()]
    for number in range(300):
        export.add(
            "COMPOSITE_EVENTS", id=number, start=500 + number // 3 * 500, globalTid=places[number % 3], cpuCycles=1
        )
        for depth, (symbol, module) in enumerate(frames):
            row = {"symbol": export.string(symbol), "module": export.string(module), "kernelMode": 0, "unresolved": 0}
            export.add("SAMPLING_CALLCHAINS", id=number, stackDepth=depth, **row)
    export.save(sandbox.directory / "in.sqlite")
    sandbox.zprof("export", "in.sqlite", "-o", "out.folded")
    (line,) = (sandbox.directory / "out.folded").read_text().splitlines()
    assert "main;solve " in line and "Broken" not in line
    report = report_of(sandbox, "in.sqlite")
    assert [process["pid"] for process in report["processes"]] == [100]
    assert max(function["self_ns"] for function in report["functions"]) == 50_000_000


def test_a_sampled_host_is_not_blamed_when_the_export_has_no_calls(sandbox):
    export = Export()
    frame = {"symbol": export.string("main"), "module": export.string("/bin/app"), "kernelMode": 0, "unresolved": 0}
    for number in range(100):
        export.kernel("solve", 1000 * number, 900)
    for number in range(120):
        export.add("COMPOSITE_EVENTS", id=number, start=1000 * number, globalTid=export.thread(), cpuCycles=1)
        export.add("SAMPLING_CALLCHAINS", id=number, stackDepth=0, **frame)
    report = report_on(sandbox, export)
    assert report["summary"]["verdict"].startswith("The GPU is idle for 10% of the 99.9 ms")
    assert (report["findings"], report["causes"]) == ([], [])


def test_gpu_metrics_become_counters(sandbox):
    export = Export()
    export.launch("solve", 100, 200, 5000, device=2)
    type_id = 1 << 48 | 1 << 32 | 2
    for metric, (name, value) in enumerate([("SMs Active [Throughput %]", 80), ("Pixel Warps in Flight [Avg]", 5)]):
        export.add("TARGET_INFO_GPU_METRICS", typeId=type_id, metricId=metric, metricName=name)
        for timestamp in range(-100, 5200, 100):
            export.add("GPU_METRICS", timestamp=timestamp, typeId=type_id, metricId=metric, value=value)
    (kernel,) = report_on(sandbox, export)["kernels"]
    assert kernel["counters"] == {"sm_active": pytest.approx(80)}


def test_the_environment_and_the_arguments_reach_no_output(sandbox):
    export = steps()
    for name, value in [("COMMAND", "./train"), ("ARGUMENT_0", "--key=hush1"), ("ENVIRONMENT_VARIABLE", 'KEY="hush2"')]:
        export.add("META_DATA_CAPTURE", name=f"PROCESS_0:{name}", value=value)
    assert report_on(sandbox, export)["run"]["command"] == "./train <hidden>"
    for output in "out.json", "out.html":
        sandbox.zprof("export", "in.sqlite", "-o", output)
        assert "hush" not in (sandbox.directory / output).read_text()
    shown = sandbox.zprof("report", "--json", "in.sqlite", ZPROF_ARGUMENTS="all").stdout
    assert "./train --key=hush1" in shown and "hush2" not in shown


@pytest.mark.parametrize("has_room", [True, False])
def test_a_long_export_is_read_in_batches_and_loses_nothing(sandbox, has_room):
    export = Export()
    end = export.step(10, kernels=100, length=10)
    export.nvtx("crossing", 500, end, domainId=2)
    export.nvtx("range", 20, end, kind=60)
    path = export.save(sandbox.directory / "in.sqlite")
    repeat(path, 1600)
    with sqlite3.connect(path) as database:
        database.execute(
            "insert into NVTX_EVENTS (start, end, globalTid, eventType, text) values (1, 1e10, ?, 59, 'all')",
            [export.thread()],
        )
    report = json.loads(sandbox.zprof("report", "--json", path, TMPDIR="." if has_room else "absent").stdout)
    calls = {path.split("/")[-1]: count for path, count in zone_field(report, "calls").items()}
    assert calls == {"all": 1, "step": 1600, "crossing": 1600, "range": 1600}
    assert zone_field(report, "gpu_ns")["all"] == 1600 * 100 * 10_000
    assert report["run"]["dropped"] == 0 and sandbox.files() == ["in.sqlite"]


def with_sql(statements):
    def change(path):
        with sqlite3.connect(path) as database:
            database.executescript(statements)
        database.close()
        return path.read_bytes()

    return change


ENDLESS = "with recursive n(start) as (select 1 union all select start from n) select * from n"


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda path: path.read_bytes()[:-5000], "cut short: it has"),
        (lambda path: path.read_bytes()[:50], "cut short"),
        (lambda path: gzip.compress(path.read_bytes())[:-100], "gzip data is cut short"),
        (lambda path: path.read_bytes()[:-8192] + b"\xff" * 8192, "damaged"),
        (lambda path: path.read_bytes() + bytes(8192), "not written to its end"),
        (with_sql("drop table StringIds"), "neither an export"),
        (with_sql(f"alter table {KIND}KERNEL rename column deviceId to other"), "KERNEL has no column deviceId"),
        (with_sql("update NVTX_EVENTS set end = 1 << 62"), "out of range"),
        (with_sql(f"drop table NVTX_EVENTS; create view NVTX_EVENTS as {ENDLESS}"), "far more work"),
    ],
)
def test_a_bad_export_gets_one_line(sandbox, damage, cause):
    (sandbox.directory / "bad").write_bytes(damage(steps().save(sandbox.directory / "in.sqlite")))
    assert cause in refusal(sandbox, "report", "bad")


def test_processes_without_ranks_meet_at_their_barrier(sandbox):
    export = Export()
    for export.pid, work in (100, 10_000), (101, 40_000), (102, 10_000):
        for begin in range(1000, 1_000_000, 50_100):
            export.nvtx("assemble", begin, work)
            export.nvtx("solve", begin + work, 10_000)
            export.nvtx("barrier", begin + work + 10_000, 40_050 - work)
    causes = {cause["name"]: cause["saving_share"] for cause in report_on(sandbox, export)["causes"]}
    assert causes == pytest.approx({"assemble": 0.4, "solve": 0.1}, abs=0.02)


def test_a_wait_for_input_goes_to_the_thread_that_makes_it(sandbox):
    export = Export()
    for begin in range(1000, 1_000_000, 40_020):
        export.nvtx("decode", begin, 40_000, tid=101)
        export.nvtx("learn", begin + 50, 12_000)
        export.nvtx("next_batch", begin + 12_060, 28_000)
    report = report_on(sandbox, export)
    assert "Bound by its input" in report["summary"]["message"]
    assert {cause["name"]: cause["saving_share"] for cause in report["causes"]} == pytest.approx(
        {"decode": 0.5}, abs=0.03
    )


def exported_with(export, **parameters):
    for name, value in parameters.items():
        export.add("META_DATA_EXPORT", name=f"EXPORT_PARAM_{name}", value=value)
    return export


@pytest.mark.parametrize(
    ("times", "begins"),
    [
        ("|50000000,56090000|", [50_000, 52_030, 54_060]),
        ("|80000000,84060000| |50000000,52030000|", [50_000, 80_000, 82_030]),
        ("|50000000,54000000| |52000000,9223372036854775807]", [50_000, 52_030, 54_060]),
    ],
)
def test_a_range_counts_only_inside_the_windows_of_an_export(sandbox, times, begins):
    export = Export()
    export.nvtx("epoch", 1000, 99_000)
    for begin in begins:
        export.step(begin, kernels=2)
    report = report_on(sandbox, exported_with(export, TIMES_TO_EXPORT=times))
    summary = report["summary"]
    assert (summary["startup_ns"] + summary["steady_ns"]) / 1e6 == pytest.approx(6.09, abs=0.1)
    assert total(report["kernels"], "total_ns") == 6_000_000


def test_times_on_the_wall_clock_read_as_any_others(sandbox):
    plain = report_on(sandbox, steps())
    export = exported_with(steps(), TIME_NORMALIZE="true")
    for row in (row for rows in export.tables.values() for row in rows if "start" in row):
        row.update(start=row["start"] + EPOCH_NS, end=row["end"] + EPOCH_NS)
    (sandbox.directory / "in.sqlite").unlink()
    report = report_on(sandbox, export)
    assert (report["summary"], report["zones"]) == (plain["summary"], plain["zones"])


def test_an_export_that_did_not_finish(sandbox):
    for name, export in ("empty", Export()), ("partial", steps()):
        del export.tables["META_DATA_EXPORT"]
        export.save(sandbox.directory / name)
    assert "did not finish" in refusal(sandbox, "report", "empty")
    assert "events may be missing" in sandbox.zprof("report", "partial").stderr


def test_a_report_is_exported_by_the_users_nsys(sandbox):
    tools, runs = sandbox.directory / "tools", sandbox.directory / "runs"
    tools.mkdir(), runs.mkdir()
    source = steps().save(sandbox.directory / "source")
    (runs / "a.nsys-rep").write_bytes(b"NVIDIA Tegra Profiler Report 2026")
    assert "`nsys export --type sqlite 'runs/a.nsys-rep'`" in refusal(sandbox, "report", "runs", PATH=tools)
    (tools / "nsys").write_text(
        f'#!/bin/sh\nwhile [ "$1" != --output ]; do shift; done\n/bin/cp {source} "$2"\nexit $FAIL'
    )
    (tools / "nsys").chmod(0o755)
    assert "solve0" in sandbox.zprof("report", "runs/a.nsys-rep", PATH=tools, TMPDIR=runs).stdout
    assert "`nsys export` failed" in refusal(sandbox, "report", "runs", PATH=tools, TMPDIR=runs, FAIL=1)
    assert [path.name for path in runs.iterdir()] == ["a.nsys-rep"]
    source.rename(runs / "a.sqlite")
    assert "solve0" in sandbox.zprof("report", "runs", PATH=tools, FAIL=1).stdout


@pytest.mark.skipif(not FIGURES, reason="ZPROF_TEST_DATA names no folder of real traces")
@pytest.mark.parametrize("name", FIGURES or [None])
def test_a_real_file_has_its_reference_figures(sandbox, name):
    report, figures = report_of(sandbox, REAL / name), FIGURES[name]
    assert total(report["kernels"], "calls") == figures["kernels"] + figures["whole_graphs"]
    assert total(report["devices"], "copies") == figures["copies"]
    assert total(report["devices"], "busy_ns") == pytest.approx(figures["gpu_busy_ns"], rel=0.01)
