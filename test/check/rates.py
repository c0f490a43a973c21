"""Measures how often zprof check is right, by the recipe of docs/ci.md, on one core. `make check-rates` runs it."""

import argparse
import os
import re
import shutil
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))
from double.harness import double_variables
from harness import BUILD, ZPROF, clean_environment

WORKLOAD = BUILD / "test/check_workload"
ZONES = {
    "sort": "step > sort",
    "multiply": "step > solve > multiply",
    "smooth": "step > solve > smooth",
    "hash": "step > hash",
    "search": "step > search",
}
RECIPE = """
for i in $(seq "$RUNS"); do
    zprof run --report "old-$i.json" -- $OLD
    zprof run --report "new-$i.json" -- $NEW
done
zprof check --baseline old-*.json --current new-*.json
"""
SAVED_BASELINE = """
zprof run --repeat "$RUNS" --report old.json -- $OLD
zprof run --repeat "$RUNS" --report new.json -- $NEW
zprof check --baseline old.json --current new.json
"""


def compare(options, change, name):
    """The exit status, and each failure's subject and sentence."""
    shell = clean_environment(
        PATH=f"{ZPROF.parent}:{os.environ['PATH']}",
        RUNS=options.runs,
        OLD=WORKLOAD,
        NEW=f"{WORKLOAD} {change}",
        **double_variables(),
    )
    with tempfile.TemporaryDirectory() as folder:
        script = SAVED_BASELINE if options.in_blocks else RECIPE
        result = subprocess.run(["sh", "-ec", script], cwd=folder, env=shell, capture_output=True, text=True)
        if options.keep:
            shutil.copytree(folder, options.keep / name)
    if result.returncode not in (0, 1) or "zprof check:" not in result.stdout:
        sys.exit(f"the comparison did not run:\n{result.stderr[-2000:]}")
    return result, re.findall(r"^  (\S.*?): (.*)", result.stdout, re.MULTILINE)


def run_trial(options, number, tally):
    zone = list(ZONES)[number % len(ZONES)]
    for kind, change in {"unchanged": "", "slow": f"slow {zone}", "sync": "sync"}.items():
        result, failures = compare(options, change, f"{number}-{change.replace(' ', '-') or kind}")
        if kind == "unchanged":
            is_right = result.returncode == 0
        elif kind == "slow":
            is_right = result.returncode == 1 and ZONES[zone] in dict(failures)
            tally["other blamed"] += any(subject != ZONES[zone] for subject, _ in failures)
        else:
            is_right = result.returncode == 1 and any(
                subject == "step > submit" and sentence.startswith("synchronisations") for subject, sentence in failures
            )
        tally[kind] += is_right
        if not is_right:
            print(f"--- wrong in trial {number} ({change or kind}):\n{result.stdout}", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=100, help="comparisons of each kind")
    parser.add_argument("--runs", type=int, default=30, help="of each side in a comparison")
    parser.add_argument("--in-blocks", action="store_true", help="do not interleave, as with a saved baseline")
    parser.add_argument("--keep", type=Path, help="a folder that receives every report")
    options = parser.parse_args()
    os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})

    tally, loads, start = Counter(), [], time.monotonic()
    for number in range(options.trials):
        run_trial(options, number, tally)
        loads.append(os.getloadavg()[0])
    trials, seconds = options.trials, time.monotonic() - start
    print(f"false alarms:                      {trials - tally['unchanged']} of {trials}")
    print(f"20% slowdown caught and named:     {tally['slow']} of {trials}")
    print(f"  another zone blamed:             {tally['other blamed']} of {trials}")
    print(f"extra synchronisation caught:      {tally['sync']} of {trials}")
    print(
        f"{seconds / trials / 3:.1f} s a comparison; load average {min(loads):.1f} to {max(loads):.1f}, "
        f"mean {sum(loads) / trials:.1f}, on {os.cpu_count()} cores"
    )
    meets_targets = trials - tally["unchanged"] <= 0.01 * trials and tally["slow"] >= 0.95 * trials
    return 0 if meets_targets and tally["sync"] == trials else 1


if __name__ == "__main__":
    sys.exit(main())
