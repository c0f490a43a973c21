"""Names from real runtimes: Numba, Warp, gevent, and the Kokkos inside PennyLane."""

from pathlib import Path

import pytest
from real.environments import python
from sampling.sampled import MS, profile

JOBS = Path(__file__).with_name("runtime_jobs.py")


@pytest.mark.parametrize(("runtime", "table"), [("numba", "functions"), ("warp", "functions"), ("gevent", "waits")])
def test_each_function_has_its_own_time(sandbox, runtime, table):
    report = profile(sandbox, python("runtimes"), JOBS, runtime)
    for name, ms in ("relax", 600), ("smooth", 300):
        function = report.function(name, table)
        assert function["total_ns"] == pytest.approx(ms * MS, rel=0.3)
        assert Path(function["file"]).name == JOBS.name
        assert f"def {name}(" in "".join(JOBS.read_text().splitlines()[function["line"] - 1 :][:2])


def test_a_function_of_numbas_that_a_package_passes_on(sandbox):
    package = sandbox.directory / "solver"
    package.mkdir()
    (package / "__init__.py").write_text("from .engine import relax")
    loop = "for i in range(100_000_000): x = (x + i) ** 0.5"
    (package / "engine.py").write_text(f"import numba\n@numba.njit\ndef relax(x):\n {loop}\n return x")
    report = profile(sandbox, python("runtimes"), "-c", "import solver as other; other.relax(1.0)")
    function = report.function("relax")
    assert (Path(function["file"]).name, function["line"]) == ("engine.py", 2)


NUMBA_JOB = """import math, numba
@numba.njit
def relax(x):
    for i in range(3_000_000):
        x = math.sin(x + i)
    return x
@numba.njit
def smooth(x):
    for i in range(300_000):
        x = math.cos(x + i)
    return x
@numba.njit(parallel=True)
def sweep(count):
    total = 0.0
    for k in numba.prange(count):
        total += relax(k) + smooth(k)
    return total
sweep(100)
"""


def test_numbas_loops_have_their_functions_name_and_inlined_calls_get_the_flag(sandbox):
    (sandbox.directory / "job.py").write_text(NUMBA_JOB)
    report = profile(sandbox, python("runtimes"), "job.py")
    first = report["causes"][0]
    assert first["name"] == "sweep" and "NUMBA_DEBUGINFO=1" in first["message"]
    assert "recompiles" not in [finding["kind"] for finding in report["findings"]]
    first = profile(sandbox, "env", "NUMBA_DEBUGINFO=1", python("runtimes"), "job.py")["causes"][0]
    assert (first["name"], first["line"], first["caller"]) == ("relax", 5, "sweep")
    assert "NUMBA_DEBUGINFO" not in first["message"]


def test_loading_numbas_cache_is_not_compiling(sandbox):
    (sandbox.directory / "job.py").write_text(
        "import numba\n@numba.njit(cache=True)\ndef relax(x): return x * 2\nrelax(1)"
    )
    cold, warm = (profile(sandbox, python("runtimes"), "job.py")["compiles"] for _ in range(2))
    assert [site["compiler"] for site in cold] == ["Numba"] and not warm


@pytest.mark.parametrize("queue", ["empty", "full"])
def test_the_greenlet_that_others_queue_for_has_the_wait(sandbox, queue):
    report = profile(sandbox, python("runtimes"), JOBS, "gevent-queue", queue)
    assert report["causes"][0]["name"] == "relax"
    assert report.function("relax", "waits")["total_ns"] == pytest.approx(1200 * MS, rel=0.15)


LOCKS = "gevent.lock.BoundedSemaphore", "threading.Lock", "threading.RLock", "threading.Semaphore"


@pytest.mark.parametrize(
    "job", ["gevent-server", "gevent-overlap", "gevent-heartbeat", *(f"gevent-lock {lock}" for lock in LOCKS)]
)
def test_the_sleep_that_holds_other_greenlets_up_counts_whole(sandbox, job):
    first, *others = profile(sandbox, python("runtimes"), JOBS, *job.split())["causes"]
    assert (first["name"], first["saving_ns"]) == ("relax", pytest.approx(500 * MS, rel=0.15))
    assert sum(cause["saving_ns"] for cause in others) < 60 * MS


def test_kokkos_kernels_are_zones(sandbox):
    zones = profile(sandbox, python("runtimes"), JOBS, "kokkos")["zones"]
    assert sum(zone["calls"] for zone in zones if "RX" in zone["path"][-1]) == 10
