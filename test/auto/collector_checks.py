"""What ZPROF_AUTO=gc must give, on any Python."""

import json
from collections import Counter

PROGRAM = """
import gc, json
gc.disable()
seen = []
gc.callbacks.append(lambda phase, facts: seen.append(facts["generation"]) if phase == "start" else None)
for generation in (2, 2, 1, 0):
    gc.collect(generation)
print(json.dumps(seen), flush=True)
"""


def assert_collections_are_zones(sandbox, python, *flags):
    result = sandbox.run(python, *flags, "-c", PROGRAM, ZPROF_AUTO="gc", ZPROF_LOG="warn")
    zones = sorted(sandbox.trace().select("X"), key=lambda zone: zone["begin"])
    assert all(zone["path"] == (f"gc (gen{zone['args']['generation']})",) for zone in zones)
    # Python collects by itself too, as it starts and as it ends.
    generations = "".join(str(zone["args"]["generation"]) for zone in zones)
    assert "".join(map(str, json.loads(result.stdout))) in generations and Counter(generations)["2"] >= 2
    assert result.stderr == ""
