"""Work that a graph replays belongs to the zones and lines that captured it. On the test double."""

import json

import pytest
from cli.cli_support import zone_field
from cuda.support import US, run


def replayed(sandbox, steps, **settings):
    run(sandbox, f"scenes captured-zones {steps}", ZPROF_REPORT="r.json", ZPROF_BACKEND="report", **settings)
    return json.loads((sandbox.directory / "r.json").read_text())


@pytest.mark.parametrize(("steps", "cap"), [(20, None), (30_000, "1M")])
def test_the_capturing_zones_come_beneath_the_launch(sandbox, steps, cap):
    report = replayed(sandbox, steps, ZPROF_MAX_SIZE=cap)
    assert bool(report["run"]["retired"]) == bool(cap)
    assert {path: ns / steps / US for path, ns in zone_field(report, "gpu_ns").items() if ns} == {
        "main": 7,
        "main/step": 7,
        "main/step/model": 7,
        "main/step/model/collide": 4,
        "main/step/model/solve": 2,
    }


def test_the_capturing_line_has_the_time(sandbox):
    sites = replayed(sandbox, 20, ZPROF_BACKTRACE="all")["call_sites"]
    timed = {site["zone"][-1]: (site["name"], site["calls"], site["gpu_ns"]) for site in sites if site["gpu_ns"]}
    assert timed == {
        zone: ("cudaLaunchKernel", 20, 20 * us * US) for zone, us in dict(collide=4, solve=2, model=1).items()
    }
