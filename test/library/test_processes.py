"""Each process of a run gets a whole file of its own, and programs with nothing to record are left alone."""

import json
import os
import shutil
import sys
import tempfile

import pytest
from harness import HOSTS, LIBRARY, TIMEOUT

PROCESSES = HOSTS / "processes"


def other_traces(sandbox):
    return [sandbox.trace(name) for name in sandbox.files() if name != "trace.json"]


def sorted_counts(traces):
    return sorted(sorted(trace.counts().items()) for trace in traces)


def test_fork_inside_a_zone_while_another_thread_records(sandbox):
    sandbox.run(PROCESSES, "forks_beside_thread")
    assert sandbox.trace().counts() == {"background": 100000, "around fork": 1, "forking": 5}
    children = other_traces(sandbox)
    assert [child.counts() for child in children] == [{"child": 20000, "forking": 1}] * 5
    for child in children:
        assert child.path.name == f"trace.{child.zone('forking')['pid']}.json"
        assert (child.other["emitted"], child.other["unmatched_ends"]) == (20001, 0)


def test_nobody_waits_for_a_daemon(sandbox):
    with sandbox.start(PROCESSES, "daemonises") as program:
        assert program.wait(TIMEOUT) == 0
        assert sandbox.trace().counts() == {"parent": 10}
        program.communicate("\n")
    assert sorted_counts(other_traces(sandbox)) == [[("daemon", 10)]]


def test_the_parent_that_libcs_daemon_ends_writes_its_trace(sandbox):
    sandbox.run(PROCESSES, "calls_daemon")
    assert sandbox.trace().counts() == {"parent": 10}
    assert [sandbox.trace(path.name).counts() for path in sandbox.directory.glob("trace.*.json")] == [{"daemon": 10}]


def test_a_fork_handler_records_into_the_child_however_early_it_was_registered(sandbox):
    sandbox.run(PROCESSES, "forks_once", LD_PRELOAD=f"{LIBRARY} {HOSTS / 'libfork_handler.so'}")
    assert sandbox.trace().counts() == {"parent": 10}
    assert sorted_counts(other_traces(sandbox)) == [[("child", 1), ("fork handler", 1)]]


@pytest.mark.parametrize("zones_before", [0, 10])
def test_a_child_forked_while_the_loader_is_locked_does_not_hang(sandbox, zones_before):
    sandbox.run(PROCESSES, "forks_while_loader_is_busy", zones_before, OVPHYSX_PROFILER="trace")
    assert {"child": 1} in [sandbox.trace(name).counts() for name in sandbox.files()]


def test_vfork_posix_spawn_and_system(sandbox):
    sandbox.run(PROCESSES, "spawns", LD_PRELOAD=os.path.relpath(LIBRARY, sandbox.directory))
    assert sandbox.trace().counts() == {"parent": 20}
    assert sorted_counts(other_traces(sandbox)) == [[("spawned", 10)], [("system", 10)], [("vforked", 10)]]


def test_events_before_an_exec_are_kept(sandbox):
    sandbox.run(PROCESSES, "replaces_itself", PROCESSES, "leaf", "after exec")
    assert sandbox.trace().counts() == {"before exec": 20}
    assert sorted_counts(other_traces(sandbox)) == [[("after exec", 10)]]


def test_a_chain_of_execs_gives_each_its_file(sandbox):
    sandbox.run(PROCESSES, "restarts", 12)
    assert sorted_counts([sandbox.trace(), *other_traces(sandbox)]) == [[("piece", 1)]] * 12


def test_a_chain_of_execs_that_is_longer_than_the_names_tried(sandbox):
    place = "/dev/shm" if os.access("/dev/shm", os.W_OK) else sandbox.directory
    with tempfile.TemporaryDirectory(dir=place) as folder:
        sandbox.zprof("run", "--sample=off", "--counters=off", f"--report={folder}/r.json", PROCESSES, "restarts", 1030)
        with open(f"{folder}/r.json") as report:
            assert json.load(report)["zones"][0]["calls"] == 1030


def test_a_recording_has_all_its_names_from_the_moment_that_it_is_seen(sandbox):
    with sandbox.start(PROCESSES, "opens_slowly") as program:
        while program.poll() is None and not os.path.exists(sandbox.directory / "trace.json.zprof"):
            pass
        program.kill()
    assert b"key 4999" in (sandbox.directory / "trace.json.zprof/names").read_bytes()
    assert sandbox.recover().other["processes"][0]["damage"] is None


def test_an_exec_of_a_program_with_nothing_to_record(sandbox):
    for _ in range(2):
        assert "nothing was recorded" not in sandbox.run(PROCESSES, "replaces_itself", "/bin/true").stderr
    assert sandbox.trace().counts() == {"before exec": 20}
    assert not [name for name in sandbox.files() if "old" in name]


@pytest.mark.parametrize("shell", ["sh", "bash"])
def test_under_a_shell_the_first_to_record_takes_the_plain_name(sandbox, shell):
    result = sandbox.run(shell, "-c", f"{PROCESSES} leaf first; cd /; {PROCESSES} leaf second; true")
    assert sandbox.trace().counts() == {"first": 10}
    assert sorted_counts(other_traces(sandbox)) == [[("second", 10)]]
    assert "nothing was recorded" not in result.stderr


def test_processes_that_start_together_share_no_name(sandbox):
    sandbox.run("sh", "-c", f"for n in 1 2 3 4 5 6 7 8; do {PROCESSES} leaf $n & done; wait")
    traces = [sandbox.trace(), *other_traces(sandbox)]
    assert sorted_counts(traces) == [[(str(number), 10)] for number in range(1, 9)]


def test_reports_do_not_overwrite_each_other_when_only_the_trace_has_a_pid(sandbox):
    script = f"for n in 1 2 3; do {PROCESSES} leaf $n & done; wait"
    for _ in range(2):
        for path in sandbox.directory.glob("report.*.json"):
            path.unlink()
        sandbox.run("sh", "-c", script, ZPROF_OUTPUT="trace.%p.json", ZPROF_REPORT="report.json")
    reports = [json.loads(path.read_text()) for path in sandbox.directory.glob("report*")]
    assert sorted(report["zones"][0]["path"] for report in reports) == [["1"], ["2"], ["3"]]


def test_a_report_does_not_replace_a_trace_of_the_same_name(sandbox):
    sandbox.run(PROCESSES, "leaf", "kept", ZPROF_REPORT="trace.json")
    assert (sandbox.files(), sandbox.trace().counts()) == (["trace.json", "trace.report.json"], {"kept": 10})


def test_a_later_run_replaces_the_output(sandbox):
    for name in ("a", "b", "c"):
        sandbox.run(PROCESSES, "leaf", name)
    assert (sandbox.files(), sandbox.trace().counts()) == (["trace.json"], {"c": 10})


def test_a_child_given_its_own_output_writes_where_it_stands(sandbox):
    sandbox.run("sh", "-c", f"mkdir sub; cd sub; ZPROF_OUTPUT=own.json {PROCESSES} leaf own; true")
    assert sandbox.trace("sub/own.json").counts() == {"own": 10}


MULTIPROCESSING = """
import multiprocessing, sys, nvtx

def work(name):
    with nvtx.annotate(name):
        pass

if __name__ == "__main__":
    context = multiprocessing.get_context(sys.argv[1])
    with nvtx.annotate("parent"):
        process = context.Process(target=work, args=("joined",))
        process.start()
        process.join()
        with context.Pool(2) as pool:
            pool.map(work, ["pooled"] * 20, chunksize=1)
"""


@pytest.mark.parametrize("method", ["fork", "spawn", "forkserver"])
def test_python_multiprocessing(sandbox, method):
    (sandbox.directory / "script.py").write_text(MULTIPROCESSING)
    sandbox.run(sys.executable, "-B", "script.py", method)
    assert sandbox.trace().counts() == {"parent": 1}
    names = [name for name in sandbox.files() if name.startswith("trace.") and name != "trace.json"]
    # A worker that is terminated while it exports leaves its recording, and perhaps its trace as well.
    traces = [sandbox.recover(name) for name in names if name.endswith(".zprof")]
    traces += [sandbox.trace(name) for name in names if name.endswith(".json") and name + ".zprof" not in names]
    assert sorted(zone["name"] for trace in traces for zone in trace.zones()) == ["joined"] + ["pooled"] * 20


@pytest.mark.parametrize(
    "command",
    [
        ["sh", "-c", "echo $0 | cat; exit 3"],
        ["bash", "-c", "ls /nowhere; env | grep -c ^PATH="],
        ["make", "--version"],
        ["gcc", "-xc", "-S", "-o", "-", "/dev/null"],
        [sys.executable, "-c", "import subprocess; subprocess.run(['echo', 'hi'])"],
        ["java", "-version"],
        ["node", "-e", "console.log(6 * 7)"],
    ],
    ids=lambda command: os.path.basename(command[0]),
)
def test_programs_with_nothing_to_record_are_unchanged(sandbox, command):
    if not shutil.which(command[0]):
        pytest.skip(f"{command[0]} is not installed")
    plain = sandbox.run(*command, status=None, LD_PRELOAD=None)
    traced = sandbox.run(*command, status=plain.returncode)
    *errors, explanation = traced.stderr.splitlines()
    assert (traced.stdout, errors, sandbox.files()) == (plain.stdout, plain.stderr.splitlines(), [])
    assert explanation.startswith("zprof: nothing was recorded")


def test_a_bad_value_is_warned_of_once_in_a_run(sandbox):
    result = sandbox.run("sh", "-c", "/bin/true; /bin/true", OVPHYSX_PROFILER="chrome", ZPROF_OUTPUT=None)
    assert result.stderr == (
        "zprof: ignoring OVPHYSX_PROFILER=chrome: expected none, trace, nvtx, report, or several with commas\n"
    )
