"""What fails, what passes and who is blamed, on made-up reports."""

import math
import random
import re

import pytest
from check.made_up import (
    COUNTS,
    KERNEL,
    MS,
    PROGRAM,
    US,
    budget,
    changed,
    check,
    interleaved,
    repeated,
    report,
    sampled,
    scaled,
)

RELAX, UPLOAD, COLLIDE = "step/solve/relax", "step/solve/upload", "step/collide"


def shown(path):
    return path.replace("/", " > ")


def test_equal_runs_pass(sandbox):
    outcome = check(sandbox, report(), report())
    assert outcome.status == 0 and outcome.stdout.startswith("zprof check: passed\n") and not outcome.stderr


@pytest.mark.parametrize("zone", PROGRAM)
def test_only_the_slow_zone_is_blamed(sandbox, zone):
    outcome = check(sandbox, report(), report(scaled({zone: 1.2})))
    assert outcome.blamed == [shown(zone)] and "(+20.0%)" in outcome.text


def test_two_slow_zones_are_both_blamed_and_the_larger_first(sandbox):
    outcome = check(sandbox, report(), report(scaled({UPLOAD: 3, COLLIDE: 2})))
    assert outcome.blamed == [shown(COLLIDE), shown(UPLOAD)]


def test_everything_slower_fails_and_says_what_else_it_could_be(sandbox):
    outcome = check(sandbox, report(), report(scaled(dict.fromkeys(PROGRAM, 1.3))))
    assert sorted(outcome.blamed) == sorted(map(shown, PROGRAM)) and "not interleaved" in outcome.text


@pytest.mark.parametrize(
    ("factor", "flags", "status"),
    [(1.049, [], 0), (1.051, [], 1), (1.09, ["--threshold", "10"], 0), (1.03, ["--threshold", "2%"], 1)],
)
def test_the_threshold(sandbox, factor, flags, status):
    assert check(sandbox, report(), report(scaled({RELAX: factor})), *flags).status == status


def test_faster_passes_and_is_shown(sandbox):
    outcome = check(sandbox, report(), report(scaled({RELAX: 0.5})))
    assert outcome.status == 0 and f"improved {shown(RELAX)} time" in outcome.text


def test_a_trifle_passes_however_large_its_ratio(sandbox):
    before, after = (report(changed({"step/log": {"ns": ns}})) for ns in (1 * US, 10 * US))
    assert check(sandbox, before, after).status == 0


def test_noise_across_frames_excuses_only_so_much(sandbox):
    outcome = check(sandbox, report(spread=0.3), report(scaled({RELAX: 1.2}), spread=0.3))
    assert outcome.status == 2 and f"in noise {shown(RELAX)}" in outcome.text
    assert check(sandbox, report(spread=0.3), report(scaled({RELAX: 1.4}), spread=0.3)).blamed == [shown(RELAX)]


def test_noise_across_runs_excuses_only_so_much(sandbox):
    def side(factor):
        return repeated([report(scaled({RELAX: factor * noise})) for noise in (1.3, 1, 1.25)])

    assert check(sandbox, side(1), side(1.2)).status == 2
    assert check(sandbox, side(1), side(1.4)).blamed == [shown(RELAX)]


def test_one_stalled_run_neither_fails_nor_hides(sandbox):
    def side(factor):
        return repeated([report(scaled({RELAX: factor * noise})) for noise in (1, 1, 5, 1, 1)])

    assert check(sandbox, report(), side(1)).status == 0
    assert check(sandbox, side(1), side(1.2)).blamed == [shown(RELAX)]


def test_unknown_noise_is_said_and_taken_to_be_large(sandbox):
    def once(factor):
        return report(scaled({RELAX: factor}), frames=1)

    outcome = check(sandbox, once(1), once(1.3))
    assert outcome.status == 2 and "noise is unknown" in outcome.text
    assert check(sandbox, once(1), once(1.6)).blamed == [shown(RELAX)]


def noisy_pairs(seed, planted):
    """Spells of up to 60% that change now and then, jitter of each zone's own, and a rare stall."""
    chance, spell, programs = random.Random(seed), 1, []
    for run in range(60):
        spell = chance.uniform(1, 1.6) if chance.random() < 0.15 else spell
        factors = {zone: spell * chance.lognormvariate(0, 0.04) for zone in PROGRAM}
        factors[chance.choice(list(PROGRAM))] *= 3 if chance.random() < 0.1 else 1
        factors[RELAX] *= planted if run % 2 else 1
        programs.append(scaled(factors))
    return list(zip(programs[::2], programs[1::2], strict=True))


@pytest.mark.parametrize("seed", range(8))
def test_interleaved_runs_see_through_noise_larger_than_the_change(sandbox, seed):
    assert check(sandbox, *interleaved(noisy_pairs(seed, 1))).status == 0
    outcome = check(sandbox, *interleaved(noisy_pairs(seed, 1.2)))
    assert outcome.blamed == [shown(RELAX)] and "runs, interleaved" in outcome.text


def pairs_in_spells(seed, factors):
    """A spell of 50% catches each run or not, and slows all its zones alike."""
    chance, program = random.Random(seed), changed({"step/draw": {"ns": MS}})

    def run(changes):
        spell = chance.choice([1, 1.5])
        return scaled(
            {zone: spell * chance.lognormvariate(0, 0.01) * changes.get(zone, 1) for zone in program}, program
        )

    return interleaved([(run({}), run(factors)) for _ in range(30)])


@pytest.mark.parametrize("seed", [1, 2, 3])
def test_other_zones_show_what_a_spell_did_to_a_pair(sandbox, seed):
    assert check(sandbox, *pairs_in_spells(seed, {RELAX: 1.2})).blamed == [shown(RELAX)]
    assert check(sandbox, *pairs_in_spells(seed, {})).status == 2
    assert check(sandbox, *pairs_in_spells(seed, dict.fromkeys([COLLIDE, UPLOAD, "step/draw"], 0.5))).status == 0


def test_steady_runs_pass_however_uneven_their_frames(sandbox):
    runs = repeated([report(spread=0.6) for _ in range(5)])
    assert check(sandbox, runs, runs).status == 0


def test_runs_in_blocks_are_not_taken_for_pairs(sandbox):
    baseline, current = interleaved(noisy_pairs(0, 1))
    for run in current["runs"]:
        run["run"]["begin_ns"] += 10**12
    assert "runs, interleaved" not in check(sandbox, baseline, current).text


# The critical values are Student's, one-sided, for 0.01 over the two tests of each of the two times.
@pytest.mark.parametrize(("pairs", "kept", "critical"), [(10, 6, 4.7733), (15, 9, 3.8325), (30, 18, 3.2224)])
def test_the_margin_is_that_of_the_trimmed_t_test(sandbox, pairs, kept, critical):
    logs = [0.5 + (0.1, -0.1)[pair % 2] for pair in range(pairs)]
    programs = [({"step": {"ns": MS}}, {"step": {"ns": MS * math.exp(log)}}) for log in logs]
    baseline, current = interleaved(programs)
    for run in baseline["runs"] + current["runs"]:
        run["kernels"] = []
    squares = sum((log - sum(logs) / pairs) ** 2 for log in logs)
    margin = math.expm1(critical * math.sqrt(squares / (kept * (kept - 1))))
    assert re.findall(r"noise of ([\d.]+)%", check(sandbox, baseline, current).text) == [f"{100 * margin:.1f}"]


def test_interleaved_runs_catch_a_slowdown_of_a_few_frames(sandbox):
    outcome = check(sandbox, *interleaved([(PROGRAM, changed({COLLIDE: {"tail_ns": MS}}))] * 10))
    assert outcome.blamed == [shown(COLLIDE)] and "mean time per frame" in outcome.text


def test_a_new_zone_is_blamed_for_the_time_that_it_adds(sandbox):
    outcome = check(sandbox, report(), report(changed({"step/solve/audit": {"ns": 2 * MS}})))
    assert outcome.blamed == ["step > solve > audit"] and "most of a slowdown of step > solve" in outcome.text


def test_a_new_zone_around_old_work_passes(sandbox):
    moved = changed({RELAX: {"ns": MS, "launches": 0}, f"{RELAX}/inner": {"ns": 3 * MS, "launches": 2}})
    assert check(sandbox, report(), report(moved)).status == 0


def test_a_slow_kernel_is_named_before_its_zone_and_the_wait(sandbox):
    waiting = {"step": {"ns": 2 * MS, "sync_ns": 1900 * US}}
    slower = {"step": {"ns": 3 * MS, "sync_ns": 2900 * US}, RELAX: {"gpu_ns": 3 * MS}}
    outcome = check(sandbox, report(changed(waiting)), report(changed(slower), kernel_ns=3 * MS))
    assert outcome.blamed == [f"kernel {KERNEL}", "step", shown(RELAX)]
    assert "waits longer in synchronisations" in outcome.text


@pytest.mark.parametrize("count", COUNTS)
@pytest.mark.parametrize("zone", ["step", UPLOAD, "step/new"])
def test_any_increase_of_a_count_fails_where_it_happens(sandbox, count, zone):
    more = changed({zone: {count: PROGRAM.get(zone, {}).get(count, 0) + 1}})
    more[zone].setdefault("ns", 100)
    outcome = check(sandbox, report(), report(more))
    assert outcome.blamed == [shown(zone)] and re.search(r"\(\+1( B)?\)", outcome.text)


def test_a_count_outside_every_zone(sandbox):
    current = report()
    current["frames"]["per_frame"]["syncs"] += 1
    assert check(sandbox, report(), current).blamed == ["the whole frame"]


def test_a_count_that_the_baseline_reached_passes(sandbox):
    def side(*counts):
        return repeated([report(changed({RELAX: {"launches": count}})) for count in counts])

    assert check(sandbox, side(2, 2, 3), side(3, 3, 9)).status == 0
    assert check(sandbox, side(2, 2, 3), side(4, 4, 2)).blamed == [shown(RELAX)]


def test_more_kernels_in_a_graph(sandbox):
    assert check(sandbox, report(), report(kernel_calls=3)).blamed == [f"kernel {KERNEL}"]


def test_the_number_of_frames_does_not_matter(sandbox):
    assert check(sandbox, report(frames=20), report(frames=200)).status == 0


def inside_main(program=PROGRAM, loading=None, frames=50):
    """The frames inside a zone "main", after a zone "load"; neither has figures per frame."""
    document = report(program, frames=frames)
    load = report({"load": {"ns": 80 * MS, "allocations": 3, **(loading or {})}}, frames=1)["zones"][0]
    step = document["zones"][0]
    main = {key: load[key] + step[key] for key in ("total_ns", "gpu_ns", *COUNTS)} | {"calls": 1, "self_ns": MS}
    for zone in load, *document["zones"]:
        zone["path"].insert(0, "main")
    document["zones"] += [{**load, "per_frame": None}, {**main, "path": ["main"], "per_frame": None}]
    return document


def test_a_zone_around_the_frames_is_not_blamed_for_them(sandbox):
    for program in scaled({RELAX: 9}), changed({RELAX: {"syncs": 1}}):
        assert check(sandbox, inside_main(), inside_main(program)).blamed == [f"main > {shown(RELAX)}"]


@pytest.mark.parametrize("loading", [{"ns": 200 * MS}, {"allocations": 4}])
def test_a_zone_outside_the_frames_is_compared_by_its_totals(sandbox, loading):
    outcome = check(sandbox, inside_main(), inside_main(loading=loading))
    assert outcome.blamed == ["main > load"] and "per run rose" in outcome.text
    outcome = check(sandbox, inside_main(), inside_main(loading=loading, frames=60))
    assert outcome.status == 0 and "outside the frames are not compared" in outcome.text


def test_what_limits_the_figures_is_passed_on(sandbox):
    outcome = check(sandbox, report(), report(notes=["Nothing was named stpe."], unmatched_ends=2))
    assert outcome.status == 0 and "Nothing was named stpe." in outcome.text and "unmatched_ends: 2" in outcome.text


@pytest.mark.parametrize("hardware", [{"cpu": "other", "gpus": ["made-up GPU"]}, {"cpu": None, "gpus": ["other"]}])
def test_on_other_hardware_only_counts_gate(sandbox, hardware):
    outcome = check(sandbox, report(), report(scaled({RELAX: 9}), hardware=hardware))
    assert outcome.status == 0 and "only counts are compared" in outcome.text
    assert check(sandbox, report(), report(changed({RELAX: {"syncs": 1}}), hardware=hardware)).status == 1


def test_with_hardware_counters_on_one_side_only_counts_gate(sandbox):
    locked, slower = {"hardware_counters": {"samples": 1}}, scaled({RELAX: 9})
    older_report = {**report(slower), "devices": [{"counters": {"sm_issue": 50}}]}
    for sides in ((report(), report(slower, **locked)), (report(**locked), report(slower)), (report(), older_report)):
        outcome = check(sandbox, *sides)
        assert outcome.status == 0 and "had hardware counters" in outcome.text
    assert check(sandbox, report(), report(changed({RELAX: {"syncs": 1}}), **locked)).status == 1
    assert check(sandbox, report(**locked), report(slower, **locked)).status == 1


def test_missing_gpu_data(sandbox):
    blind = report(gpu="libcupti was not found")
    check(sandbox, report(), blind).assert_refused("current.json has none", "libcupti was not found")
    check(sandbox, blind, report()).assert_refused("baseline.json has none")
    outcome = check(sandbox, blind, blind)
    assert outcome.status == 0 and "Warning: No run has GPU data" in outcome.text


@pytest.mark.parametrize("loss", ["dropped", "gpu_records_dropped", "gpu_records_missing"])
def test_lost_events_never_pass_silently(sandbox, loss):
    lossy = repeated([report(), report(**{loss: 7})])
    for sides in (report(), lossy), (lossy, report()):
        outcome = check(sandbox, *sides)
        assert outcome.status == 2 and f"runs[1] lost events ({loss}: 7)" in outcome.stderr
        outcome = check(sandbox, *sides, "--allow-dropped")
        assert outcome.status == 0 and f"({loss}: 7)" in outcome.text


def test_work_that_moved_to_another_zone_fails_whatever_made_the_baseline(sandbox):
    moved = report(changed({RELAX: {"launches": 0}, COLLIDE: {"launches": 2}}))
    assert check(sandbox, report(), {**moved, "summary": {}}).blamed == [shown(COLLIDE)]


def test_a_gap_in_the_gpu_data_never_passes_silently(sandbox):
    outcome = check(sandbox, report(), report(gpu_gap="another profiler had the records"))
    assert outcome.status == 2 and "gap in its GPU data: another profiler" in outcome.stderr


def test_a_vanished_zone_never_passes_silently(sandbox):
    inlined = report(changed({"step/solve": None, RELAX: None, UPLOAD: None, "step": {"ns": 5700 * US}}))
    assert check(sandbox, report(), inlined).blamed == ["step > solve"]
    outcome = check(sandbox, report(), inlined, "--allow-vanished")
    assert outcome.status == 0 and "gone step > solve" in outcome.text and "Warning" in outcome.text


def test_a_renamed_zone_cannot_hide_a_slowdown(sandbox):
    renamed = report(changed({COLLIDE: None, "step/contacts": {"ns": 6 * MS}}))
    assert check(sandbox, report(), renamed, "--allow-vanished").blamed == ["step > contacts"]


def test_a_vanished_kernel_is_a_warning(sandbox):
    outcome = check(sandbox, report(), report(kernel_ns=0))
    assert outcome.status == 0 and "gone" in outcome.text and "Warning" in outcome.text


def test_names_stay_text(sandbox):
    name = "a|b <img src=x> [link](u) **b**\n# c \x1b[31m"
    before, after = (report(changed({f"step/{name}": {"ns": ns}})) for ns in (MS, 2 * MS))
    for sides in (before, after), (after, before):
        for flags in [], ["--markdown"]:
            text = check(sandbox, *sides, *flags).stdout
            assert "\x1b" not in text and "\n# c" not in text and "31m" in text
        assert not re.search(r"(?<!\\)(a\||<img|\[link|\*\*b)", text)


def with_calls(**failures):
    """A hundred calls of each name, of which so many failed."""
    document = report()
    document["api"] = [
        {"name": name, "calls": 100, "total_ns": MS, "failures": count, "per_frame": None}
        for name, count in failures.items()
    ]
    return document


@pytest.mark.parametrize(
    ("call", "before", "after", "status"),
    [
        ("cudaLaunchKernel", 0, 100, 2),
        ("cudaLaunchKernel", 100, 100, 2),
        ("cudaLaunchKernel", 0, 1, 2),
        ("cudaLaunchKernel", 2, 2, 0),
        ("hipStreamSynchronize", None, 30, 2),
        ("cudaMalloc", None, 100, 2),
        ("cudaMalloc", 0, 3, 0),
        ("cudaGetDeviceCount", None, 100, 0),
    ],
)
def test_failed_cuda_calls_never_pass_silently(sandbox, call, before, after, status):
    sides = None if before is None else with_calls(**{call: before}), with_calls(**{call: after})
    limits = budget(frame={"max": {"time": "1s"}})
    outcome = check(sandbox, *sides, budget=limits)
    assert outcome.status == status and f"{after} of 100 calls of {call} failed" in outcome.text
    assert check(sandbox, *sides, "--allow-failed", budget=limits).status == 0


def batch_by_batch():
    """A run whose numbered names were not added up: a row for each frame's "batch N", and one inside each."""
    document = report(changed({"step/batch": {"ns": MS}, "step/batch/load": {"ns": MS, "copies": 1}}), frames=20)
    once = report({"batch": {"ns": MS}, "batch/load": {"ns": MS, "copies": 1}}, frames=1)["zones"]
    document["zones"][-2:] = [
        {
            **zone,
            "path": ["step", f"batch {number}", *zone["path"][1:]],
            "per_frame": {**zone["per_frame"], "frames": 20, "calls": 0, "copies": 0},
        }
        for number in range(20)
        for zone in once
    ]
    return document


def test_names_that_one_side_or_a_budget_has_apart_match_the_numbered_row(sandbox):
    def added_up(ns):
        return report(changed({"step/batch #": {"ns": MS}, "step/batch #/load": {"ns": ns, "copies": 1}}), frames=20)

    limits = budget(zones=[{"path": ["step", "batch 3"], "max": {"time": "2.5ms"}}])
    assert check(sandbox, batch_by_batch(), added_up(MS), budget=limits).status == 0
    assert check(sandbox, added_up(MS), batch_by_batch()).status == 0
    outcome = check(sandbox, batch_by_batch(), added_up(2 * MS), budget=limits)
    assert outcome.blamed == ["step > batch #", "step > batch # > load"]


def test_numbered_names_that_recur_stay_apart(sandbox):
    layers = changed({f"step/layer {number}": {"ns": MS} for number in ("1", "2", "#")})
    assert check(sandbox, report(layers), report(changed({"step/layer 2": None}, layers))).blamed == ["step > layer 2"]


def on_a_busy_machine(work_ns, queued_ns, **run):
    return sampled(report(changed({RELAX: {"ns": work_ns + queued_ns}}), **run), queued={RELAX: queued_ns})


def test_time_queued_for_a_core_does_not_fail_against_a_saved_baseline(sandbox):
    outcome = check(sandbox, on_a_busy_machine(4 * MS, 0), on_a_busy_machine(4 * MS, 3 * MS))
    assert outcome.status == 0 and f"in noise {shown(RELAX)}" in outcome.text
    assert check(sandbox, on_a_busy_machine(4 * MS, 0), on_a_busy_machine(5 * MS, 3 * MS)).blamed == [shown(RELAX)]


def test_runs_in_turn_are_steadied_by_leaving_out_queued_time(sandbox):
    chance = random.Random(1)

    def side(work_ns, order):
        starts = range(order, 40, 2)
        return repeated([on_a_busy_machine(work_ns, chance.uniform(0, 8 * MS), begin_ns=start) for start in starts])

    assert check(sandbox, side(4 * MS, 0), side(4 * MS, 1)).status == 0
    outcome = check(sandbox, side(4 * MS, 0), side(4.4 * MS, 1))
    assert outcome.blamed == [shown(RELAX)] and "unqueued time per frame rose" in outcome.text


def training(side, workers_ms, name="Optimizer.step#SGD.step"):
    """Steps that take the same time whatever their loader's workers do."""
    runs = []
    for number in range(20):
        cpu_ns = (1000 + workers_ms + number % 3) * MS
        each = report(begin_ns=(2 * number + side) * 10**10, duration_ns=1000 * MS, usage={"cpu_ns": cpu_ns})
        each["frames"] |= {"source": "frame", "name": name}
        runs.append(sampled(each) | {"summary": {"queued_ns": 0, "idle_ns": 0}})
    return repeated(runs)


def test_an_optimizers_steps_do_not_hide_the_rest_of_the_run(sandbox):
    assert check(sandbox, training(0, 500), training(1, 500)).status == 0
    outcome = check(sandbox, training(0, 500), training(1, 800))
    assert outcome.blamed == ["the whole run"] and "CPU time per run rose" in outcome.text
    assert check(sandbox, training(0, 500, name="tick"), training(1, 800, name="tick")).status == 0


def test_many_failures_of_one_figure_hide_no_other(sandbox):
    before = changed({f"step/part {letter}": {"ns": 10 * US} for letter in "abcdefghijklmnopqrst"})
    after = changed({path: {"syncs": 1} for path in before if "part" in path}, scaled({RELAX: 2}, before))
    outcome = check(sandbox, report(before), report(after))
    assert (len(outcome.blamed), outcome.blamed[-1]) == (15, shown(RELAX)) and "And 6 more." in outcome.text
