"""Traces of PyTorch's profiler. Those that read real ones need ZPROF_TEST_DATA: a folder of traces, with the figures of
each in expected.json."""

import json
import re
import sys

import pytest
from cli.cli_support import report_of, zone_field
from harness import BUILD, REAL_TRACES
from traces.kineto import event, kineto_step, on_gpu, on_host
from traces.support import edge, exported, largest_inner_share, report_on, slice_of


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


def test_an_export_keeps_what_trace_analysis_needs(sandbox):
    report_on(sandbox, [event for step in range(4, 7) for event in kineto_step(step)])
    assert exported(sandbox).counts("cpu_op") == {"aten::mm": 3}
    script = """
from hta.trace_analysis import TraceAnalysis
analysis = TraceAnalysis({0: "trace.json"}, ".", include_last_profiler_step=True)
print(*analysis.get_profiler_steps(), analysis.get_temporal_breakdown(visualize=False)["compute_time(us)"][0])
"""
    result = sandbox.run(sys.executable, "-c", script, LD_PRELOAD=None, PYTHONPATH=BUILD / "deps/hta")
    assert [float(word) for word in result.stdout.splitlines()[-1].split()] == [4, 5, 6, pytest.approx(210, abs=3)]


def test_rocm_has_sizes_on_its_calls(sandbox):
    events = [
        on_host("cpu_op", "aten::copy_", 0, 100),
        on_host("cuda_runtime", "hipMemcpyWithStream", 10, 20, correlation=1, size="8192", kind="1", stream="0x0"),
        on_gpu("gpu_memcpy", "Memcpy HtoD (Host -> Device)", 15, 5, correlation=1, kind="HtoD"),
        on_host("cuda_runtime", "hipExtModuleLaunchKernel", 40, 5, correlation=2),
        on_gpu("kernel", "gemm", 50, 30, correlation=2),
    ]
    (zone,) = report_on(sandbox, events)["zones"]
    assert [zone[key] for key in ("launches", "copies", "copy_bytes", "gpu_ns")] == [1, 1, 8192, 35000]
    assert exported(sandbox).select("X", cat="gpu_memcpy")[0]["args"]["bytes"] == 8192


def test_sync_records_become_handles(sandbox):
    def sync(correlation, **arguments):
        return on_gpu("cuda_sync", "Sync", 0, 1, correlation=correlation, context=1, **arguments)

    names = ["LaunchKernel", "EventRecord", "StreamWaitEvent", "LaunchKernel", "EventSynchronize", "StreamSynchronize"]
    names += ["DeviceSynchronize", "StreamSynchronize"]
    events = [on_host("cuda_runtime", f"cuda{name}", 9 * at, 5, correlation=at) for at, name in enumerate(names, 1)]
    events += [on_gpu("kernel", "k", 9 * at + 6, 1, correlation=at, stream=at, context=1) for at in (1, 4)]
    recorded = {"wait_on_stream": 1, "wait_on_cuda_event_record_corr_id": 2}
    events += [sync(3, stream=4, **recorded), sync(5, stream=-1, **recorded), sync(6, stream=4), sync(7, stream=-1)]
    report_on(sandbox, events)
    calls = sorted(exported(sandbox).select("X", cat="cuda_runtime"), key=lambda call: call["begin"])
    streams, handles = ([call["args"].get(key) for call in calls] for key in ("stream handle", "event handle"))
    first, second, event = streams[0], streams[3], handles[1]
    assert len({first, second, None}) == 3
    assert event
    assert streams == [first, first, second, second, None, second, None, None]
    assert handles == [None, event, event, None, event, None, None, None]


def test_only_a_collectives_arguments_are_kept(sandbox):
    sizes = {"Collective name": "allreduce", "In msg nelems": 1024, "dtype": "Float", "Group size": 2}
    events = [on_host("cpu_op", "record_param_comms", 0, 9, **sizes), on_host("cpu_op", "aten::mm", 10, 9)]
    report_on(sandbox, [{**event, "args": {**event["args"], "Ev Idx": 5}} for event in events])
    assert [event["args"] for event in exported(sandbox).select("X")] == [sizes, {}]


def test_real_traces_give_their_reference_figures(sandbox):
    if not REAL_TRACES:
        pytest.skip("ZPROF_TEST_DATA names no folder of real traces")
    for name, expected in json.loads((REAL_TRACES / "expected.json").read_text()).items():
        report = report_of(sandbox, REAL_TRACES / name)
        for key, field in [("kernels", "kernels"), ("kernel_total_ns", "kernel_ns"), ("gpu_busy_ns", "busy_ns")]:
            assert sum(device[field] for device in report["devices"]) == expected[key], (name, key)
        assert report["frames"]["launches"] == expected["launch_calls"], name
        assert largest_inner_share(report) <= 1, name
        if expected["steps"]:
            (step,) = (zone for zone in report["zones"] if zone["path"][-1] == "ProfilerStep")
            assert (report["frames"]["count"], step["gpu_ns"]) == (expected["steps"], sum(expected["step_gpu_ns"])), (
                name
            )


@pytest.mark.parametrize("category", ["user_annotation", "cpu_op"])
def test_steps_without_arguments_are_frames(sandbox, category):
    report = report_on(sandbox, [slice_of(f"ProfilerStep#{step}", step * 100, 90, cat=category) for step in range(3)])
    assert [report["frames"][key] for key in ("source", "name", "count")] == ["root", "ProfilerStep", 3]


def test_without_a_schedule_the_optimizer_is_offered_for_frames(sandbox):
    name = "Optimizer.step#SGD.step"
    report = report_on(sandbox, [on_host("user_annotation", name, step * 100, 10) for step in range(4)])
    assert report["run"]["notes"] == [f"For figures per frame, add --frame '{name}'."]
    assert report_of(sandbox, "in.json", "--frame", name)["frames"]["count"] == 3


def save_cycle(sandbox, rank, cycle, step_us, work_us):
    """As tensorboard_trace_handler does for each cycle of a schedule."""
    events = []
    for step in range(3 * cycle, 3 * cycle + 3):
        events.append(on_host("user_annotation", f"ProfilerStep#{step}", step * 10_000, step_us))
        events.append(on_host("user_annotation", "work", step * 10_000 + 1, work_us))
    trace = {"distributedInfo": {"rank": rank}, "traceEvents": [{**event, "pid": rank + 1} for event in events]}
    (sandbox.directory / f"rank{rank}.{cycle}.pt.trace.json").write_text(json.dumps(trace))


def test_the_cycles_of_a_rank_do_not_hide_its_lead(sandbox):
    for rank in range(3):
        for cycle in range(2):
            save_cycle(sandbox, rank, cycle, 9000, 8000 if rank == 1 else 2000)
    straggler = report_of(sandbox, ".")["straggler"]
    assert (straggler["rank"], straggler["zone"]) == (1, ["ProfilerStep", "work"])


def test_the_slowest_frames_name_their_rank(sandbox):
    for rank, step_us in enumerate((3000, 4000)):
        save_cycle(sandbox, rank, 0, step_us, 100)
    assert "slowest: 4.00 ms (frame 1, rank 1)" in sandbox.zprof("report", ".").stdout
    assert "slowest: 4.00 ms (frame 1), " in sandbox.zprof("report", "rank1.0.pt.trace.json").stdout


@pytest.mark.parametrize("flags", [[], ["--flat"], ["--top", "50"], ["--sort", "p50"]])
def test_a_trace_and_its_saved_report_give_one_table(sandbox, flags):
    events = [event for step in range(3) for event in kineto_step(step)]
    events += [slice_of("aten::add", 500 + step * 1000, 60 + step) for step in range(3)]
    events += [edge("B", "open", 5, tid=2), edge("b", "range", 7, id=1), edge("e", "range", 99, id=1)]
    (sandbox.directory / "saved.json").write_text(json.dumps(report_on(sandbox, events)))
    assert sandbox.zprof("report", "in.json", *flags).stdout == sandbox.zprof("report", "saved.json", *flags).stdout


def test_pythons_wrappers_leave_the_rows_to_what_they_call(sandbox):
    names = ["train.py(9): main", *(f"wrap.py({line}): call" for line in range(1, 30)), "net.py(4): forward"]
    events = [on_host("python_function", name, depth, 9000 - 2 * depth) for depth, name in enumerate(names)]
    report_on(sandbox, [*events, on_host("cpu_op", "mm", 100, 5000), on_host("cpu_op", "relu", 6000, 2000)])

    def rows(*flags):
        table = sandbox.zprof("report", "in.json", *flags).stdout.split("\nZone")[1].split("\n\n")[0]
        return [re.match(r" *\S.*?(?=  )", line)[0] for line in table.splitlines()[1:]]

    assert rows() == ["train.py(9): main", "  > net.py(4): forward", "    mm", "    relu"]
    assert len(rows("--top", "5")) == len(names) + 2


@pytest.mark.parametrize("ranks", [1, 2])
def test_a_slow_cycle_of_every_rank_makes_no_straggler(sandbox, ranks):
    for rank in range(ranks):
        for cycle, step_us in enumerate((3000, 3000, 5000)):
            save_cycle(sandbox, rank, cycle, step_us, 2000)
    assert report_of(sandbox, ".")["straggler"] is None


@pytest.mark.parametrize("start", [1_700_000_000_000_000, 5_000_000_000])
@pytest.mark.parametrize(
    ("category", "loss"),
    [("kernel", "gpu_bad_timestamps"), ("gpu_memcpy", "gpu_bad_timestamps"), ("cuda_runtime", "dropped")],
)
@pytest.mark.parametrize("has_end", [False, True])
def test_a_record_with_no_time_is_left_out_and_counted(sandbox, start, category, loss, has_end):
    events = [on_host("cpu_op", "aten::mm", start, 900), on_gpu("kernel", "gemm", start + 10, 800, correlation=1)]
    untimed = on_host if category == "cuda_runtime" else on_gpu
    events.append(untimed(category, "untimed", 0, start + 500 if has_end else 0, correlation=2))
    run = report_on(sandbox, events)["run"]
    assert (round(run["duration_ns"] / 1000), run[loss], run["emitted"]) == (900, 1, 3)


def test_a_trace_may_begin_at_zero(sandbox):
    events = [on_gpu("kernel", "gemm", ts, 800, correlation=1 + ts) for ts in (0, 2_000_000, 4_000_000)]
    assert report_on(sandbox, events)["kernels"][0]["calls"] == 3
    events = [on_host("cpu_op", "main", 0, 900_000_000), on_host("cpu_op", "save", 800_000_000, 5)]
    assert len(report_on(sandbox, events)["zones"]) == 2


@pytest.mark.parametrize(
    ("pid_step", "id_step"), [(1, 1000), (1, 0), (0, 1000)], ids=["apart", "same ids", "one GPU 0"]
)
def test_ranks_that_were_merged_into_one_file_keep_their_gpu_work(sandbox, pid_step, id_step):
    events = []
    for rank, length in enumerate([100, 300]):
        name = {"ph": "M", "name": "process_name", "pid": 500 + rank, "args": {"name": f"RANK {1 - rank} - CPU"}}
        events.append(name)
        for step in range(1, 4):
            ids = {"correlation": step + rank * id_step, "device": 0, "stream": 7}
            events.append(event("cuda_runtime", "cudaLaunchKernel", 1000 * step, 5, 500 + rank, 1, **ids))
            events.append(event("kernel", "gemm", 1000 * step + 10, length, rank * pid_step, 7, **ids))
    processes = report_on(sandbox, events)["processes"]
    assert [(row["rank"], row["pid"], row["gpu_ns"]) for row in processes] == [(0, 501, 900_000), (1, 500, 300_000)]
