"""zprof control."""

import os
import subprocess
import time

import pytest
from harness import BUILD, TIMEOUT, ZPROF, clean_environment

PUPPET = BUILD / "recorder/puppet"
RECORDING = "trace.json.zprof"


class Job:
    """A puppet that the test leads step by step, under a bare preload or under `zprof run`."""

    def __init__(self, sandbox, way, **settings):
        self.sandbox = sandbox
        if way == "run":
            unset = dict.fromkeys(["LD_PRELOAD", "OVPHYSX_PROFILER", "ZPROF_OUTPUT"])
            self.process = sandbox.start(ZPROF, "run", "-o", "trace.json", "--", PUPPET, **unset, **settings)
        else:
            self.process = sandbox.start(PUPPET, **settings)

    def do(self, *commands):
        for command in commands:
            print(command, file=self.process.stdin, flush=True)
            assert self.process.stdout.readline() == "done\n"

    def control(self, *words):
        self.sandbox.zprof("control", RECORDING, *words)

    def finish(self):
        """The events of all of its processes."""
        self.process.communicate("")
        assert self.process.returncode == 0
        traces = [self.sandbox.trace(name) for name in self.sandbox.files()]
        assert not any(trace.other["dropped"] or trace.other["unmatched_ends"] for trace in traces)
        return [event for trace in traces for event in trace.events]


def names(events):
    return sorted(event["name"] for event in events if event["ph"] == "X" and event["cat"] == "user_annotation")


@pytest.mark.parametrize("way", ["preload", "run"])
def test_start_and_stop_reach_processes_that_begin_later(sandbox, way):
    job = Job(sandbox, way, ZPROF_CAPTURE="manual")
    job.do("(whole", ".before", "fforked before", "x.started before")
    job.control("start")
    job.do(".inside", "fforked inside", "x.started inside")
    job.control("stop")
    job.do(".after", "fforked after", "x.started after")
    job.control("start")
    job.do(".again", ")")
    assert names(job.finish()) == ["again", "forked inside", "inside", "started inside", "whole", "whole"]


@pytest.mark.parametrize("way", ["preload", "run"])
def test_stop_reaches_a_busy_thread_of_a_job_that_records_everything(sandbox, way):
    job = Job(sandbox, way)
    job.do("(whole", "t", "s20")
    job.control("stop")
    job.control("mark", "stopped")
    job.do("x.started after", "s20", ")")
    events = job.finish()
    assert set(names(events)) <= {"whole", "spin"}
    (mark,) = [event for event in events if event["ph"] == "i"]
    assert max(event["end"] for event in events if event["name"] in ("whole", "spin")) <= mark["begin"]


def test_marks_reach_a_process_that_does_nothing_and_outlive_it(sandbox):
    job = Job(sandbox, "preload")
    job.do("(hang")
    marks = ["first", "--help", '"物" %s', "first"]
    for mark in marks:
        job.control("mark", mark)
    job.process.kill()
    job.process.communicate()
    assert [mark["name"] for mark in sandbox.recover().select("i")] == marks
    assert "its job has ended" in sandbox.zprof("control", RECORDING, "start", status=2).stderr


@pytest.mark.parametrize("later_marks", [[], ["late", "first"]])
def test_marks_from_before_the_first_event_stay(sandbox, later_marks):
    job = Job(sandbox, "run")
    deadline = time.monotonic() + TIMEOUT
    while sandbox.zprof("control", RECORDING, "mark", "first", status=None).returncode:  # until it is sampled
        assert time.monotonic() < deadline
        time.sleep(0.05)
    job.control("mark", "second")
    job.do(".work")
    for mark in later_marks:
        job.control("mark", mark)
    events = job.finish()
    assert [event["name"] for event in events if event["ph"] == "i"] == ["first", "second", *later_marks]
    assert names(events) == ["work"]


def test_one_order_reaches_all_of_a_job_and_no_other(sandbox):
    script = f'{PUPPET} <"$1" >"$1.out" & {PUPPET}; wait'
    for name in ("pipe", "pipe.out"):
        os.mkfifo(sandbox.directory / name)
    shell = sandbox.start("sh", "-c", script, "-", "pipe", ZPROF_CAPTURE="manual")
    with open(sandbox.directory / "pipe", "w") as second_in, open(sandbox.directory / "pipe.out") as second_out:
        stranger = sandbox.start(PUPPET, ZPROF_CAPTURE="manual", ZPROF_OUTPUT="other.json")
        ends = [(shell.stdin, shell.stdout), (second_in, second_out), (stranger.stdin, stranger.stdout)]
        for zone in ("before", "inside"):
            for into, out in ends:
                print("." + zone, file=into, flush=True)
                assert out.readline() == "done\n"
            sandbox.zprof("control", "trace.json", "start")
    shell.communicate("")
    stranger.communicate("")
    traces = [sandbox.trace(name) for name in sandbox.files() if name.endswith(".json")]
    assert [trace.counts() for trace in traces if trace.zones()] == [{"inside": 1}] * 2


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can be another user")
def test_only_the_owner_may(sandbox):
    job = Job(sandbox, "preload", ZPROF_CAPTURE="manual")
    job.do(".before")
    sandbox.directory.chmod(0o755)
    with open(ZPROF, "rb") as program:  # by descriptor, since the user may not reach the build
        command = [f"/proc/self/fd/{program.fileno()}", "control", RECORDING, "start"]
        options = {"cwd": sandbox.directory, "env": clean_environment(), "pass_fds": [program.fileno()]}
        result = subprocess.run(command, user=65534, capture_output=True, text=True, **options)
    assert result.returncode == 2 and "cannot control" in result.stderr
    job.do(".after")
    assert not names(job.finish())


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["start"], "expected a recording"),
        ([".", "begin"], "expected a recording"),
        ([".", "mark"], "mark needs a name"),
        ([".", "mark", "x" * 201], "1 to 200 bytes"),
        ([".", "start"], "it is not a recording"),
        (["absent", "stop"], "No such file"),
    ],
)
def test_bad_usage_names_its_cause(sandbox, words, message):
    assert message in sandbox.zprof("control", *words, status=2).stderr
    assert sandbox.files() == []
