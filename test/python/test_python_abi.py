"""The Python module's functions over the C ABI."""

import shutil

import pytest
from double.harness import DEVICE_NAME, DOUBLE, double_variables
from harness import LIBRARY
from python.scripts import NO_BACKEND, run_python

pytestmark = pytest.mark.parametrize("preload", [None, LIBRARY], ids=["imported", "preloaded"])


def test_events_reach_the_trace(sandbox, preload):
    script = """
        import nvtx
        zprof.thread_name("main")
        zprof.set_metadata("model_path", "ünïcode.usd")
        job = zprof.range_begin("job")
        with zprof.zone("frame", is_root=True), zprof.zone("tinted", color=0x102030), nvtx.annotate("by NVTX"):
            zprof.mark("moment")
            zprof.counter("bodies", 3)
        zprof.zone("decorated")(zprof.range_end)(job)
        zprof.zone_begin("paired")
        zprof.zone_end()
    """
    run_python(sandbox, script, LD_PRELOAD=preload)
    trace = sandbox.trace()
    paths = [("decorated",), ("frame",), ("frame", "tinted"), ("frame", "tinted", "by NVTX"), ("paired",)]
    assert sorted(zone["path"] for zone in trace.zones()) == paths
    assert trace.zone("frame")["args"]["root"] and trace.zone("tinted")["args"]["color"] == "#102030"
    assert [event["name"] for phase in "beiC" for event in trace.select(phase)] == ["job", "job", "moment", "bodies"]
    assert list(trace.select("C")[0]["args"].values()) == [3]
    assert "main" in trace.thread_names().values() and "ünïcode.usd" in trace.path.read_text()


def test_settings_capture_and_flush(sandbox, preload):
    script = """
        def error_of(*arguments):
            try:
                zprof.set_config(*arguments)
            except Exception as error:
                return type(error).__name__

        profiler = Profiler(ProfilerCfg())
        with profiler.section("before there is a backend"):
            result = [error_of("backend", "bogus"), error_of("output", "set.json"), error_of("capture", "api")]
        zprof.mark("before")
        zprof.start()
        with profiler.section("captured"):
            pass
        zprof.stop()
        zprof.flush()
        result += [error_of("warmup", 2), zprof.get_config("output"), zprof.get_config("bogus")]
        os.rename("set.json", "flushed.json")
    """
    result, _ = run_python(sandbox, script, LD_PRELOAD=preload, **NO_BACKEND)
    assert result == ["ValueError", None, None, "RuntimeError", str(sandbox.directory / "set.json"), None]
    trace = sandbox.trace("flushed.json")
    assert (trace.counts(), trace.select("i"), trace.other["unmatched_ends"]) == ({"captured": 1}, [], 0)


def test_the_last_instance_writes(sandbox, preload):
    script = """
        with zprof.instance():
            zprof.mark("inside")
        result = os.path.exists("trace.json")
    """
    assert run_python(sandbox, script, LD_PRELOAD=preload)[0] is True


def test_report_so_far_and_reset(sandbox, preload):
    script = """
        def calls():
            return {zone["path"][-1]: zone["calls"] for zone in zprof.report()["zones"] if zone["calls"]}
        for _ in range(3):
            with zprof.zone("early"):
                pass
        result = [calls(), "early" in zprof.report_table()]
        zprof.reset_statistics()
        with zprof.zone("late"):
            pass
        result.append(calls())
    """
    assert run_python(sandbox, script, LD_PRELOAD=preload)[0] == [{"early": 3}, True, {"late": 1}]


def test_with_no_backend_nothing_happens(sandbox, preload):
    script = """
        with zprof.zone("zone"):
            zprof.device_sync()
        zprof.flush()
        result = [zprof.report()["zones"], zprof.devices()]
    """
    assert run_python(sandbox, script, LD_PRELOAD=preload, **NO_BACKEND) == ([[], []], "")
    assert sandbox.files() == []


def test_devices_and_gpu_work_on_the_double(sandbox, preload):
    script = f"""
        cudart, memory = ctypes.CDLL("{DOUBLE}/cudart13/libcudart.so.13"), ctypes.c_void_p()
        result = [zprof.devices()]
        with zprof.zone("upload"):
            assert cudart.cudaMalloc(ctypes.byref(memory), ctypes.c_size_t(64)) == 0
            assert cudart.cudaMemcpy(memory, bytes(64), ctypes.c_size_t(64), 1) == 0
        result.append([device["name"] for device in zprof.devices()])
    """
    result, _ = run_python(sandbox, script, LD_PRELOAD=preload, **double_variables())
    assert result == [[], [DEVICE_NAME] * 2]
    assert sum(sandbox.trace().counts("gpu_memcpy").values()) == 1


def test_only_one_copy_of_the_library_is_loaded(sandbox, preload):
    copy = preload and shutil.copy(LIBRARY, sandbox.directory)
    script = """
        mapped = {line.split()[-1] for line in open("/proc/self/maps") if "libzprof" in line}
        result = [zprof.library_path(), *mapped]
    """
    assert run_python(sandbox, script, LD_PRELOAD=copy)[0] == [str(copy or LIBRARY)] * 2
