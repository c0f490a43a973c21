"""What zprof diff names, and in which order, on made-up reports."""

import json
import re

import pytest
from check.made_up import KERNEL, MS, PROGRAM, US, changed, check, repeated, report, sampled, scaled

RELAX, UPLOAD, COLLIDE = "step/solve/relax", "step/solve/upload", "step/collide"


def run_diff(sandbox, before, after, *flags, status=0):
    for name, document in {"before.json": before, "after.json": after}.items():
        (sandbox.directory / name).write_text(json.dumps(document))
    return sandbox.zprof("diff", "before.json", "after.json", *flags, status=status)


def diff(sandbox, before, after):
    return json.loads(run_diff(sandbox, before, after, "--json").stdout)


def names(changes):
    return ["/".join(change["path"]) or change["name"] for change in changes]


def test_the_frame_and_the_zone_that_explains_it(sandbox):
    before, after = report(spread=0), report(scaled({RELAX: 2}), spread=0, frames=20)
    found = diff(sandbox, before, after)
    assert (found["format"], found["version"]) == ("zprof-diff", 1)
    assert (found["frame"]["before_ns"], found["frame"]["after_ns"]) == (8700 * US, 12700 * US)
    (change,) = found["changes"]
    wanted = {"kind": "zone", "name": "relax", "path": RELAX.split("/"), "before_ns": 4 * MS, "after_ns": 8 * MS}
    assert wanted.items() <= change.items()
    lines = run_diff(sandbox, before, after).stdout.splitlines()
    assert lines[1] == "The mean frame went from 8.70 ms to 12.7 ms: 46.0% slower."
    assert re.split("  +", lines[4]) == ["zone", "step > solve > relax", "+4.00 ms", "4.00 ms", "8.00 ms"]
    assert "31.5% faster" in run_diff(sandbox, after, before).stdout


def test_equal_runs_have_no_changes(sandbox):
    found = diff(sandbox, report(), report())
    assert found["changes"] == found["appeared"] == found["vanished"] == found["notes"] == []
    noisy = run_diff(sandbox, report(spread=0.5), report(scaled({RELAX: 1.02}), spread=0.5)).stdout
    assert "within the noise" in noisy and "relax" not in noisy


def test_noise_is_unknown_for_one_run_without_frames(sandbox):
    assert diff(sandbox, report(), report())["frame"]["beyond_noise"] is False
    assert diff(sandbox, report(), report(scaled({RELAX: 2})))["frame"]["beyond_noise"] is True
    frame = diff(sandbox, only_sampled(3000, 0), only_sampled(500, 0))["frame"]
    assert (frame["name"], frame["beyond_noise"]) == (None, None)


def test_the_changes_add_up_and_what_went_the_other_way_comes_last(sandbox):
    after = scaled({COLLIDE: 0.5, RELAX: 2, "step/solve": 2})
    found = diff(sandbox, report(spread=0), report(after, spread=0))
    assert names(found["changes"]) == [RELAX, "step/solve", COLLIDE]
    assert [change["rest"] for change in found["changes"]] == [False, True, False]
    assert sum(change["after_ns"] - change["before_ns"] for change in found["changes"]) == 3500 * US


def test_many_small_changes_are_told_as_the_zone_around_them(sandbox):
    def layers(ns):
        return report(changed({f"{COLLIDE}/pair {number}": {"ns": ns} for number in range(100)}))

    assert names(diff(sandbox, layers(10 * US), layers(30 * US))["changes"]) == [COLLIDE]


def test_a_kernel_comes_before_the_zone_that_waits_longer_for_it(sandbox):
    before = report(changed({"step": {"ns": 2 * MS, "sync_ns": 1900 * US}}))
    after = report(changed({"step": {"ns": 4 * MS, "sync_ns": 3900 * US}}), kernel_ns=3500 * US)
    changes = diff(sandbox, before, after)["changes"]
    assert [(change["name"], change["waits"]) for change in changes] == [(KERNEL, False), ("step", True)]


def with_worker(ns, waiting_zone, **sampling):
    program = changed(
        {f"step/{waiting_zone}": {"ns": 2 * ns}, "forces": {"ns": 1.1 * ns}, "contacts": {"ns": 0.9 * ns}}
    )
    return sampled(report(program), waits={f"step/{waiting_zone}": 2 * ns}) if sampling else report(program)


@pytest.mark.parametrize(("zone", "sampling"), [("wait for worker", {}), ("gather", {"on": True})])
def test_a_workers_zones_come_before_the_zone_that_blocks_on_them(sandbox, zone, sampling):
    before, after = with_worker(MS, zone, **sampling), with_worker(5 * MS, zone, **sampling)
    assert names(diff(sandbox, before, after)["changes"]) == ["forces", "contacts", f"step/{zone}"]
    outcome = check(sandbox, before, after)
    assert outcome.blamed == ["forces", "contacts", f"step > {zone}"] and "it waits longer" in outcome.text


def test_a_wait_that_nothing_explains_is_itself_the_cause(sandbox):
    before, after = changed({"step/wait": {"ns": MS}}), changed({"step/wait": {"ns": 9 * MS}}, scaled({UPLOAD: 3}))
    assert names(diff(sandbox, report(before), report(after))["changes"]) == ["step/wait", UPLOAD]


def test_the_function_behind_a_zone(sandbox):
    before = sampled(report(), hot={RELAX: {"sweep": 3 * MS, "norm": MS}})
    after = sampled(report(scaled({RELAX: 1.5})), hot={RELAX: {"sweep": 3 * MS, "norm": 3 * MS}})
    changes = {change["name"]: change for change in diff(sandbox, before, after)["changes"]}
    assert set(changes) == {"relax", "norm"} and changes["relax"]["function"] == "norm"
    assert [changes["norm"][key] for key in ("kind", "before_ns", "after_ns")] == ["function", MS, 3 * MS]
    assert "(+50.0%), with noise of 1.0%; samples point to norm." in check(sandbox, before, after).text
    assert "one side was sampled" in run_diff(sandbox, report(), after).stdout


def test_a_few_samples_more_name_no_function(sandbox):
    before = sampled(report(), hot={RELAX: {"norm": 40 * US}})
    after = sampled(report(scaled({RELAX: 1.03})), hot={RELAX: {"norm": 120 * US}})
    assert [(change["name"], change["function"]) for change in diff(sandbox, before, after)["changes"]] == [
        ("relax", None)
    ]


def test_what_appeared_and_vanished(sandbox):
    after = changed({"step/solve": None, RELAX: None, UPLOAD: None, "step/direct": {"ns": MS}})
    found = diff(sandbox, report(), report(after, kernel_ns=0))
    assert (names(found["appeared"]), names(found["vanished"])) == (["step/direct"], ["step/solve", KERNEL])
    assert (found["before"]["launches"], found["after"]["launches"]) == (2, 0)


def test_repeated_runs_stand_by_their_median(sandbox):
    def side(*factors):
        return repeated([report(scaled({RELAX: factor}), spread=0) for factor in factors])

    (change,) = diff(sandbox, side(1, 9, 1, 1, 1), side(2, 2, 2))["changes"]
    assert (change["before_ns"], change["after_ns"]) == (4 * MS, 8 * MS)


def test_check_opens_its_failure_with_the_same_lines(sandbox):
    before, after = report(), report(scaled({RELAX: 2, COLLIDE: 1.5}))
    opening = "\n".join(run_diff(sandbox, before, after).stdout.splitlines()[1:6])
    assert "collide" in opening and opening in "\n".join(check(sandbox, before, after).stdout.splitlines()[:7])


def test_names_stay_text(sandbox):
    name = "a|b <img src=x> [link](u)\n# c \x1b[31m"
    after = report(changed({f"step/{name}": {"ns": 5 * MS}}))
    assert diff(sandbox, report(), after)["changes"][0]["name"] == name
    for flags in [], ["--markdown"]:
        text = run_diff(sandbox, report(), after, *flags).stdout
        assert "\x1b" not in text and "\n# c" not in text and "31m" in text
    assert not re.search(r"(?<!\\)(a\||<img|\[link)", text)


def test_what_cannot_be_compared(sandbox):
    unframed = report(PROGRAM)
    unframed["frames"].update(source="run", name=None)
    for before, flags, cause in [
        (unframed, [], "before.json is one frame, but after.json has frames"),
        (report({}, kernel_ns=0), [], "has no zones, kernels, CUDA calls or samples"),
        ({"a": 1}, [], "neither a Chrome trace"),
        (report(), ["--json", "--markdown"], "only one of"),
        (report(), ["-o", "diff.txt"], "ends in .html"),
        (report(), ["-o", "nowhere/diff.html"], "cannot write nowhere/diff.html"),
        (report(), ["third.json"], "name two inputs"),
    ]:
        result = run_diff(sandbox, before, report(), *flags, status=2)
        assert cause in result.stderr and not result.stdout


def test_stalls_in_repeated_runs_are_not_taken_for_causes(sandbox):
    def side(factor, stalls_ns):
        programs = [changed({COLLIDE: {"tail_ns": ns}}, scaled({RELAX: factor})) for ns in stalls_ns]
        return repeated([report(program, spread=0) for program in programs])

    found = diff(sandbox, side(1, [0, 0, MS, 4 * MS, 5 * MS]), side(1.2, [0, MS, 3 * MS, 4 * MS, 6 * MS]))
    assert (found["frame"]["statistic"], names(found["changes"])) == ("median", [RELAX])
    found = diff(sandbox, side(1, [0] * 5), side(1, [3 * MS] * 5))
    assert (found["frame"]["statistic"], names(found["changes"])) == ("mean", [COLLIDE])


def only_sampled(build_ms, queued_ms):
    """A program without zones, with a helper process that is blocked throughout."""
    document, whole = report({}, kernel_ns=0), (build_ms + queued_ms + 1000) * MS
    document["frames"].update(source="run", name=None, count=0, per_frame=None)
    return {
        **document,
        "observed": [{"duration_ns": whole}],
        "sampling": {"rate_hz": 500, "main_thread": {"wait_ns": 0, "runnable_ns": queued_ms * MS}},
        "functions": [{"name": "build", "self_ns": build_ms * MS}, {"name": "compute", "self_ns": 1000 * MS}],
        "waits": [{"name": "serve", "self_ns": whole}],
    }


def test_a_program_without_zones_is_explained_by_its_functions(sandbox):
    found = diff(sandbox, only_sampled(3000, 9000), only_sampled(500, 0))
    assert (found["frame"]["before_ns"], found["frame"]["after_ns"]) == (13_000 * MS, 1500 * MS)
    assert [(change["name"], change["waits"]) for change in found["changes"]] == [("build", False), ("serve", True)]
    assert "Before, the main thread waited 9.00 s longer for a free core" in found["notes"][0]


@pytest.mark.parametrize("form", ["net.py({}): forward", "$net.py:{} forward"])
def test_a_function_that_an_edit_moved_is_the_same_zone(sandbox, form):
    def program(line, ns):
        function = "step/" + form.format(line)
        parts = {function: {"ns": MS}, f"{function}/mm": {"ns": ns}, "step/io.py(7): load": {"ns": MS}}
        return report({"step": {"ns": MS}, **parts}, spread=0)

    found = diff(sandbox, program(40, MS), program(43, 2 * MS))
    assert names(found["changes"]) == [f"step/{form.format('#')}/mm"]
    assert found["appeared"] == found["vanished"] == []
    assert check(sandbox, program(40, MS), program(43, MS)).status == 0


def test_a_further_function_of_the_same_name_has_appeared(sandbox):
    before = {"step": {"ns": MS}, "step/net.py(4): forward": {"ns": MS}}
    found = diff(sandbox, report(before), report({**before, "step/net.py(9): forward": {"ns": MS}}))
    assert names(found["appeared"]) == ["step/net.py(9): forward"]
