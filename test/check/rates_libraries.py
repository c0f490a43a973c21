"""Measures how often zprof check catches slowdowns of 5, 10 and 20% in real libraries, with sampling on, on one core.

One comparison plants all three, in three of the five zones, which take turns; another compares the program with itself.
"""

import argparse
import os
import re
import subprocess
import sys
import time
from collections import Counter
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))
from harness import BUILD, ROOT, ZPROF, clean_environment

WORKLOAD = f"{BUILD}/test/check_libraries {ROOT}/docs/report.md"
ZONES = ["parse", "match", "print", "pack", "unpack"]
PERCENTS = [5, 10, 20]


def blamed(options, planted):
    changes = " ".join(f"{zone}={percent}" for zone, percent in planted.items())
    command = [ZPROF, "check", "--run-baseline", WORKLOAD, "--run-current", f"{WORKLOAD} {changes}"]
    environment = clean_environment(ZPROF_SAMPLE=options.sample)
    result = subprocess.run([*command, f"--runs={options.runs}"], env=environment, capture_output=True, text=True)
    if result.returncode not in (0, 1):
        sys.exit(f"the comparison did not run:\n{result.stderr[-2000:]}")
    if options.verbose:
        print(f"--- {changes or 'unchanged'}\n{result.stdout}", flush=True)
    return {subject.removeprefix("batch > ") for subject in re.findall(r"^  (\S.*?): ", result.stdout, re.MULTILINE)}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=100, help="comparisons of each kind")
    parser.add_argument("--minutes", type=float, default=60, help="stop early after this long")
    parser.add_argument("--runs", type=int, default=30, help="of each side in a comparison")
    parser.add_argument("--sample", default="on", help="the value of ZPROF_SAMPLE")
    parser.add_argument("--verbose", action="store_true", help="print each verdict")
    options = parser.parse_args()
    os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})

    counts, loads, deadline = Counter(), [], time.monotonic() + 60 * options.minutes
    while len(loads) < options.trials and (not loads or time.monotonic() < deadline):
        planted = {ZONES[(len(loads) + place) % len(ZONES)]: percent for place, percent in enumerate(PERCENTS)}
        found = blamed(options, planted)
        counts.update(percent for zone, percent in planted.items() if zone in found)
        counts["other"] += bool(found - set(planted))
        counts["false"] += bool(blamed(options, {}))
        loads.append(os.getloadavg()[0])
        print(f"after {len(loads)}: {dict(counts)}", file=sys.stderr, flush=True)
    print(f"Of {len(loads)} comparisons, at a mean load average of {sum(loads) / len(loads):.1f}:")
    print(f"  unchanged, and failed: {counts['false']}")
    for percent in PERCENTS:
        print(f"  {percent}% more work in a zone, caught and named: {counts[percent]}")
    print(f"  an unchanged zone blamed beside those: {counts['other']}")


if __name__ == "__main__":
    main()
