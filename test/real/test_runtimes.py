"""Names from real runtimes: Numba, Warp, gevent, and the Kokkos inside PennyLane."""

from pathlib import Path

import pytest
from real.environments import python
from sampling.sampled import MS, profile

JOBS = Path(__file__).with_name("runtime_jobs.py")


@pytest.mark.parametrize(
    ("runtime", "table", "prefix"),
    [("numba", "functions", "__main__::"), ("warp", "functions", ""), ("gevent", "waits", "")],
)
def test_each_function_has_its_own_time(sandbox, runtime, table, prefix):
    report = profile(sandbox, python("runtimes"), JOBS, runtime)
    for name, ms in ("relax", 600), ("smooth", 300):
        assert report.function(prefix + name, table)["total_ns"] == pytest.approx(ms * MS, rel=0.3)


def test_kokkos_kernels_are_zones(sandbox):
    zones = profile(sandbox, python("runtimes"), JOBS, "kokkos")["zones"]
    assert sum(zone["calls"] for zone in zones if "RX" in zone["path"][-1]) == 10
