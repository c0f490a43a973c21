"""The GPU timeline, on the test double: exact counts and attribution."""

import json
import signal
import time

import pytest
from cuda.support import (
    INTEGRATE,
    MIB,
    REDUCE,
    SAXPY,
    US,
    calls,
    command,
    gpu_time,
    launches_and_work,
    losses,
    mebibytes,
    run,
    slices,
    stats,
    trace_of,
    variables,
    work,
)
from double.harness import CLOCK_STEP, DEVICE_NAME, DOUBLE, PROGRAMS
from harness import LIBRARY, TIMEOUT

BASIC_GPU_TIME = {"upload": 2 * 66536, "step": 1750 * US, "step/solve": 1250 * US, "download": 1256}


def check_basic(trace):
    assert trace.other["gpu"] == "ok" and not losses(trace)
    assert trace.counts("kernel") == {SAXPY: 5, INTEGRATE: 5, REDUCE: 5}
    assert gpu_time(trace) == BASIC_GPU_TIME
    pairs = launches_and_work(trace)
    assert len(pairs) == 18 and len({item["tid"] for _, item in pairs}) == 1
    for call, kernel in pairs[2:-1]:
        assert call["args"]["kernel"] == kernel["name"]
        assert call["path"][:-1] == (("step",) if kernel["name"] == SAXPY else ("step", "solve"))
        for key, value in {"grid": [4, 2, 1], "block": [128, 1, 1], "shared memory": 256}.items():
            assert call["args"][key] == kernel["args"][key] == value
        assert kernel["args"]["registers per thread"] == 32


@pytest.mark.parametrize("program", PROGRAMS)
def test_every_kind_of_caller(sandbox, program):
    trace = trace_of(sandbox, f"{program} basic")
    check_basic(trace)
    assert {call["cat"] for call in calls(trace)} == {"cuda_driver" if program == "driver-only" else "cuda_runtime"}
    assert program == "driver-only" or len(calls(trace)) == 21
    assert (stats(sandbox)["context_syncs"], stats(sandbox)["stream_syncs"]) == (1, 0)
    (sync,) = [call for call in calls(trace) if call["name"].endswith("Synchronize")]
    assert slices(trace, "kernel")[-1]["end"] < sync["end"]


QUIRKS = [
    {"ZPROF_CUPTI": DOUBLE / "cupti12/libcupti.so.12", "launch_cbid": 211},
    {"launch_cbid": "both", "distinct_ids": 1},
    {"distinct_ids": 1, "first_correlation": 4294967280},
    {"omit_first_enter": 1, "unknown_cbids": 1},
    {"early_records": 1},
    {"unknown_kinds": 1, "long_records": 1, "reused_names": 1, "buffer_records": 3},
    {"skew_ns": -300000},
    {"skew_ns": 300000},
]


@pytest.mark.parametrize("program", ["static", "shared13"])
@pytest.mark.parametrize("quirk", QUIRKS, ids=lambda quirk: "+".join(quirk))
def test_what_cupti_may_do_changes_nothing(sandbox, program, quirk):
    check_basic(trace_of(sandbox, f"{program} basic", **quirk))


@pytest.mark.parametrize("modes", [{}, {"omit_first_enter": 1, "distinct_ids": 1}])
def test_a_launch_that_starts_cuda_keeps_its_zone(sandbox, modes):
    trace = trace_of(sandbox, "shared13 launches", **modes)
    assert len(launches_and_work(trace)) == 3
    assert gpu_time(trace) == {"chevrons": 100 * US, "plain": 100 * US, "extended": 100 * US}


def test_copies(sandbox):
    trace = trace_of(sandbox, "static copies")
    assert {item["args"]["bytes"] // 1024: (call["name"], item["name"]) for call, item in launches_and_work(trace)} == {
        1: ("cudaMemcpy", "Memcpy HtoD (Pageable -> Device)"),
        2: ("cudaMemcpy", "Memcpy DtoH (Device -> Pageable)"),
        4: ("cudaMemcpyAsync", "Memcpy HtoD (Pinned -> Device)"),
        8: ("cudaMemcpyAsync", "Memcpy DtoH (Device -> Pinned)"),
        16: ("cudaMemcpyAsync", "Memcpy DtoD (Device -> Device)"),
        32: ("cudaMemcpyPeer", "Memcpy PtoP (Device -> Device)"),
        64: ("cudaMemcpyPeerAsync", "Memcpy PtoP (Device -> Device)"),
        128: ("cudaMemset", "Memset (Device)"),
        256: ("cudaMemsetAsync", "Memset (Device)"),
    }
    peers = [item["args"] for item in work(trace) if "PtoP" in item["name"]]
    assert {(peer["bytes"], peer["fromDevice"], peer["toDevice"]) for peer in peers} == {(32768, 0, 1), (65536, 1, 0)}


def test_threads_streams_devices_and_their_names(sandbox):
    trace = trace_of(sandbox, "static threads")
    assert gpu_time(trace) == {f"worker {index}": 250 * (index + 1) * US for index in range(4)}
    tracks = trace.thread_names()
    processes = {event["pid"]: event["args"]["name"] for event in trace.select("M", "process_name")}
    pairs = launches_and_work(trace)
    assert len(pairs) == 100
    for call, kernel in pairs:
        index = int(call["path"][0][-1])
        assert tracks[kernel["tid"]] == f"queue {index} (stream {13 + index // 2})"
        assert processes[kernel["pid"]].startswith(["GPU 0: left", "GPU 1: right"][index % 2])
    devices = sorted(trace.document["deviceProperties"], key=lambda device: device["id"])
    assert [(device["name"], device["totalGlobalMem"], device["numSms"]) for device in devices] == [
        (DEVICE_NAME, 16384 * MIB, 16)
    ] * 2


def test_equal_stream_ids_of_two_contexts_stay_apart(sandbox):
    trace = trace_of(sandbox, "driver-only contexts")
    assert gpu_time(trace) == {"first": 4000 * US, "second": 8000 * US}
    assert len({item["tid"] for item in work(trace)}) == 2


@pytest.mark.parametrize("program", ["static", "per-thread"])
def test_a_graph_replayed_100_times(sandbox, program):
    trace = trace_of(sandbox, f"{program} graph")
    assert trace.counts("kernel") == {SAXPY: 100, INTEGRATE: 100, REDUCE: 100}
    assert {call["name"] for call, _ in launches_and_work(trace)} == {"cudaGraphLaunch"}
    assert [zone["args"]["gpu_ns"] for zone in slices(trace, "gpu_user_annotation")] == [60 * US] * 100
    assert [launch["args"]["captured"] for launch in calls(trace, "cudaLaunchKernel")] == [True] * 3


def test_every_kind_of_graph_node(sandbox):
    trace = trace_of(sandbox, "driver-only graph")
    assert [item["cat"] for _, item in launches_and_work(trace)] == ["gpu_memset", "kernel", "gpu_memcpy"] * 10


@pytest.mark.parametrize("program", ["scenes", "scenes-static"])
def test_a_capture_covers_the_streams_that_join_it_and_no_others(sandbox, program):
    trace = trace_of(sandbox, f"{program} forked-capture")
    assert ["captured" in launch["args"] for launch in calls(trace, "cudaLaunchKernel")] == [True, True, False, False]
    assert gpu_time(trace) == {"capture": US, "after": US}


def test_a_thread_with_no_zone_borrows_one(sandbox):
    trace = trace_of(sandbox, "static backward")
    assert gpu_time(trace) == {"forward": 300 * US, "backward": 1200 * US}
    assert [item["name"] for item in work(trace) if "unattributed" in item["args"]] == [INTEGRATE]


def test_overlapping_kernels_all_stay_visible(sandbox):
    kernels = slices(trace_of(sandbox, "static overlap"), "kernel")
    assert [kernel["end"] - kernel["begin"] for kernel in kernels] == [200_000 * US, 30_000 * US, 2000 * US]
    assert len({kernel["tid"] for kernel in kernels}) == 3


def test_polling_does_not_push_a_queued_launch_out(sandbox):
    assert gpu_time(trace_of(sandbox, "scenes polling")) == {"queued": US}


@pytest.mark.parametrize("cap", [None, "4M"])
def test_a_record_that_comes_very_late_finds_its_zone(sandbox, cap):
    settings = {"ZPROF_OUTPUT": None, "OVPHYSX_PROFILER": None, "ZPROF_REPORT": "report.json", "ZPROF_MAX_SIZE": cap}
    run(sandbox, "scenes late-record", **settings)
    zones = json.loads((sandbox.directory / "report.json").read_text())["zones"]
    assert {zone["path"][0]: zone["gpu_ns"] for zone in zones} == {"withheld": 1000 * US, "short": 5500 * US}


def test_many_launches_lose_nothing(sandbox):
    trace = trace_of(sandbox, "static many 10000")
    assert gpu_time(trace) == {"many": 10000 * US}
    assert len({item["tid"] for item in work(trace)}) == 1


def test_memory_in_use_and_its_peak(sandbox):
    trace = trace_of(sandbox, "static memory")
    assert mebibytes(trace, "Device memory in use") == [1, 3, 2, 6, 2, 0, 16]
    assert mebibytes(trace, "Device memory at peak") == [1, 3, 6, 16]
    assert mebibytes(trace, "Pinned memory in use") == [8, 0]


def test_a_reset_frees_the_memory_and_keeps_the_work(sandbox):
    trace = trace_of(sandbox, "shared13 reset")
    assert gpu_time(trace) == {"before": 300 * US, "after": 200 * US}
    assert mebibytes(trace, "Device memory in use") == [1, 0]


@pytest.mark.parametrize("program", ["static", "shared13"])
def test_only_the_windows_launches_have_gpu_work(sandbox, program):
    trace = trace_of(sandbox, f"{program} profiler-api", ZPROF_CAPTURE="api", distinct_ids=1)
    assert gpu_time(trace) == {"captured": 300 * US} and len(work(trace)) == 3
    assert len(calls(trace)) == 6 and not any("clipped" in call["args"] for call in calls(trace))


def test_work_goes_with_its_launch_and_memory_is_counted_from_before_the_window(sandbox):
    trace = trace_of(sandbox, "scenes windows", ZPROF_CAPTURE="api")
    assert [item["name"] for _, item in launches_and_work(trace)] == [REDUCE, INTEGRATE]
    assert mebibytes(trace, "Device memory in use") == [4, 5]


def test_a_window_that_never_opens_writes_nothing(sandbox):
    run(sandbox, "static basic", ZPROF_CAPTURE="api")
    assert sandbox.files() == ["stats.json"]


@pytest.mark.parametrize("seconds", [3600, -3600])
def test_a_step_of_the_real_time_clock_moves_no_kernel(sandbox, seconds):
    trace = trace_of(sandbox, f"static clock-step {seconds}", LD_PRELOAD=f"{LIBRARY}:{CLOCK_STEP}")
    kernels, syncs = work(trace), calls(trace, "cudaDeviceSynchronize")
    assert len(kernels) == 5
    assert kernels[2]["end"] < syncs[0]["end"] < kernels[3]["begin"] < kernels[4]["end"] < syncs[1]["end"]


def test_binding_from_code_after_cuda_has_started(sandbox):
    trace = trace_of(sandbox, f"static late {LIBRARY}", LD_PRELOAD=None, OVPHYSX_PROFILER=None)
    assert trace.counts("kernel") == {REDUCE: 5} and gpu_time(trace) == {"late": 1000 * US}
    assert trace.document["deviceProperties"][0]["name"] == DEVICE_NAME
    assert stats(sandbox)["injections"] == 0


def test_a_flush_and_the_last_instance_fetch_the_records(sandbox):
    run(sandbox, "scenes flush", status=-signal.SIGKILL)
    assert (len(work(sandbox.trace("flushed.json"))), len(work(sandbox.trace()))) == (1, 2)


def test_a_killed_run_keeps_its_kernels(sandbox):
    with sandbox.start(*command("static sleep"), **variables({})) as process:
        try:
            assert process.stdout.readline() == "ready\n"
            deadline = time.monotonic() + TIMEOUT
            while not work(sandbox.recover()) and time.monotonic() < deadline:
                time.sleep(0.1)
        finally:
            process.kill()
    trace = sandbox.recover()
    assert gpu_time(trace) == {"finished": 1000 * US} and not losses(trace)
    assert trace.zone("asleep")["args"]["unfinished"]


def test_underscore_exit_fetches_the_records(sandbox):
    assert gpu_time(trace_of(sandbox, "static quick-exit")) == {"finished": 300 * US}


def test_the_flush_thread_does_not_outlive_main(sandbox):
    assert len(work(trace_of(sandbox, "scenes thread-exit"))) == 1


def test_a_forked_child_leaves_cupti_alone(sandbox):
    trace = trace_of(sandbox, "shared13 fork")
    assert gpu_time(trace) == {"before": 300 * US, "after": 200 * US}
    (name,) = set(sandbox.files()) - {"trace.json", "stats.json"}
    child = sandbox.trace(name)
    assert [(call["path"], call["args"]["result"]) for call in calls(child)] == [
        (("child", "cudaDeviceSynchronize"), 3)
    ]
    assert child.other["gpu"] != "ok"


def test_devices_are_asked_for_if_the_driver_described_them_before_it_loaded_zprof(sandbox):
    trace = trace_of(sandbox, "static basic", late_injection=1)
    assert [device["name"] for device in trace.document["deviceProperties"]] == [DEVICE_NAME]
