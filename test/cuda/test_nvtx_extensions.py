"""NVTX's binary payloads, counters and registered strings."""

from collections import defaultdict

from cuda.support import CUDA_TESTS

PAYLOADS = CUDA_TESTS / "payloads"


def fields(event):
    return {key: value for key, value in event["args"].items() if key != "domain"}


def test_fields_become_arguments(sandbox):
    sandbox.run(PAYLOADS, "layouts")
    marks = {mark["name"]: fields(mark) for mark in sandbox.trace().select("i")}
    points = {"points[0].tag": 1, "points[0].x": 1.5, "points[1].tag": 2, "points[1].x": 2.5}
    numbers = {"small": -3, "large": 2**64 - 1, "half": -2.5, "real": 0.5}
    assert marks == {
        "natural": {**numbers, "operation": "max", "fixed": "abc", **points, "wide": "é🚀", "handle": "registered"},
        "short": {"small": -3},
        "other domain": {},
        "dynamic": {"count": 2, "values[0]": 10, "values[1]": 20, "text": "hi", "field 3": -9},
        "two": {"first": 1, "last": 3, "value": "plain"},
    }


def test_the_extensions_events_share_the_cores_stack(sandbox):
    sandbox.run(PAYLOADS, "events")
    trace = sandbox.trace()
    assert {zone["path"]: fields(zone) for zone in trace.zones()} == {
        ("outer",): {"size": 1},
        ("outer", "inner"): {"value": 4},
        ("after",): {},
    }
    assert [(event["name"], fields(event)) for event in trace.select("b")] == [("range", {"size": 2})]
    assert len(trace.select("e", "range")) == 1
    marks = [(mark["name"], fields(mark)) for mark in trace.select("i")]
    assert marks == [("instant", {"size": 3}), ("range end", {"value": 4})]


def test_counters(sandbox):
    sandbox.run(PAYLOADS, "counters")
    values = defaultdict(list)
    for event in sandbox.trace().select("C"):
        values[event["name"]].append(event["args"]["value"])
    assert values == {"depth": [-7, 2.5, 9, 0], "load.jobs": [1, 2, 3, 0], "load.heat": [0.5, 1.5, 2.5, 0]}


def test_unused_strings_take_no_names_and_little_memory(sandbox):
    result = sandbox.run(PAYLOADS, "strings")
    names = [" ".join(mark["name"].split()) for mark in sandbox.trace().select("i")]
    assert names == ["first 0 end", "middle 0", "last 0 end", "short é"]
    assert sandbox.trace().other["names_cut"] == 1
    assert int(result.stdout.split()[1]) < 64 * 1024


def test_a_child_that_is_forked_while_nvtx_starts_can_use_it(sandbox):
    sandbox.run(PAYLOADS, "fork")
    marks = [mark["name"] for name in sandbox.files() for mark in sandbox.trace(name).select("i")]
    assert sorted(marks) == ["child", "thread"]
