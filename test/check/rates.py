"""Measures how often zprof check is right, without sampling, on one core. `make check-rates` runs it."""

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
# Not "search": its first round refills the cache, so a fifth more work does not make it a fifth slower.
PLANTED = ["sort", "multiply", "smooth", "hash"]
KINDS = {  # what counts as right, and the target in percent
    "unchanged": ("unchanged, and passed", 99),
    "slow": ("20% slowdown of one zone, caught and named", 95),
    "sync": ("one more synchronisation a frame, caught and named", 100),
}
RECIPE = """
for i in $(seq "$RUNS"); do
    zprof run --sample off --backtrace off --report "old-$i.json" -- $OLD
    zprof run --sample off --backtrace off --report "new-$i.json" -- $NEW
done
zprof check --baseline old-*.json --current new-*.json
"""
SAVED_BASELINE = """
zprof run --sample off --backtrace off --repeat "$RUNS" --report old.json -- $OLD
zprof run --sample off --backtrace off --repeat "$RUNS" --report new.json -- $NEW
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


def run_trial(options, kind, number, tally):
    zone = options.zones[number % len(options.zones)]
    change = {"unchanged": "", "slow": f"slow {zone}", "sync": "sync"}[kind]
    result, failures = compare(options, change, f"{kind}-{number}")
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
    parser.add_argument("--kinds", nargs="+", choices=KINDS, default=list(KINDS))
    parser.add_argument("--zones", nargs="+", choices=ZONES, default=PLANTED, help="which take turns to be slow")
    parser.add_argument("--trials", type=int, default=100, help="comparisons of each kind")
    parser.add_argument("--runs", type=int, default=30, help="of each side in a comparison")
    parser.add_argument("--in-blocks", action="store_true", help="do not interleave, as with a saved baseline")
    parser.add_argument("--keep", type=Path, help="a folder that receives every report")
    options = parser.parse_args()
    os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})

    tally, loads, start = Counter(), [], time.monotonic()
    for number in range(options.trials):
        for kind in options.kinds:
            run_trial(options, kind, number, tally)
            loads.append(os.getloadavg()[0])
        print(f"after {number + 1}, right: {dict(tally)}", file=sys.stderr, flush=True)
    for kind in options.kinds:
        print(f"{KINDS[kind][0]}: {tally[kind]} of {options.trials}")
    if "slow" in options.kinds:
        print(f"slowdowns for which another zone was blamed: {tally['other blamed']}")
    print(
        f"{(time.monotonic() - start) / len(loads):.1f} s a comparison; load average {min(loads):.1f} to "
        f"{max(loads):.1f}, mean {sum(loads) / len(loads):.1f}, on {os.cpu_count()} cores"
    )
    return 0 if all(100 * tally[kind] >= KINDS[kind][1] * options.trials for kind in options.kinds) else 1


if __name__ == "__main__":
    sys.exit(main())
