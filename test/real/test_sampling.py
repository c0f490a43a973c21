"""The sampler on real interpreters and programs. conda-forge's Python is one static, stripped executable."""

from pathlib import Path

import pytest
from real.environments import OPEN_MPI_VARIABLES, program, python
from sampling.sampled import (
    JOB,
    MS,
    WITHOUT_PERF,
    WORK,
    check_awaits,
    check_loop_holds,
    check_naps,
    check_python_job,
    check_short_lived_functions,
    need_perf,
    profile,
)

HERE = Path(__file__).parent
PYTHONS = [*(f"python-3.{minor}" for minor in range(9, 16)), "python-3.13t", "python-3.14t"]
MELT = JOB.with_name("melt.in")


@pytest.mark.parametrize("within", [(), WITHOUT_PERF], ids=["default", "polling"])
@pytest.mark.parametrize("minor", range(9, 16))
def test_each_python(sandbox, minor, within):
    check_python_job(sandbox, python(f"python-3.{minor}"), within)


@pytest.mark.parametrize("name", PYTHONS)
def test_freed_functions_in_each_python(sandbox, name):
    check_short_lived_functions(sandbox, python(name))


@pytest.mark.parametrize("name", PYTHONS)
def test_event_loops_and_late_readings_in_each_python(sandbox, name):
    check_awaits(sandbox, python(name))
    check_loop_holds(sandbox, python(name))
    need_perf()
    check_naps(sandbox, python(name))


def test_an_unknown_python_gives_native_stacks_and_a_note(sandbox):
    report = profile(sandbox, python("python-3.8"), "-c", "sum(i for i in range(10**7))")
    assert {item["language"] for item in report["functions"]} == {"native"}
    assert any("CPython 3.9" in note for note in report["run"]["notes"])


@pytest.mark.parametrize("name", ["python-3.13t", "python-3.14t"])
def test_lines_of_other_threads_without_the_gil(sandbox, name):
    code = "import threading\ndef work():\n  for i in range(5_000_000):\n    i * i % 7 + i * i % 5\n"
    code += "threading.Thread(target=work).start()"
    assert profile(sandbox, python(name), "-c", code).function("work")["lines"][0]["line"] == 4


def test_lammps(sandbox):
    need_perf()
    variables = [f"{name}={value}" for name, value in OPEN_MPI_VARIABLES.items()]
    report = profile(sandbox, "env", *variables, program("lmp"), "-in", MELT, "-log", "none")
    top = report["functions"][0]
    assert top["name"] == "LAMMPS_NS::PairLJCut::compute(int, int)"
    assert top["callers"][0]["name"] == "LAMMPS_NS::Verlet::run(int)"
    assert report.wait("orte_daemon")["total_ns"] < 100 * MS
    assert report["sampling"]["cut"] < 0.02 * report["sampling"]["samples"]


def test_a_language_model(sandbox):
    need_perf()
    report = profile(sandbox, python("torch"), HERE / "torch_jobs.py", "generate")
    in_model = report.function("GPT2LMHeadModel.forward")["total_ns"]
    assert (
        report.function("Conv1D.forward")["self_ns"] + report.function("Linear.forward")["self_ns"] > in_model / 2 > 0
    )
    assert report["sampling"]["cut"] < 0.01 * report["sampling"]["samples"]
    assert report["summary"]["startup_ns"] > 0 and "--auto" not in report.stderr


def test_ovphysx_gives_its_zones_and_what_fills_them(sandbox):
    need_perf()
    report = profile(sandbox, python("ovphysx"), HERE / "ovphysx_job.py", 500)
    step, worker = report.zone("ovphysx_step_sync"), report.zone("Running fiber")
    assert step["calls"] == 500 and step["wait_ns"] > step["cpu_ns"]
    assert worker["cpu_ns"] + worker["wait_ns"] + worker["runnable_ns"] > 0.9 * worker["total_ns"]
    assert report["sampling"]["spinning"][0]["module"] == "libovphysx.so"


def test_samples_alone_are_held_to_the_cap(sandbox):
    need_perf()
    report = profile(sandbox, WORK, "shares", 8000, flags=["--sample", "10000hz", "--max-size", "1M", "--keep"])
    (companion,) = (sandbox.directory / "report.json.zprof").glob("observed-*")
    assert sum(path.stat().st_size for path in companion.glob("segment-*")) < 1.3 * 2**20
    assert (companion / "checkpoint").exists()
    assert report["sampling"]["cpu_ns"] == pytest.approx(8000 * MS, rel=0.15)
