"""Time outside the capture window is no part of the answer."""

import json

from analysis.machine import Machine
from pytest import approx


def test_a_closed_window_is_not_an_idle_gpu(sandbox):
    machine = Machine()
    machine.trace.zone("started", 0, 1)
    for _ in range(3):
        machine.now += 500_000
        for _ in machine.frames(5):
            machine.kernel("solve", 5000)
            machine.sync()
    name = machine.trace.save(sandbox)
    assert (
        json.loads(sandbox.zprof("report", "--json", "--root", "step", name).stdout)["findings"][0]["kind"]
        == "gpu_idle"
    )

    sandbox.zprof("export", name, "-o", "windowed.json")
    trace = json.loads((sandbox.directory / "windowed.json").read_text())
    trace["otherData"]["processes"][0]["uncaptured_ns"] = 1_500_000_000
    (sandbox.directory / "windowed.json").write_text(json.dumps(trace))
    document = json.loads(sandbox.zprof("report", "--json", "--root", "step", "windowed.json").stdout)
    assert document["findings"] == [] and document["summary"]["bound_by"] == "gpu"
    assert document["summary"]["steady_ns"] == approx(15 * 5.015e6, rel=0.01)
