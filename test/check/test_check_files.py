"""Budgets, and files and flags that are wrong."""

import gzip
import json
import re
import subprocess
import sys

import pytest
from check.made_up import KERNEL, MS, US, Outcome, budget, changed, check, repeated, report, scaled
from harness import ROOT, ZPROF, clean_environment

RELAX = "step/solve/relax"


@pytest.mark.parametrize(
    ("entry", "key", "passing", "failing", "blamed"),
    [
        ({}, "time", "8.8ms", "8.7ms", "the whole frame"),
        ({}, "time_p95", "8.9ms", "8.8 ms", "the whole frame"),
        ({}, "syncs", 1, 0, "the whole frame"),
        ({"name": "solve"}, "self_time", "1005us", "1ms", "step > solve"),
        ({"name": "solve"}, "gpu_time", "0.003s", "2ms", "step > solve"),
        ({"path": ["step", "solve", "upload"]}, "copy_bytes", 1 << 20, (1 << 20) - 1, "step > solve > upload"),
        ({"name": "integrate"}, "time", "3ms", "1ms", f"kernel {KERNEL}"),
        ({"name": KERNEL}, "calls", 2, 1, f"kernel {KERNEL}"),
    ],
)
@pytest.mark.parametrize("baseline", [None, report()], ids=["alone", "with a baseline"])
def test_limits(sandbox, baseline, entry, key, passing, failing, blamed):
    for limit, expected in (passing, []), (failing, [blamed]):
        rule = {**entry, "max": {key: limit}}
        fields = {"kernels" if "kernel" in blamed else "zones": [rule]} if entry else {"frame": rule}
        outcome = check(sandbox, baseline, report(), budget=budget(**fields))
        assert (outcome.status, outcome.blamed) == (len(expected), expected)


def test_the_budget_in_the_manual(sandbox):
    (example,) = re.findall(r"^    \{$.*?^    \}$", (ROOT / "docs/ci.md").read_text(), re.MULTILINE | re.DOTALL)
    program = changed({"step/search": {"ns": MS}, "step/submit": {"ns": MS}})
    outcome = check(sandbox, None, report(program), budget=example.encode())
    assert outcome.blamed == [f"kernel {KERNEL}"] * 2


def test_a_limit_on_what_was_not_measured_cannot_pass(sandbox):
    blind = report(changed({RELAX: {"gpu_ns": 0}}), gpu="no CUPTI")
    blind["frames"]["gpu_ns"] = None
    outcome = check(sandbox, None, blind, budget=budget(frame={"max": {"gpu_time": "1s"}}))
    outcome.assert_refused("budget.json: frame.max.gpu_time", "did not measure")


def test_an_exemption_covers_the_zone_and_its_share_of_the_rest(sandbox):
    rules = budget(zones=[{"name": "solve", "exempt": ["time"], "comment": "being rewritten"}])
    outcome = check(sandbox, report(), report(scaled({RELAX: 3})), budget=rules)
    assert outcome.status == 0 and "exempt step > solve > relax" in outcome.text
    assert outcome.text.count("exempt") == 1
    slower = report(scaled({RELAX: 3, "step/collide": 1.2}))
    assert check(sandbox, report(), slower, budget=rules).blamed == ["step > collide"]
    assert check(sandbox, report(), report(changed({RELAX: {"syncs": 1}})), budget=rules).status == 1


@pytest.mark.parametrize("word", ["syncs", "counts", "all"])
def test_an_exempt_count(sandbox, word):
    rules = budget(zones=[{"name": "relax", "exempt": [word]}])
    more = changed({RELAX: {"syncs": 5}})
    assert check(sandbox, report(), report(more), budget=rules).status == 0
    assert check(sandbox, report(), report(changed({"step": {"syncs": 2}}, more)), budget=rules).blamed == ["step"]


def test_an_exempt_kernel_excuses_its_zone_and_the_wait(sandbox):
    before = report(changed({"step": {"ns": 2 * MS, "sync_ns": 1900 * US}}))
    after = report(changed({"step": {"ns": 3 * MS, "sync_ns": 2900 * US}, RELAX: {"gpu_ns": 3 * MS}}), kernel_ns=3 * MS)
    assert check(sandbox, before, after, budget=budget(kernels=[{"name": "integrate", "exempt": ["time"]}])).status == 0


def test_a_zone_may_be_let_vanish(sandbox):
    rules = budget(zones=[{"name": "collide", "exempt": ["vanished"]}])
    outcome = check(sandbox, report(), report(changed({"step/collide": None})), budget=rules)
    assert outcome.status == 0 and "gone step > collide" in outcome.text


def test_thresholds(sandbox):
    slower = report(scaled({RELAX: 1.4}))
    for percent, status in (50, 0), (30, 1):
        for fields in {"threshold_percent": percent}, {"zones": [{"name": "solve", "threshold_percent": percent}]}:
            assert check(sandbox, report(), slower, budget=budget(**fields)).status == status
    assert check(sandbox, report(), slower, "--threshold", "30", budget=budget(threshold_percent=50)).status == 1


@pytest.mark.parametrize(
    ("document", "message"),
    [
        (budget(zone=[]), 'budget.json: unknown key "zone"'),
        (b'{"zones": [{},\n ]}', "budget.json:2:2: JSON allows no comma before a closing bracket"),
        (b'{"version": 1 // first\n}', "budget.json:1:15: JSON allows no comments"),
        (budget(frame={"max": {"synks": 1}}), 'budget.json: frame.max: unknown key "synks"; expected time,'),
        (budget(frame={"max": {"self_time": "1s"}}), 'unknown key "self_time"'),
        (budget(frame={"max": {"time": 5}}), "max.time must be a time with its unit"),
        (budget(frame={"max": {"time": "5"}}), "max.time must be a time with its unit"),
        (budget(frame={"max": {"time": "1,5ms"}}), "max.time must be a time with its unit"),
        (budget(frame={"max": {"syncs": "1"}}), "max.syncs must be a whole number"),
        (budget(frame={"max": {"syncs": -1}}), "max.syncs must be a whole number"),
        (budget(frame={"max": {}}), "frame: it sets nothing"),
        (budget(threshold_percent="5%"), "threshold_percent must be a number"),
        (budget(zones={}), "zones must be a list"),
        (budget(zones=["solve"]), "zones[0]: expected an object"),
        (budget(zones=[{"name": "solve", "exmpt": ["time"]}]), 'zones[0]: unknown key "exmpt"'),
        (budget(zones=[{"name": "solve", "exempt": ["tim"]}]), 'zones[0]: exempt: unknown word "tim"'),
        (budget(zones=[{"name": "solve", "exempt": True}]), "exempt must be a list"),
        (budget(zones=[{"exempt": ["all"]}]), "give either a name or a path"),
        (budget(zones=[{"path": "step", "exempt": ["all"]}]), "path must be a list"),
        (budget(zones=[{"name": "slove", "exempt": ["all"]}]), '"slove" matches no zone in any run'),
        (budget(zones=[{"path": ["solve"], "max": {"time": "1s"}}]), '["solve"] matches no zone in the current'),
        (budget(kernels=[{"name": "integ", "max": {"time": "1s"}}]), '"integ" matches no kernel'),
        (budget(version=2), "use a newer zprof"),
        (report(), 'must hold "format": "zprof-budget"'),
        ([], 'must hold "format": "zprof-budget"'),
        (b'{"version": 1,\n"version": 1}', "budget.json:2:"),
    ],
)
def test_a_wrong_budget_is_refused_with_its_place(sandbox, document, message):
    check(sandbox, report(), report(), budget=document).assert_refused(message)


def test_a_budget_that_checks_nothing_is_refused(sandbox):
    check(sandbox, None, report(), budget=budget(threshold_percent=9)).assert_refused("nothing is checked")


def in_floats(document):
    return json.loads(json.dumps(document), parse_int=lambda digits: float(digits) if digits != "1" else 1)


@pytest.mark.parametrize(
    "save",
    [
        lambda document: json.dumps(document, indent=2).replace("\n", "\r\n").encode(),
        lambda document: json.dumps(document, indent="\t", sort_keys=True).encode("utf-8-sig"),
        lambda document: json.dumps(in_floats(document), separators=(",", ":")).encode(),
        lambda document: gzip.compress(json.dumps(document).encode()),
    ],
    ids=["crlf", "bom and sorted", "floats", "gzip"],
)
def test_how_a_file_was_saved_does_not_matter(sandbox, save):
    rules, slower = budget(zones=[{"name": "relax", "max": {"launches": 0}}]), report(scaled({"step/collide": 2}))
    plain = check(sandbox, report(), slower, budget=rules)
    assert len(plain.blamed) == 2
    assert check(sandbox, save(report()), slower, budget=save(rules)).stdout == plain.stdout


@pytest.mark.parametrize("role", ["baseline", "current", "budget"])
@pytest.mark.parametrize(
    "content",
    [b"", json.dumps(report()).encode()[:900], b"\x7fELF\x02\x01\x01\x00", b"[" * 100_000, b'{"a": 1}'],
    ids=["empty", "truncated", "binary", "deep", "foreign"],
)
def test_a_bad_file_gets_one_line(sandbox, role, content):
    files = {"baseline": report(), "current": report(), "budget": budget(), role: content}
    check(sandbox, files["baseline"], files["current"], budget=files["budget"]).assert_refused(f"{role}.json")


@pytest.mark.parametrize(
    ("way", "place"),
    [
        (["run", "dropped"], "run.dropped"),
        (["frames", "per_frame", "syncs"], "frames.per_frame.syncs"),
        (["zones", 2, "per_frame"], "zones[2].per_frame"),
        (["zones", 1, "path"], "zones[1].path"),
        (["kernels", 0, "per_frame", "total_ns", "p10"], "kernels[0].per_frame.total_ns.p10"),
        (["api"], "api"),
    ],
)
def test_a_misspelt_or_mistyped_figure_in_a_baseline(sandbox, way, place):
    holder = damaged = report()
    for step in way[:-1]:
        holder = holder[step]
    holder[f"{way[-1]}x"] = holder.pop(way[-1])
    check(sandbox, repeated([report(), damaged]), report()).assert_refused(f"json: runs[1]: {place} is missing")
    holder[way[-1]] = "12"
    check(sandbox, damaged, report()).assert_refused(f"baseline.json: {place} must be")


def test_a_zone_without_a_path_and_a_report_without_its_runs(sandbox):
    nameless = report()
    nameless["zones"][1]["path"] = []
    check(sandbox, nameless, report()).assert_refused("baseline.json: zones[1].path must be a list of one or more")
    check(sandbox, {"runs": [report(), nameless], **report()}, report()).assert_refused("runs[1]: zones[1].path")
    for runs in [], None, "12":
        check(sandbox, {**report(), "runs": runs}, report()).assert_refused("baseline.json: runs must list one")


def test_runs_that_cannot_be_compared(sandbox):
    empty, unframed, warming = report({}, kernel_ns=0), report(), report()
    unframed["frames"].update(source="run", name=None)
    warming["frames"]["per_frame"] = None
    check(sandbox, empty, empty).assert_refused("has no zones")
    check(sandbox, unframed, report()).assert_refused('is one frame, but current.json has frames of "step"')
    check(sandbox, report(), warming).assert_refused("no whole frame")
    outcome = check(sandbox, report(), warming, "--markdown")
    assert outcome.status == 2 and "cannot compare" in outcome.text and "no whole frame" in outcome.text


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([], "--current"),
        (["--current", "a"], "give a --baseline, a --budget or both"),
        (["a", "b"], "a must follow --baseline or --current"),
        (["--baseline", "--current", "a"], "--baseline needs an input"),
        (["--budget", "a", "b", "--current", "c"], "b must follow"),
        (["--baseline", "a", "--current", "b", "--threshold", "-1"], "expected a percentage"),
        (["--run-current", "true"], "give both --run-baseline and --run-current"),
        (["--run-baseline", "true", "--run-current", "true", "--current", "a"], "not both"),
        (["--runs", "3"], "at least 10"),
        (["--baseline", "gone.json", "--current", "b"], "gone.json"),
    ],
)
def test_wrong_usage(sandbox, arguments, message):
    Outcome(sandbox.zprof("check", *arguments, status=2)).assert_refused(message)


def test_many_runs_take_little_more_memory_than_one(sandbox):
    def peak_kib(runs):
        path = sandbox.directory / "runs.json"
        text = json.dumps(report(changed({f"step/layer {number}": {"ns": MS} for number in range(150)})))
        path.write_text(text[:-1] + f', "runs": [{",".join([text] * runs)}]}}')
        measure = "import resource as r, subprocess as s, sys; s.run(sys.argv[1:], check=True); "
        measure += "print(r.getrusage(r.RUSAGE_CHILDREN).ru_maxrss)"
        command = [sys.executable, "-c", measure, ZPROF, "check", "--baseline", path, "--current", path]
        return int(subprocess.check_output(command, env=clean_environment()).split()[-1])

    assert peak_kib(16) - peak_kib(1) < 6 * 1024  # as a document, each of the 32 would take over half a MiB
