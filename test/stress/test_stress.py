"""A short, seeded share of `make stress`."""

import pytest
from harness import BUILD, LIBRARY


@pytest.mark.parametrize("kind", ["kills", "exits"])
def test_stress(sandbox, kind):
    unset = {"LD_PRELOAD": None, "OVPHYSX_PROFILER": None}
    result = sandbox.run(BUILD / "stress/driver", kind, 30, 2, LIBRARY, BUILD / "stress/load", status=None, **unset)
    assert result.stdout.endswith("no hang, none lost, none invented\n")
    assert int(result.stdout.split()[2]) > 0


@pytest.mark.parametrize("preload", [LIBRARY, f"{BUILD}/stress/libfaults.so:{LIBRARY}"], ids=["limits", "faults"])
def test_storms(sandbox, preload):
    unset = {"LD_PRELOAD": None, "OVPHYSX_PROFILER": None}
    result = sandbox.run(BUILD / "stress/storms", 4, 33, preload, BUILD / "stress/storm", status=None, **unset)
    assert result.stdout.endswith("none unaccounted for\n"), result.stdout
    words = result.stdout.split()
    assert int(words[2]) > 0 and int(words[6]) > 0
