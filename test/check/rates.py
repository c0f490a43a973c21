"""Measures how often zprof check is right on real programs, while another process keeps a core busy."""

import argparse
import os
import re
import statistics
import subprocess
import sys
import sysconfig
import tempfile
import time
from collections import Counter, defaultdict
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))
from harness import ROOT, ZPROF, clean_environment

MELT = """units lj
lattice fcc 0.8442
region box block 0 6 0 6 0 6
create_box 1 box
create_atoms 1 box
mass 1 1.0
velocity all create 1.44 87287
pair_style lj/cut 2.5
pair_coeff 1 1 1.0 1.0
neigh_modify every 20 delay 0 check no
fix 1 all nve
run ${rest}
neigh_modify every 1
run ${rebuilt}
"""
SUITE = """import difflib, email, email.policy, json, os, pathlib, textwrap
TEXT = pathlib.Path("text").read_text(errors="replace")[:20000]
def read_headers(count):
    for number in range(count):
        email.message_from_string(f"To: a{number}@b.c, d@e.f\\n\\n", policy=email.policy.default)["To"].addresses
def test_mail():
    read_headers(300 + int(os.environ["MORE"]))
def test_json():
    for _ in range(40): json.loads(json.dumps(TEXT.split()))
def test_wrapping():
    for width in range(60, 70): textwrap.fill(TEXT, width)
def test_differences():
    difflib.SequenceMatcher(None, TEXT[:9000], TEXT[2000:11000]).ratio()
"""


def lammps(more):
    folder = Path(f"tmp-{more}").resolve()  # two copies of Open MPI that start at once race for a shared one
    folder.mkdir(exist_ok=True)
    return f"TMPDIR={folder} lmp -in melt.in -v rest {799 - more} -v rebuilt {1 + more} -log none"


def compressor(words, size):
    def command(more):
        Path(f"text-{size + more}").write_bytes(Path("text").read_bytes()[: size + more])
        return f"{words} -c text-{size + more} >/dev/null"

    return command


# Each: its command with some more work, an amount of that which is large enough to measure, and who does the work.
PROGRAMS = {
    "lammps": (lammps, 60, "::build"),
    "gzip": (compressor("gzip -9", 2_000_000), 200_000, "gzip"),
    "xz": (compressor("xz -6", 1_200_000), 200_000, "lzma"),
    "pytest": (lambda more: f"MORE={more} {sys.executable} -m pytest -q -p pytest_zprof --zprof", 600, "read_headers"),
}
# Each: the programs that take turns, the percent more work, the percent more sleep, and the flags.
KINDS = {
    "unchanged": (["pytest", "lammps", "gzip"], 0, 0, []),
    "unchanged-2": (["pytest", "lammps", "gzip"], 0, 0, ["--threshold=2"]),
    "work": (["pytest", "lammps", "gzip"], 5, 0, ["--threshold=2"]),
    "cache": (["xz"], 10, 0, []),
    "sleep": (["pytest", "lammps", "gzip"], 0, 10, []),
    "shared": (["pytest", "lammps", "gzip"], 2, 0, ["--share-core", "--threshold=1"]),
}
ENVIRONMENT = clean_environment(PYTHONPATH=ROOT / "scripts/python", PYTEST_DISABLE_PLUGIN_AUTOLOAD=1)


def start(command, prefix=()):
    command = command.replace("-q -p pytest_zprof --zprof", "-q")
    return subprocess.Popen([*prefix, "sh", "-c", command], env=ENVIRONMENT, stdout=subprocess.DEVNULL)


def cpu_ratio(old, new):
    """Without zprof: both at once on one core, which gives the truth to a few tenths of a percent."""
    ratios = []
    for _ in range(5):
        jobs = [start(command, ["taskset", "-c", str(min(os.sched_getaffinity(0)))]) for command in (old, new)]
        before, after = (sum(os.wait4(job.pid, 0)[2][:2]) for job in jobs)
        ratios.append(after / before)
    return statistics.median(ratios)


def seconds_of(command):
    def once():
        began = time.monotonic()
        start(command).wait()
        return time.monotonic() - began

    return statistics.median(once() for _ in range(5))


def plant(program, work, sleep):
    """The two commands."""
    command, large, _ = PROGRAMS[program]
    if sleep:
        return f"{command(0)}; sleep 0", f"{command(0)}; sleep {seconds_of(command(0)) * sleep / 100:.3f}"
    more = large
    for _ in range(2 if work else 0):
        more = round(more * work / 100 / (cpu_ratio(command(0), command(more)) - 1))
    if work:
        print(f"{program}: {work}% planted, {cpu_ratio(command(0), command(more)) - 1:.1%} measured", flush=True)
    return command(0), command(more if work else 0)


def compare(kind, program, commands, options):
    _, work, _, flags = KINDS[kind]
    words = [ZPROF, "check", "--run-baseline", commands[0], "--run-current", commands[1], *flags]
    result = subprocess.run(words, env=ENVIRONMENT, capture_output=True, text=True)
    if "zprof check: " not in result.stdout:
        sys.exit(f"the comparison did not run:\n{result.stderr[-2000:]}")
    outcome = ["passed", "failed", "undecided"][result.returncode]
    first = re.search(r"^function +(.*)", result.stdout, re.MULTILINE)
    if outcome == "failed" and work:
        outcome += " and named" if first and PROGRAMS[program][2] in first[1] else " but not named"
    if options.verbose or outcome != ("passed" if "unchanged" in kind else "failed" + " and named" * bool(work)):
        print(f"--- {kind}, {program}\n{result.stdout}", flush=True)
    return outcome


def measure(options):
    sources = sorted(Path(sysconfig.get_path("stdlib")).glob("*.py"))
    Path("text").write_bytes(b"".join(path.read_bytes() for path in sources))
    Path("melt.in").write_text(MELT)
    Path("test_suite.py").write_text(SUITE)
    commands = {(kind, each): plant(each, *KINDS[kind][1:3]) for kind in options.kinds for each in KINDS[kind][0]}
    tallies, seconds, deadline = defaultdict(Counter), defaultdict(list), time.monotonic() + 60 * options.minutes
    with subprocess.Popen(["sh", "-c", "while :; do :; done"]) as rival:
        try:
            for trial, kind in ((trial, kind) for trial in range(options.trials) for kind in options.kinds):
                program, began = KINDS[kind][0][trial % len(KINDS[kind][0])], time.monotonic()
                if began > deadline:
                    break
                tallies[kind][compare(kind, program, commands[kind, program], options)] += 1
                seconds[kind].append(time.monotonic() - began)
                print(f"{kind}, {program}, {seconds[kind][-1]:.0f} s: {dict(tallies[kind])}", flush=True)
        finally:
            rival.kill()
    for kind, tally in tallies.items():
        print(f"{kind}: {dict(tally)}; {statistics.median(seconds[kind]):.0f} s, at most {max(seconds[kind]):.0f} s")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kinds", nargs="+", choices=KINDS, default=list(KINDS))
    parser.add_argument("--trials", type=int, default=100, help="comparisons of each kind")
    parser.add_argument("--minutes", type=float, default=600, help="stop early after this long")
    parser.add_argument("--verbose", action="store_true", help="print the right verdicts too")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        measure(options)


if __name__ == "__main__":
    main()
