"""Fails allocations, descriptors and the disk at random in `zprof run`: python -m stress.command_faults RUNS SEED

A program that has started must run to its end, and its zones must be in the report or in a recording that stays."""

import json
import random
import sys
import tempfile
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from harness import BUILD, Sandbox

FRAMES = 5
JOB = f"""echo started; {BUILD}/cli/actor frames={FRAMES}; {BUILD}/sampling/work shares 1 >/dev/null
{sys.executable} -S -c 'import time; sum(range(10**6)); time.sleep(0.25)'; echo finished"""
REFUSALS = (2, 126, 127)  # the last is also the loader's


def steps_in(report):
    return sum(zone["calls"] for zone in report["zones"] if zone["path"] == ["step"])


def check_run(sandbox, seed):
    """Returns what came of it."""
    faults = f"{int(10 ** random.Random(seed).uniform(0.7, 3))} {seed}"
    flags = ["-o", "trace.json", "--report", "report.json"]
    variables = {"LD_PRELOAD": BUILD / "stress/libfaults.so", "COMMAND_FAULTS": faults}
    result = sandbox.zprof("run", *flags, "sh", "-c", JOB, status=None, **variables)
    story = f"COMMAND_FAULTS='{faults}': status {result.returncode}, {sandbox.files()}\n{result.stdout}{result.stderr}"
    if not result.stdout:
        assert result.returncode in REFUSALS and result.stderr, story
        return ["it was refused"]
    assert result.stdout == "started\nfinished\n" and result.returncode in (0, 2), story
    assert result.stderr.count("sampling has stopped") <= 1, story
    outcomes = ["the program ran", *["the sampler stopped"] * ("sampling has stopped" in result.stderr)]
    if "trace.json.zprof" in sandbox.files() and result.returncode:
        assert "the recording stays" in result.stderr, story
        assert steps_in(json.loads(sandbox.zprof("report", "--json", "trace.json.zprof").stdout)) == FRAMES, story
        return [*outcomes, "the recording stayed"]
    assert result.returncode == 0, story
    assert steps_in(json.loads((sandbox.directory / "report.json").read_text())) == FRAMES, story
    assert sandbox.trace().counts()["step"] == FRAMES, story
    return outcomes


def try_one(seed):
    with tempfile.TemporaryDirectory() as directory:
        return check_run(Sandbox(Path(directory)), seed)


def try_many(runs, seed):
    with ThreadPoolExecutor(4) as pool:
        return Counter(
            each for outcomes in pool.map(try_one, range(seed * runs, (seed + 1) * runs)) for each in outcomes
        )


if __name__ == "__main__":
    counts = try_many(int(sys.argv[1]), int(sys.argv[2]))
    print(f"{sys.argv[1]} runs with faults in the command, and no program harmed:", dict(counts))
