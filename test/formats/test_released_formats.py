"""Files of every released format still open whole.

Each archive holds recordings as that version wrote them, the report that it made of each, and a budget. The GPU data
in them comes from the test double. Never change an archive: add one for each new version.
"""

import json
from pathlib import Path

import pytest

ARCHIVES = sorted(Path(__file__).parent.glob("version-*.tar.xz"))
RECORDINGS = ["abi", "nvtx", "killed", "gpu", "retired"]
ADVICE = ("findings", "notes")  # wording and judgement may improve


@pytest.fixture(params=ARCHIVES, ids=lambda path: path.name)
def released(sandbox, request):
    sandbox.run("tar", "-xf", request.param, LD_PRELOAD=None)
    return sandbox


def as_far_as(new, old):
    """`new` without the fields that have been added since `old`."""
    if isinstance(new, dict) and isinstance(old, dict):
        return {key: value if key in ADVICE else as_far_as(new.get(key), value) for key, value in old.items()}
    if isinstance(new, list) and isinstance(old, list) and len(new) == len(old):
        return [as_far_as(*pair) for pair in zip(new, old, strict=True)]
    return new


def without_names_from_files(value):
    """A recording that keeps no names gets them from whatever binaries and debug files this machine has."""
    if isinstance(value, list):
        return [without_names_from_files(item) for item in value]
    if not isinstance(value, dict):
        return value
    if "frames" in value and "text" in value:
        outermost = [frame for frame in value["frames"] if not frame["inlined"]]
        return [(frame["module"], frame["build_id"], frame["offset"]) for frame in outermost]
    return {key: without_names_from_files(item) for key, item in value.items()}


def test_there_is_an_archive():
    assert ARCHIVES


@pytest.mark.parametrize("name", RECORDINGS)
def test_a_recording_gives_the_report_that_it_gave_and_a_whole_trace(released, name):
    then = json.loads((released.directory / f"{name}.report.json").read_text())
    now = json.loads(released.zprof("report", "--json", f"{name}.zprof").stdout)
    if not (released.directory / f"{name}.zprof/places").exists():
        now, then = without_names_from_files(now), without_names_from_files(then)
    assert as_far_as(now, then) == then
    other = released.recover(f"{name}.zprof").other
    assert (other["emitted"], other["dropped"], other["processes"][0]["damage"]) == (then["run"]["emitted"], 0, None)


def test_a_report_is_printed_and_serves_as_a_baseline(released):
    assert "physics::integrate" in released.zprof("report", "gpu.report.json").stdout
    released.zprof("check", "--baseline", "gpu.report.json", "--current", "gpu.zprof")


def test_a_budget_gates(released):
    result = released.zprof("check", "--budget", "budget.json", "--current", "gpu.report.json", status=1)
    assert "1 problem" in result.stdout and "step > solve" in result.stdout
