"""Capture windows."""

from harness import HOSTS

ABI = HOSTS / "abi"


def test_start_and_stop_clip_what_straddles_them(sandbox):
    sandbox.run(ABI, "windows", ZPROF_CAPTURE="api")
    trace = sandbox.trace()
    assert trace.counts() == {
        "whole run": 2,
        "straddles start": 1,
        "inside": 3,
        "straddles stop": 1,
        "idle throughout": 1,
        "second window": 2,
    }
    assert {zone["name"] for zone in trace.zones() if not zone["args"].get("clipped")} == {"inside", "second window"}
    assert trace.zones("inside")[0]["path"] == ("whole run", "straddles start", "inside")
    first_window, _ = trace.zones("whole run")
    (range_end,) = trace.select("e")
    assert range_end["name"] == "late range"
    for end in (trace.zone("straddles stop")["end"], trace.zone("idle throughout")["end"], range_end["begin"]):
        assert abs(end - first_window["end"]) < 10
    assert not trace.select("i")
    assert (trace.other["dropped"], trace.other["unmatched_ends"]) == (0, 0)


def test_start_and_stop_do_nothing_unless_asked_for(sandbox):
    sandbox.run(ABI, "windows")
    assert sandbox.trace().counts()["outside"] == 20


def test_delay_and_duration_set_the_edges(sandbox):
    sandbox.run(ABI, "steps", 80, ZPROF_DELAY="300ms", ZPROF_DURATION=" 0.2 S")
    trace = sandbox.trace()
    window = trace.zone("whole run")
    assert window["args"] == {"clipped": True}
    assert abs(window["end"] - window["begin"] - 200_000_000) < 100_000
    assert window["begin"] <= 300_100_000
    assert 1 <= len(trace.zones("step")) <= 21
    assert {zone["path"] for zone in trace.zones("step")} == {("whole run", "step")}


def test_a_window_that_never_opens_is_named_as_the_cause(sandbox):
    assert "neither zprof_start nor cudaProfilerStart" in sandbox.run(ABI, "everything", ZPROF_CAPTURE="api").stderr
    assert "no event fell inside the capture window" in sandbox.run(ABI, "everything", ZPROF_DELAY="1h").stderr
    assert sandbox.files() == []
