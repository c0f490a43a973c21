"""What tasks.py must give, on any Python."""

import json
from pathlib import Path

from python.scripts import PYTHON


def assert_tasks_keep_their_times(sandbox, python, form):
    result = sandbox.run(python, Path(__file__).parent / "tasks.py", form, ZPROF_REPORT="report.json", **PYTHON)
    told = json.loads(result.stdout)
    report = json.loads((sandbox.directory / "report.json").read_text())
    zones = {tuple(zone["path"]): zone for zone in report["zones"]}
    for name, (least, most) in told["bounds"].items():
        assert 0.99 * least <= zones[name,]["total_ns"] <= 1.01 * most, name
        assert form == "zone" or least <= round(told["sections"][f"step.{name}"]["total_s"] * 1e9) <= most, name

    # Blocks that are never suspended still nest, and the root is still a frame.
    assert {("step", "in plain quick", "straight"), ("step", "outer", "inner"), ("cancelled",), ("generator",)} <= set(
        zones
    )
    assert {zone["calls"] for zone in zones.values()} == {1} and report["run"]["frames_total"] == 1
    assert sandbox.trace().other["processes"][0]["unmatched_ends"] == 0
    assert form == "zone" or "step.plain slow.in plain slow.straight" in told["sections"]
