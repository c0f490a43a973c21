"""A short, seeded share of `make stress`."""

import shutil
import time

import pytest
from harness import BUILD, LIBRARY, TIMEOUT
from stress.command_faults import try_many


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


def test_faults_in_the_command():
    outcomes = try_many(24, seed=1)
    assert outcomes["the program ran"] > 12 and outcomes["the sampler stopped"] > 0


@pytest.mark.parametrize("cap", ["", "1M"])
def test_a_recording_that_is_removed_again_and_again_under_load(sandbox, cap):
    (sandbox.directory / "progress").write_bytes(bytes(4096))
    settings = {"OVPHYSX_PROFILER": "report", "ZPROF_MAX_SIZE": cap, "ZPROF_LOG": "off"}
    with sandbox.start(BUILD / "stress/load", "by_return", 100_000, **settings) as program:
        deadline = time.monotonic() + TIMEOUT
        while program.poll() is None and time.monotonic() < deadline:
            for recording in sandbox.directory.glob("*.zprof"):
                shutil.rmtree(recording, ignore_errors=True)
            time.sleep(0.01)
        program.kill()
    assert program.returncode == 0
