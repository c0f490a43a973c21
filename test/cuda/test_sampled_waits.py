"""The driver spins while it waits for the GPU, and samples must not take that for the program's own work."""

import pytest
from cuda.support import command, variables
from sampling.sampled import profile


@pytest.mark.parametrize("program", ["scenes-waits", "scenes-waits-static"])
def test_spinning_in_any_call_is_a_wait_of_the_programs_own_function(sandbox, program):
    within = ["env", *(f"{name}={value}" for name, value in variables({"spin": 1}).items())]
    report = profile(sandbox, *command(program), within=within)
    for name in ("synchronise", "download", "download_to_pageable"):
        assert report.wait(name)["kinds"].get("gpu", 0) > 2 * report.function(name)["total_ns"], name
    own = [row["name"] for row in report["functions"] + report["waits"] if not row["is_system"]]
    assert "download" in own and not [name for name in own if "cuda" in name]
