"""Which names share a row, and which zones keep one when there are too many."""

import pytest
from report.support import ON_CPU, by_path, load, pick
from traces.kineto import US, Trace


def calls(report):
    return {path: zone["calls"] for path, zone in by_path(report["zones"]).items()}


def numbered(form, numbers):
    return [form.format(number) for number in numbers]


@pytest.mark.parametrize(
    ("names", "rows"),
    [
        (numbered("step {}", range(3)), {"step #": 3}),
        (numbered("Iteration_{:03}", range(4)), {"Iteration_#": 4}),
        (numbered("iter{}/100", range(8, 12)), {"iter#/100": 4}),
        (numbered("job {} done", (812, 4, 77, 1903, 25)), {"job # done": 5}),
        (numbered("batch {}", list(range(20)) * 3), {"batch #": 60}),
        (
            numbered("aten::mm, seq = {0}, op_id = {0}", (1, 1, 2)) + ["aten::mm, op_id = 7", "aten::mm"],
            {"aten::mm": 5},
        ),
        (numbered("<object at {:#x}>", (0x7F3A10C45EC0, 0x55D0AB12)), {"<object at 0x#>": 2}),
        (
            [f"step {step} layer {layer}" for step in range(6) for layer in (1, 2)],
            {"step # layer 1": 6, "step # layer 2": 6},
        ),
    ],
)
def test_names_that_count_share_a_row(sandbox, names, rows):
    assert calls(Trace().in_turn(names).report(sandbox)) == rows


@pytest.mark.parametrize(
    "names",
    [
        numbered("layer {}", list(range(12)) * 2),
        numbered("step {}", (1, 2, 3) * 4),
        numbered("phase {}", (1, 2, 3)),
        numbered("conv{}", range(1, 8)),
        numbered("size {}", sorted((64, 128, 256, 512, 1024, 2048) * 5)),
        numbered("model.py({}): forward", range(10, 30)),
        numbered("solver.c:{}", range(10, 30)),
        ["mask 0xff", "mask 0x1f"],
    ],
)
def test_names_that_recur_or_name_a_place_stay_apart(sandbox, names):
    assert calls(Trace().in_turn(names).report(sandbox)) == {name: names.count(name) for name in names}


def test_threads_that_are_numbered_stay_apart(sandbox):
    trace = Trace()
    for worker in range(8):
        trace.zone(f"worker {worker}", 0, 10, 200 + worker)
    assert len(trace.report(sandbox)["zones"]) == 8


@pytest.mark.parametrize("root", ["step", "step *", "STEP #", "s?ep*"])
def test_a_root_may_be_a_pattern(sandbox, root):
    report = Trace().in_turn(numbered("step {}", (1, 2, 3) * 2) + ["other 1"]).report(sandbox, "--root", root)
    assert pick(report["frames"], "count", "name") == (6, "step #")
    assert calls(report) == {"step #": 6, "other 1": 1}


def test_a_live_run_folds_in_the_report_alone_and_suggests_the_root(sandbox):
    sandbox.run(ON_CPU, "numbered_steps", 5, ZPROF_REPORT="report.json")
    report = load(sandbox)
    assert calls(report) == {"step #": 5, **{f"step #/layer {layer}": 5 for layer in range(1, 7)}}
    assert "For figures per frame, add --root 'step #'." in report["run"]["notes"]
    assert sandbox.trace().counts()["step 4"] == 1


def test_rows_hold_through_retiring(sandbox):
    steps = 60_000
    variables = {"ZPROF_MAX_SIZE": "1M", "ZPROF_REPORT": "report.json", "ZPROF_ROOT": "step *"}
    sandbox.run(ON_CPU, "numbered_steps", steps, ZPROF_OUTPUT=None, OVPHYSX_PROFILER="report", **variables)
    report = load(sandbox)
    assert report["run"]["retired"] > 0
    assert calls(report) == {"step #": steps, **{f"step #/layer {layer}": steps for layer in range(1, 7)}}
    times = report["processes"][0]["frame_times"]
    assert pick(times, "first", "frames_per_point") == (1, 128)
    assert (len(times["mean_ns"]), max(times["max_ns"])) == (469, report["frames"]["max_ns"])


def test_past_the_limit_zones_that_matter_keep_their_rows(sandbox):
    trace = Trace()
    trace.zone("model", 0, 60_000)
    for line in range(10_500):
        trace.zone(f"helpers.py({line}): short", 1 + 4 * line, 2)
    trace.zone("wrapper", 50_000, 100)
    trace.zone("aten::mm", 50_010, 50)
    trace.kernel(50_020, 700)
    trace.zone("slow", 51_000, 5000)
    zones = by_path(trace.report(sandbox)["zones"])
    assert zones["model/wrapper/aten::mm"]["gpu_ns"] == zones["model"]["gpu_ns"] == 700 * US
    assert zones["model/slow"]["total_ns"] == 5000 * US
    assert pick(zones["model/(other)"], "calls", "gpu_ns") == (501, 0)
