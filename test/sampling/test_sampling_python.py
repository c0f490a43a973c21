"""Python stacks of the interpreter that runs the tests. test/real has the other versions."""

import sys

import pytest
from double.harness import double_variables
from sampling.sampled import (
    MS,
    WITHOUT_PERF,
    check_awaits,
    check_loop_holds,
    check_naps,
    check_python_job,
    check_short_lived_functions,
    need_perf,
    profile,
)

pytestmark = pytest.mark.skipif(not (3, 9) <= sys.version_info[:2] <= (3, 14), reason="this Python is not known")


def test_functions_lines_waits_and_native_frames_between(sandbox):
    report = check_python_job(sandbox, sys.executable)
    assert report.wait("rival")["kinds"]["gil"] > 20 * MS
    assert report.wait("main")["kind"] != "sleep"  # which is what `fetch` does beneath it


def test_polling_alone_gives_python_stacks(sandbox):
    assert check_python_job(sandbox, sys.executable, within=WITHOUT_PERF)["sampling"]["method"] == "polling"


def test_freed_functions_lend_no_names_and_show_no_data(sandbox):
    check_short_lived_functions(sandbox, sys.executable)


@pytest.mark.parametrize("within", [(), WITHOUT_PERF], ids=["default", "polling"])
def test_awaited_time_is_the_coroutines_and_a_server_is_idle(sandbox, within):
    check_awaits(sandbox, sys.executable, within)


@pytest.mark.parametrize("within", [(), WITHOUT_PERF], ids=["default", "polling"])
def test_long_callbacks_block_an_event_loop_and_brief_ones_do_not(sandbox, within):
    check_loop_holds(sandbox, sys.executable, within)


def test_a_function_that_sleeps_gets_none_of_its_neighbours_work(sandbox):
    need_perf()
    check_naps(sandbox, sys.executable)


def test_a_generator_keeps_its_callers(sandbox):
    need_perf()
    source = "def total(items):\n    return sum(item for item in items)\n"
    source += "def work():\n    for _ in range(300000): sum(total(row) for row in [(1, 2, 3)] * 3)\nwork()"
    (sandbox.directory / "job.py").write_text(source)
    report = profile(sandbox, sys.executable, "-S", "job.py")
    inside = sum(row["self_ns"] for row in report["functions"] if row["name"].startswith(("work", "total")))
    assert report.function("work")["total_ns"] > 0.93 * inside


WAIT_FOR_THE_GPU = """
import ctypes
cuda, memory, size = ctypes.CDLL("libcudart.so.13"), ctypes.c_void_p(), ctypes.c_size_t(1 << 28)
def finish():
    cuda.cudaDeviceSynchronize()
cuda.cudaMalloc(ctypes.byref(memory), size)
for _ in range(100):
    cuda.cudaMemset(memory, 0, size)
    finish()
"""


def test_a_synchronisation_with_the_test_double_is_a_wait_for_the_gpu(sandbox):
    variables = [f"{name}={value}" for name, value in double_variables().items()]
    report = profile(sandbox, sys.executable, "-c", WAIT_FOR_THE_GPU, within=["env", *variables])
    assert report.wait("finish")["kinds"]["gpu"] > 10 * MS
    assert report.wait("finish")["kind"] == "gpu"
