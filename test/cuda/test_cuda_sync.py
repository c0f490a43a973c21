"""ZPROF_SYNC and the C ABI's device functions, on the test double."""

import json

import pytest
from cuda.support import MIB, calls, run, slices, stats, trace_of
from double.harness import DEVICE_NAME

WITH_AND_WITHOUT_CUPTI = pytest.mark.parametrize(
    "settings", [{}, {"ZPROF_CUPTI": "off"}, {"ZPROF_BACKEND": "nvtx"}], ids=["cupti", "off", "nvtx"]
)


@WITH_AND_WITHOUT_CUPTI
def test_a_zone_waits_for_its_work(sandbox, settings):
    assert run(sandbox, "scenes-static zone waited", ZPROF_SYNC="zones", **settings).stdout == "idle\n"


@pytest.mark.parametrize(("scene", "sync"), [("zone", None), ("zone", "pretty"), ("pretty", None), ("pretty", "zones")])
def test_nothing_waits_unless_asked(sandbox, scene, sync):
    assert run(sandbox, f"scenes {scene}", ZPROF_SYNC=sync, ZPROF_CUPTI="off").stdout == "busy\n"


def test_nvtx_ranges_cover_their_kernels_and_the_waits_are_not_recorded(sandbox):
    trace = trace_of(sandbox, "static basic", ZPROF_SYNC="zones")
    assert stats(sandbox)["context_syncs"] == 1 + 2 * len(trace.zones())
    assert len(calls(trace)) == 21
    for zone, on_gpu in zip(trace.zones("solve"), trace.select("X", "solve", "gpu_user_annotation"), strict=True):
        assert zone["begin"] < on_gpu["begin"] and on_gpu["end"] < zone["end"]
    assert len(slices(trace, "kernel")) == 15


@WITH_AND_WITHOUT_CUPTI
def test_the_pretty_sync_waits_for_its_stream(sandbox, settings):
    assert run(sandbox, "scenes pretty waited", ZPROF_SYNC="pretty", **settings).stdout == "idle\n"


@WITH_AND_WITHOUT_CUPTI
def test_another_device_is_waited_for_and_the_current_one_stays(sandbox, settings):
    assert run(sandbox, "scenes other-device", **settings).stdout == "idle\n"


@pytest.mark.parametrize("cupti", [{}, {"ZPROF_CUPTI": "off"}], ids=["cupti", "off"])
@pytest.mark.parametrize(
    ("line", "sync"),
    [
        ("static capture", "zones"),
        ("shared13 capture", "zones"),
        ("driver-only graph", "zones"),
        ("scenes-static forked-capture", "zones"),
        ("scenes-static forked-capture", "pretty"),
    ],
)
def test_no_capture_is_ruined(sandbox, line, sync, cupti):
    run(sandbox, line, ZPROF_SYNC=sync, **cupti)
    assert stats(sandbox)["ruined_captures"] == 0


@pytest.mark.parametrize(("program", "cupti"), [("scenes-static", {}), ("scenes", {"ZPROF_CUPTI": "off"})])
def test_no_capture_is_ruined_by_a_thread_that_races_it(sandbox, program, cupti):
    run(sandbox, f"{program} capture-race", ZPROF_SYNC="zones", **cupti)
    counts = stats(sandbox)
    assert counts["ruined_captures"] == 0 and counts["context_syncs"] + counts["stream_syncs"] > 0


@WITH_AND_WITHOUT_CUPTI
@pytest.mark.parametrize("sync", ["zones", "pretty"])
def test_cuda_is_never_started(sandbox, settings, sync):
    assert run(sandbox, "scenes unstarted", ZPROF_SYNC=sync, **settings).stdout == "[]\n"
    assert "stats.json" not in sandbox.files()  # the double writes it once it has started


def test_the_devices(sandbox):
    before, after = map(json.loads, run(sandbox, "scenes devices").stdout.splitlines())
    common = {"name": DEVICE_NAME, "compute_major": 9, "compute_minor": 0, "multiprocessors": 16}
    assert before == []
    assert after == [
        {"id": 0, **common, "total_bytes": 16384 * MIB, "free_bytes": 16383 * MIB},
        {"id": 1, **common, "total_bytes": 16384 * MIB, "free_bytes": None},
    ]
    assert [call["name"] for call in calls(sandbox.trace())] == ["cudaMalloc"]


@pytest.mark.parametrize(("backend", "count"), [("nvtx", 1), ("trace", 0)])
def test_the_nvtx_backend_drives_the_cuda_profiler(sandbox, backend, count):
    run(sandbox, "scenes start-stop", ZPROF_BACKEND=backend)
    assert (stats(sandbox)["profiler_starts"], stats(sandbox)["profiler_stops"]) == (count, count)
