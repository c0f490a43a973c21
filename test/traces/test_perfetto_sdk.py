"""The .pftrace files of other tools."""

from cli.cli_support import report_of
from traces.perfetto_sdk import BEGIN, COUNTER, END, INSTANT, Writer
from traces.support import exported, microseconds


def test_writers_have_names_clocks_and_tracks_of_their_own(sandbox):
    packets = []
    main, worker = Writer(packets, 1, 900, 900), Writer(packets, 2, 900, 901, origin_ns=10**12 + 100_000)
    main.track(77, "QUEUE [0]")
    main.track(78, "depth", is_counter=True)
    main.event(BEGIN, 1000, "step", frame=4)
    worker.event(BEGIN, 1000, "load")
    main.slice("assemble", 1100, 200)
    main.event(BEGIN, 1400, "transfer", track=77)
    main.event(INSTANT, 1450, "tick")
    main.event(COUNTER, 1500, track=78, value=3)
    worker.event(END, 1600, track=77)
    worker.event(END, 1700)
    main.event(END, 2000)
    main.slice("late", 1050, 20)
    (sandbox.directory / "in").write_bytes(b"".join(packets))
    times = {"step": 1000, "step/assemble": 200, "step/late": 20, "load": 700, "transfer": 300}
    assert microseconds(report_of(sandbox, "in")) == microseconds(report_of(sandbox, ".")) == times
    trace = exported(sandbox, "in")
    assert trace.thread_names()[trace.zone("transfer")["tid"]] == "QUEUE [0]"
    assert trace.zone("step")["args"] == {"frame": 4} and trace.select("i", "tick")
    assert [(event["name"], event["args"]) for event in trace.select("C")] == [("depth", {"value": 3})]
