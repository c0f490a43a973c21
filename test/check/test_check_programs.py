"""The gate on programs with no annotations: on made-up figures for its rules, and on real runs for the rest."""

import json
import os
import random
import re
import shutil
import subprocess
import sys
from xml.etree import ElementTree

import pytest
import yaml
from check.made_up import LOSSES, MS, Outcome, budget, check, repeated
from harness import BUILD, ROOT, ZPROF, clean_environment
from sampling.sampled import need_perf

PLAIN = BUILD / "test/check_plain"
MIB = 1 << 20
ACTION = ROOT / "scripts/action"
WORK = {"assemble": 300, "solve": 600}


def run(work=WORK, waits=None, queued=0, idle=0, peak=100, speed=1, begin_ns=0):
    """Times are milliseconds."""

    def rows(times, factor):
        return [{"name": name, "self_ns": 0, "own_ns": round(ms * MS * factor)} for name, ms in times.items()]

    waits = waits or {}
    cpu_ns = round(sum(work.values()) * MS * speed)
    whole = {"gpu": "the CUDA driver was not started", "hardware": {"cpu": "made-up CPU", "gpus": []}}
    whole |= {"begin_ns": begin_ns, "duration_ns": cpu_ns + (sum(waits.values()) + queued) * MS}
    return {
        "format": "zprof-report",
        "version": 1,
        "run": {**whole, **dict.fromkeys(LOSSES, 0), "usage": {"cpu_ns": cpu_ns, "peak_bytes": peak * MIB}},
        "frames": {"source": "run", "name": None, "count": 0, "total_ns": 0, "per_frame": None}
        | dict.fromkeys(["gpu_ns", "launches", "syncs", "copies", "copy_bytes", "allocations"]),
        **{key: [] for key in ("zones", "kernels", "api", "processes")},
        "sampling": {"rate_hz": 499},
        "summary": {"queued_ns": queued * MS, "idle_ns": idle * MS, "idle_in": "accept_client" if idle else None},
        "functions": rows(work, speed),
        "waits": rows(waits, 1),
    }


def pairs(seed=1, noise=0.01, count=20, **changes):
    dice = random.Random(seed)

    def side(index, **figures):
        return [
            run(
                **{"queued": dice.randrange(900), **figures},
                speed=dice.lognormvariate(0, noise),
                begin_ns=(2 * number + index) * 10**10,
            )
            for number in range(count)
        ]

    return repeated(side(0)), repeated(side(1, **changes))


@pytest.mark.parametrize(
    ("changes", "sentence", "first"),
    [
        ({"work": WORK | {"assemble": 400}}, "CPU time rose", "function assemble"),
        ({"waits": {"back_off": 100}}, "busy time rose", "wait back_off"),
        ({"peak": 130}, "peak memory rose from 100 MiB to 130 MiB", None),
    ],
)
def test_what_fails_and_who_is_blamed(sandbox, changes, sentence, first):
    outcome = check(sandbox, *pairs(**changes))
    assert (outcome.status, outcome.blamed) == (1, ["the whole run"]) and sentence in outcome.text
    assert not first or f"Before After {first} +" in outcome.text
    assert "GPU" not in outcome.text


def test_a_busy_machine_invents_nothing(sandbox):
    assert check(sandbox, *pairs(queued=2000)).status == 0
    assert check(sandbox, repeated([run()] * 3), repeated([run(queued=2000)] * 3)).status == 0


def test_noise_that_hides_the_threshold_is_no_pass(sandbox):
    outcome = check(sandbox, *pairs(noise=0.3))
    assert outcome.status == 2 and "undecided" in outcome.text
    assert float(re.search(r"a slowdown under ([\d.]+)% could not have been seen", outcome.text)[1]) > 5
    assert check(sandbox, run(), run(speed=1.2)).status == 2
    assert check(sandbox, run(), run(speed=2)).status == 1


def test_seeded_rates(sandbox):
    slower = {"work": WORK | {"assemble": 345}}
    for changes, status in ({}, 0), (slower, 1):
        statuses = [check(sandbox, *pairs(seed, **changes), "--threshold", 2).status for seed in range(20)]
        assert statuses == [status] * 20


@pytest.mark.parametrize(
    ("rules", "blamed"),
    [
        ({"run": {"max": {"cpu_time": "1s", "peak_memory": "101MiB", "time": "1.1s"}}}, []),
        ({"run": {"max": {"cpu_time": "0.8s"}}}, ["the whole run"]),
        ({"run": {"max": {"peak_memory": "99MiB"}}}, ["the whole run"]),
        ({"functions": [{"name": "solve", "max": {"cpu_time": "650ms"}}]}, []),
        ({"functions": [{"name": "solve", "max": {"time": "650ms"}}]}, ["solve"]),
    ],
)
def test_limits(sandbox, rules, blamed):
    outcome = check(sandbox, None, run(waits={"solve": 100}), budget=budget(**rules))
    assert (outcome.status, outcome.blamed) == (len(blamed), blamed)


def test_a_function_may_have_its_own_terms(sandbox):
    def verdict(ms, **terms):
        rules = budget(functions=[{"name": "assemble", **terms}])
        outcome = check(sandbox, *pairs(work=WORK | {"assemble": ms}), budget=rules)
        return outcome.status, outcome.blamed

    assert verdict(500, exempt=["time"]) == (0, [])
    assert verdict(400, threshold_percent=50) == (0, [])
    assert verdict(315, threshold_percent=2) == (1, ["assemble"])


def test_faulty_budgets(sandbox):
    check(sandbox, None, run(), budget=budget(run={"max": {"peak_memory": 5}})).assert_refused("size with its unit")
    rules = budget(functions=[{"name": "solver", "max": {"time": "1s"}}])
    check(sandbox, None, run(), budget=rules).assert_refused('"solver" matches no sampled function')


def diff(sandbox, before, after, *flags):
    for name, document in {"a.json": before, "b.json": after}.items():
        (sandbox.directory / name).write_text(json.dumps(document))
    return sandbox.zprof("diff", "a.json", "b.json", *flags).stdout


def test_a_diff_ends_with_what_is_unexplained(sandbox):
    after = run(WORK | {"assemble": 600})
    assert diff(sandbox, run(), after).endswith("None of the change is unexplained.\n")
    after["run"]["duration_ns"] += 100 * MS
    assert diff(sandbox, run(), after).endswith("100 ms of the change (25%) is unexplained.\n")


def test_a_server_is_compared_by_its_work(sandbox):
    before = run(waits={"accept_client": 9100}, idle=9100)
    after = run(WORK | {"solve": 1500}, waits={"accept_client": 3000}, idle=3000)
    found = json.loads(diff(sandbox, before, after, "--json"))
    assert (found["frame"]["before_ns"], found["frame"]["after_ns"]) == (900 * MS, 1800 * MS)
    assert [change["name"] for change in found["changes"]] == ["solve"]


def test_junit(sandbox):
    def cases(*sides):
        check(sandbox, *sides, "--junit", "out.xml")
        suite = ElementTree.parse(sandbox.directory / "out.xml").find("testsuite")
        assert [int(suite.get(key)) for key in ("failures", "errors")] == [
            len(suite.findall(f"*/{tag}")) for tag in ("failure", "error")
        ]
        return {case.get("name"): [(each.tag, each.text or "") for each in case] for case in suite}

    assert cases(*pairs()) == {"the whole run": []}
    name = 'operator<<(a&, "b")\x1b\uffff'
    ((tag, text),) = cases(*pairs(work=WORK | {name: 300}))["the whole run"]
    assert tag == "failure" and 'operator<<(a&, "b")' in text
    assert cases(*pairs(noise=0.3)) == {"the whole run": [("error", "")]}
    assert cases(b"{", run()) == {"comparing the runs": [("error", "")]}
    check(sandbox, run(), run(), "--junit", "no/such.xml").assert_refused("no/such.xml")


def in_pairs(sandbox, old, new, *flags):
    commands = ["--run-baseline", f"{PLAIN} {old}", "--run-current", f"{PLAIN} {new}"]
    return Outcome(sandbox.zprof("check", *commands, "--threshold", 25, "--runs", 14, *flags, status=None))


@pytest.mark.parametrize(
    ("old", "new", "flags", "phrases"),
    [
        ("10 0 0", "50 0 0", [], ["CPU time rose", "After function assemble +"]),
        ("10 0 0", "50 0 0", ["--share-core"], ["on one core", "After function assemble +"]),
        ("10 0 0", "10 60 0", [], ["busy time rose", "After wait back_off +"]),
        ("0 0 0 together", "0 0 0 in-turn", [], ["busy time rose"]),
        ("10 0 8", "10 0 24", [], ["peak memory rose"]),
    ],
    ids=["work", "work on one core", "a new wait", "lost parallelism", "memory"],
)
def test_real_runs_that_fail(sandbox, old, new, flags, phrases):
    need_perf()
    outcome = in_pairs(sandbox, old, new, *flags)
    assert outcome.status == 1 and all(phrase in outcome.text for phrase in phrases), outcome.stdout


def test_pairs_stop_once_the_answer_is_clear(sandbox):
    outcome = in_pairs(sandbox, "10 0 0", "10 0 0", "--threshold", 400, "--runs", 200)
    assert outcome.status == 0 and "10 baseline and 10 current runs" in outcome.text and "GPU" not in outcome.text


def test_what_cannot_be_compared_is_refused_after_one_pair(sandbox):
    (sandbox.directory / "budget.json").write_text(json.dumps(budget(zones=[{"name": "step", "exempt": ["all"]}])))
    outcome = in_pairs(sandbox, "0 0 0; echo >>runs", "0 0 0; echo >>runs", "--budget", "budget.json")
    assert outcome.status == 2 and (sandbox.directory / "runs").read_text() == "\n\n"


def test_pytest_gives_each_test_a_row(sandbox):
    source = "import os, time\ndef test_quick(): pass\ndef test_slow(): time.sleep(float(os.environ['NAP']))\n"
    (sandbox.directory / "test_it.py").write_text(source)
    command = [sys.executable, "-m", "pytest", "-p", "pytest_zprof"]
    variables = {"PYTHONPATH": ROOT / "scripts/python", "PYTEST_DISABLE_PLUGIN_AUTOLOAD": 1}
    report = sandbox.directory / "zprof-report.json"
    for name, seconds, flags in ("", 0, []), ("old.json", 0.01, ["--zprof"]), ("new.json", 0.5, ["--zprof"]):
        environment = clean_environment(**variables, NAP=seconds)
        subprocess.run([*command, *flags], cwd=sandbox.directory, env=environment, check=True, capture_output=True)
        assert report.exists() == bool(flags)
        if flags:
            report.rename(sandbox.directory / name)
    outcome = Outcome(sandbox.zprof("check", "--baseline", "old.json", "--current", "new.json", status=1))
    assert "test_it.py::test_slow" in outcome.blamed


def run_action(sandbox, path, **given):
    """Runs the steps as GitHub's runner does. Gives the status, the summary and the outputs."""
    action = yaml.safe_load((ACTION / "action.yml").read_text())
    inputs = {name: given.get(name, each.get("default")) for name, each in action["inputs"].items()}
    files = {name: sandbox.directory / name for name in ("GITHUB_STEP_SUMMARY", "GITHUB_OUTPUT")}
    for file in files.values():
        file.write_text("")
    (step,) = action["runs"]["steps"]
    variables = {name: inputs[re.fullmatch(r"\${{ inputs.(\w+) }}", text)[1]] for name, text in step["env"].items()}
    environment = clean_environment(**variables, **files, GITHUB_ACTION_PATH=ACTION, PATH=path)
    status = subprocess.run(["bash", "-eo", "pipefail", "-c", step["run"]], cwd=sandbox.directory, env=environment)
    return status.returncode, *(file.read_text() for file in files.values())


def test_the_actions_steps(sandbox):
    path = f"{ZPROF.parent}:{os.environ['PATH']}"
    given = {"baseline": f"{PLAIN} 0 0 0", "current": f"'{PLAIN}' 40 0 0", "runs": "10", "junit": "my results.xml"}
    status, summary, outputs = run_action(sandbox, path, **given, flags="--share-core\n--allow-vanished")
    assert (status, outputs) == (1, "status=1\n") and "zprof check: FAILED" in summary and "on one core" in summary
    assert (sandbox.directory / "my results.xml").exists()
    status, summary, _ = run_action(sandbox, path, baseline="false", current="false")
    assert status == 2 and "could not run" in summary


@pytest.mark.skipif(not shutil.which("actionlint"), reason="needs actionlint")
def test_the_manuals_workflow_passes_actionlint(sandbox):
    text = re.search(r"^    on: pull_request\n(?:    .*\n)+", (ROOT / "docs/ci.md").read_text(), re.MULTILINE)[0]
    (sandbox.directory / ".git").mkdir()
    (sandbox.directory / ".github/workflows").mkdir(parents=True)
    shutil.copytree(ACTION, sandbox.directory / "zprof/scripts/action")
    for workflow, status in (text, 0), (text.replace("baseline:", "before:"), 1):
        (sandbox.directory / ".github/workflows/speed.yml").write_text(re.sub(r"(?m)^    ", "", workflow))
        assert subprocess.run(["actionlint"], cwd=sandbox.directory).returncode == status
