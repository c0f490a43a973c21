"""The driver spins while it waits for the GPU, and samples must not take that for the program's own work."""

import pytest
from cuda.support import command, variables
from gvisor.sandboxed import run_in_gvisor
from harness import ZPROF
from sampling.sampled import load, profile

SPINNING = ["env", *(f"{name}={value}" for name, value in variables({"spin": 1}).items())]


@pytest.mark.parametrize("program", ["scenes-waits", "scenes-waits-static"])
def test_spinning_in_any_call_is_a_wait_of_the_programs_own_function(sandbox, program):
    report = profile(sandbox, *command(program), within=SPINNING)
    for name in ("synchronise", "download", "download_to_pageable"):
        assert report.wait(name)["kinds"].get("gpu", 0) > 2 * report.function(name)["total_ns"], name
    own = [row["name"] for row in report["functions"] + report["waits"] if not row["is_system"]]
    assert "download" in own and not [name for name in own if "cuda" in name]


def test_under_gvisor_the_vdso_is_known_and_the_gpu_is_found(sandbox):
    flags = ["--sample", "signal", "--report", "report.json"]
    run_in_gvisor(sandbox, *SPINNING, ZPROF, "run", *flags, "--", *command("scenes-waits"))
    report = load(sandbox.directory / "report.json")
    waited_ns = sum(report.wait(name)["kinds"].get("gpu", 0) for name in ("download", "download_to_pageable"))
    assert waited_ns > report.function("(generated code)")["self_ns"] + report.function("download")["total_ns"]
    assert report["devices"][0]["counters"]["temperature"] == 60
