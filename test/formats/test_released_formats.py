"""Files of every released format still open whole.

Each archive holds recordings as that version wrote them, and the report that it made of each: whole and with a budget
for version 1, and its measured figures for version 2, whose recordings have samples and keep their names. The GPU data
comes from the test double, and the MPI calls from a stand-in. Never change an archive: add one for each new version.
"""

import json
import re
from pathlib import Path

import pytest
from harness import ROOT

HERE = Path(__file__).parent
RECORDINGS = {1: ["abi", "nvtx", "killed", "gpu", "retired"], 2: ["gpu", "retired"]}
ADVICE = ("findings", "notes")  # wording and judgement may improve


@pytest.fixture
def released(sandbox, version):
    sandbox.run("tar", "-xf", HERE / f"version-{version}.tar.xz", LD_PRELOAD=None)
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


def test_every_version_has_a_sample():
    (newest,) = re.findall(r"#define RECORDING_VERSION (\d+)", (ROOT / "core/format.h").read_text())
    assert list(RECORDINGS) == list(range(1, int(newest) + 1))


@pytest.mark.parametrize(("version", "name"), [(number, it) for number in RECORDINGS for it in RECORDINGS[number]])
def test_a_recording_gives_the_report_that_it_gave_and_a_whole_trace(released, version, name):
    then = json.loads((released.directory / f"{name}.report.json").read_text())
    now = json.loads(released.zprof("report", "--json", f"{name}.zprof", ZPROF_ARGUMENTS="all").stdout)
    if version == 1:
        now, then = without_names_from_files(now), without_names_from_files(then)
    assert as_far_as(now, then) == then
    other = released.recover(f"{name}.zprof").other
    assert (other["emitted"], other["dropped"], other["processes"][0]["damage"]) == (then["run"]["emitted"], 0, None)


@pytest.mark.parametrize("version", [1])
def test_a_report_is_printed_and_serves_as_a_baseline(released):
    assert "physics::integrate" in released.zprof("report", "gpu.report.json").stdout
    released.zprof("check", "--baseline", "gpu.report.json", "--current", "gpu.zprof")


@pytest.mark.parametrize("version", [1])
def test_a_budget_gates(released):
    result = released.zprof("check", "--budget", "budget.json", "--current", "gpu.report.json", status=1)
    assert "1 problem" in result.stdout and "step > solve" in result.stdout
