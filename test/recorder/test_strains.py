"""What the recorder takes from its host: disk, address space, descriptors and rights."""

import contextlib
import fcntl
import json
import os
import shutil
import subprocess
import tempfile
import time
from collections import Counter
from pathlib import Path

import pytest
from harness import BUILD, LIBRARY, Sandbox

STRAINS = BUILD / "recorder/strains"
MIB = 2**20
REPORT_ONLY = {"OVPHYSX_PROFILER": None, "ZPROF_OUTPUT": None, "ZPROF_REPORT": "report.json"}


def report(sandbox):
    return json.loads((sandbox.directory / "report.json").read_text())


def calls(sandbox):
    counts = Counter()
    for zone in report(sandbox)["zones"]:
        counts[zone["path"][-1].split()[0]] += zone["calls"]
    return counts


def disk_use(folder, pattern):
    """Newest first, so that a segment that is retired meanwhile is not counted beside its successor."""
    sizes = {}
    try:
        for path in sorted(folder.glob(pattern), reverse=True):
            status = path.stat()
            sizes[status.st_ino] = status.st_size
    except FileNotFoundError:
        pass
    return sum(sizes.values())


@pytest.mark.parametrize(("scenario", "threads"), [("floods", 4), ("floods_in_handler", 1)])
def test_the_segments_stay_within_the_cap_and_its_margin(sandbox, scenario, threads):
    zones = 4_000_000  # 40 MB
    host = sandbox.start(STRAINS, scenario, threads, zones // threads, ZPROF_MAX_SIZE="4M", **REPORT_ONLY)
    most = 0
    while host.poll() is None:
        most = max(most, disk_use(sandbox.directory / "report.json.zprof", "segment-*"))
        time.sleep(0.002)
    assert host.returncode == 0, host.communicate()
    host.communicate()
    assert 0 < most <= (4 + 8) * MIB
    assert (calls(sandbox), report(sandbox)["run"]["dropped"]) == ({"flood": zones}, 0)


def test_brief_readers_do_not_keep_old_events_from_being_retired(sandbox):
    zones, recording, most = 4_000_000, sandbox.directory / "report.json.zprof", 0
    host = sandbox.start(STRAINS, "floods", 1, zones, ZPROF_MAX_SIZE="4M", **REPORT_ONLY)
    while host.poll() is None:
        with contextlib.suppress(FileNotFoundError), contextlib.ExitStack() as reader:
            directory = os.open(recording, os.O_RDONLY)
            reader.callback(os.close, directory)
            fcntl.flock(directory, fcntl.LOCK_SH)
            most = max(most, disk_use(recording, "segment-*"))
            time.sleep(0.03)
        time.sleep(0.01)
    host.communicate()
    assert 0 < most <= (4 + 16) * MIB and calls(sandbox) == {"flood": zones}


@pytest.mark.parametrize("policy", ["wait", "drop"])
def test_dropping_by_choice_is_counted(sandbox, policy):
    zones = 600_000  # more than a large ring holds
    sandbox.run(STRAINS, "outruns_the_drain", zones, ZPROF_OVERFLOW=policy, **REPORT_ONLY)
    run = report(sandbox)["run"]
    assert (run["emitted"], run["unmatched_ends"]) == (zones, 0)
    assert zones - run["dropped"] - calls(sandbox)["flood"] in (0, 1)  # the last may have found no room for its end
    assert run["dropped"] > 100_000 if policy == "drop" else run["dropped"] == 0


def test_a_thread_that_records_in_its_last_destructor_gives_its_ring_back(sandbox):
    host = sandbox.start(STRAINS, "late_threads")
    assert host.stdout.readline() == "ready\n"
    rings = len(list(sandbox.directory.glob("trace.json.zprof/ring-*")))
    host.communicate("\n")
    assert rings < 20
    assert sandbox.trace().counts() == {"before": 200, "last": 400}


@pytest.mark.parametrize(("zones_before", "sample"), [(0, "off"), (1, "off"), (1_000_000, "off"), (1, "signal")])
def test_a_host_that_locks_its_memory(sandbox, zones_before, sample):
    result = sandbox.run(STRAINS, "locks_memory", zones_before, status=None, ZPROF_SAMPLE=sample, **REPORT_ONLY)
    if result.returncode == 77:
        pytest.skip("a process may not lock 8 MiB here")
    assert result.returncode == 0, result.stderr
    assert calls(sandbox) == {"cycle": zones_before + 300_000}


def test_it_loads_when_the_static_reserve_of_thread_locals_is_used_up(sandbox):
    fillers = [shutil.copy(BUILD / "recorder/libfiller.so", sandbox.directory / f"{index}.so") for index in range(400)]
    sandbox.run(STRAINS, "loads_late", LIBRARY, *fillers, LD_PRELOAD=None)
    trace = sandbox.trace()
    assert trace.counts() == {"flood": 2000}
    assert [list(counter["args"].values()) for counter in trace.select("C")] == [[2.5]]


def test_the_drain_thread_keeps_no_file_open_that_the_host_has_closed(sandbox):
    host = sandbox.start(STRAINS, "closes_stderr")
    try:
        reader = subprocess.run(["cat"], stdin=host.stderr, capture_output=True, timeout=20)
        assert b"recording" in reader.stdout and host.poll() is None
    finally:
        host.kill()
        host.communicate()


def test_a_fork_shares_the_dictionary(sandbox):
    sandbox.zprof("run", "--keep", "--backend", "trace", "-o", "trace.json", "--", STRAINS, "forks_with_names")
    folder = sandbox.directory / "trace.json.zprof"
    assert disk_use(folder, "*/names*") < 3 * MIB  # the parent's has 1.4 MB, and there are 10 descendants
    uses = {tuple(name.split()[:2]): count for name, count in sandbox.trace().counts().items()}
    sizes = {"parent": 20000, "child": 3000, "later": 3000}
    expected = {(prefix, str(index)): 1 for prefix, size in sizes.items() for index in range(size)}
    assert uses == expected | {(prefix, index): 10 for prefix in ("parent", "child") for index in "01"}


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can change its user")
@pytest.mark.parametrize(
    ("scenario", "way", "mode", "servers"),
    [
        ("drops_root", "preload", 0o1777, 1),
        ("drops_root", "run", 0o700, 1),
        ("forks_workers", "run", 0o755, 2),
        ("changes_back_and_forth", "preload", 0o755, 2),
        ("changes_root", "run", 0o755, 1),
    ],
)
def test_a_host_that_gives_up_root_keeps_its_events(scenario, way, mode, servers):
    with tempfile.TemporaryDirectory(dir="/tmp") as name:  # pytest's own are closed to other users
        sandbox = Sandbox(Path(name))
        sandbox.directory.chmod(mode)
        (sandbox.directory / "jail").mkdir()
        if way == "run":
            sandbox.zprof("run", "--report", "report.json", "--", STRAINS, scenario)
        else:
            sandbox.run(STRAINS, scenario, **REPORT_ONLY)
        assert calls(sandbox) == {"bind": 20000, "request": 2000 * servers, "serve": 100_000 * servers}
        assert sandbox.files() == ["jail", "report.json"]
