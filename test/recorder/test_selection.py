"""ZPROF_EXCLUDE and ZPROF_CAPTURE=frames."""

import json
import random

import pytest
from harness import BUILD
from report.support import report_on_double

PUPPET = BUILD / "recorder/puppet"


def run_with_report(sandbox, *commands, **settings):
    result = sandbox.run(PUPPET, *commands, ZPROF_REPORT="report.json", **settings)
    return result, json.loads((sandbox.directory / "report.json").read_text())


def test_an_excluded_zone_leaves_its_time_and_its_children_to_its_parent(sandbox):
    commands = ["(outer", "(aten::empty_like", "s20", ".inner", ")", ".aten::mm", "z", "z", ")"]
    commands += ["!aten::empty", "[aten::empty", "]", "!kept"]
    _, report = run_with_report(sandbox, *commands, ZPROF_EXCLUDE=" aten::empty* ,, Literal,")
    trace = sandbox.trace()
    assert {zone["path"] for zone in trace.zones()} == {("outer",), ("outer", "inner"), ("outer", "aten::mm")}
    assert [mark["name"] for mark in trace.select("i")] == ["kept"]
    assert (trace.other["emitted"], trace.other["dropped"], trace.other["unmatched_ends"]) == (4, 0, 0)
    (outer,) = [zone for zone in report["zones"] if zone["path"] == ["outer"]]
    assert outer["self_ns"] >= 20_000_000


@pytest.mark.parametrize(
    ("patterns", "kept"),
    [
        ("NCCL:*", {"step", "NCCL", "cub::Sort", "cub::Scan"}),
        ("CCCL:cub::So*,step", {"AllReduce", "NCCL", "cub::Scan"}),
        ("*:*", {"step", "NCCL"}),
        ("AllReduce,cub::*", {"step", "NCCL"}),
    ],
)
def test_excluding_by_domain(sandbox, patterns, kept):
    names = ["step", "NCCL", "NCCL/AllReduce", "CCCL/cub::Sort", "CCCL/cub::Scan"]
    sandbox.run(PUPPET, *[sign + name for name in names for sign in "<>"], ZPROF_EXCLUDE=patterns)
    assert set(sandbox.trace().counts()) == kept


@pytest.mark.parametrize("seed", range(4))
def test_excluding_changes_no_level_and_no_other_zone(sandbox, seed):
    chance = random.Random(seed)
    depths = {"": 0, "a/": 0, "b/": 0}
    commands = []
    for _ in range(600):
        domain = chance.choice(list(depths))
        opens = not depths[domain] or chance.random() < 0.5
        depths[domain] += 1 if opens else -1
        commands.append(f"<{domain}{chance.choice(['keep', 'drop'])} {len(commands)}" if opens else f">{domain}")
    commands += [f">{domain}" for domain, depth in depths.items() for _ in range(depth)]

    def outcome(**settings):
        levels = sandbox.run(PUPPET, *commands, **settings).stdout
        trace = sandbox.trace()
        assert trace.other["unmatched_ends"] == 0
        edges = [(zone[edge], edge, zone["name"]) for zone in trace.zones() for edge in ("begin", "end")]
        return levels, [edge[1:] for edge in sorted(edges)]

    levels, edges = outcome()
    assert outcome(ZPROF_EXCLUDE="drop #") == (levels, [edge for edge in edges if edge[1].startswith("keep")])


FRAME_FORMS = {
    "root zones": (["{step", ".work N", "{nested", ")", ")"], {}),
    "a root by pattern": (["(step N", ".work N", "{other", ")", ")"], {"ZPROF_ROOT": "step *"}),
    "a numbered root": (["<step N", ".work N", ">"], {"ZPROF_ROOT": "step"}),
    "a range as the root": (["[step", ".work N", "]"], {"ZPROF_ROOT": "step"}),
    "marks": (["!tick", ".work N", "{other", ")"], {"ZPROF_FRAME": "tick"}),
    "a zone that starts each": ([".tick", ".work N"], {"ZPROF_FRAME": "ti?k"}),
    "optimizers": ([".Optimizer.step#A.step", ".work N", ".Optimizer.step#B.step"], {"ZPROF_AUTO": "torch"}),
}


@pytest.mark.parametrize("form", FRAME_FORMS)
def test_just_the_chosen_frames_are_recorded(sandbox, form):
    frame, settings = FRAME_FORMS[form]
    commands = [command.replace("N", str(number)) for number in range(1, 10) for command in frame]
    _, report = run_with_report(sandbox, "(run", *commands, ")", ZPROF_CAPTURE="frames:4-6", **settings)
    trace = sandbox.trace()
    assert [zone["name"] for zone in trace.zones() if zone["name"].startswith("work")] == ["work 4", "work 5", "work 6"]
    assert trace.zone("run")["args"]["clipped"]
    assert (report["frames"]["count"], report["run"]["dropped"]) == (3, 0)


@pytest.mark.parametrize("name", ["integrate", "cudaDeviceSynchronize"])
def test_a_kernel_or_a_call_chooses_the_frames(sandbox, name):
    report = report_on_double(sandbox, "wasteful", ZPROF_FRAME=name, ZPROF_CAPTURE="frames:3-7")
    assert (report["frames"]["count"], report["frames"]["per_frame"]["copies"]) == (5, 50)
    assert report["run"]["gpu_records_missing"] == 0


def test_a_process_without_frames_follows_one_that_has_them(sandbox):
    commands = [command for number in range(1, 5) for command in ("{step", f"x.helper {number}", ")")]
    sandbox.zprof("run", "--capture", "frames:2-3", "-o", "trace.json", "--", PUPPET, *commands)
    assert sandbox.trace().counts() == {"step": 2, "helper 2": 1, "helper 3": 1}
