"""A limit on the size of files makes writes fail, and kills nothing."""

import os

import pytest
from cli.cli_support import ACTOR
from harness import LIBRARY, ZPROF

LIMITED = ["prlimit", "--fsize=300000"]  # a recording fits, and a trace of these zones does not
ZONES = "zones=10000"


def run(sandbox, *command, **options):
    return sandbox.run(*command, LD_PRELOAD=None, OVPHYSX_PROFILER=None, ZPROF_OUTPUT=None, **options)


@pytest.mark.parametrize(("own", "status"), [(7, 7), (0, 2)])
def test_run_gives_the_report_the_cause_and_the_status(sandbox, own, status):
    errors = run(sandbox, *LIMITED, ZPROF, "run", "-o", "t.json", ACTOR, ZONES, f"exit={own}", status=status).stderr
    assert "t.json: File too large" in errors and "the recording stays" in errors and "10,000" in errors
    assert sandbox.files() == ["t.json.zprof"]


@pytest.mark.parametrize(
    "command",
    [
        "export t.json -o out.json",
        "export t.json -o out.json.gz",
        "export t.json -o out.pftrace",
        "report t.json -o out.html",
        "report t.json --json >shown",
        "diff t.json t.json >shown",
        "check --baseline t.json --current t.json >shown",
        f"attach {os.getpid()} --duration 100ms",
    ],
    ids=lambda command: command.replace(str(os.getpid()), "PID"),
)
def test_every_command_says_that_its_output_is_too_large(sandbox, command):
    sandbox.zprof("run", "-o", "t.json", ACTOR, "frames=30")
    result = run(sandbox, "prlimit", "--fsize=20", "sh", "-c", f'exec "$0" {command}', ZPROF, status=2)
    assert "File too large" in result.stderr
    assert set(sandbox.files()) <= {"t.json", "shown"}


@pytest.mark.parametrize("given", ["--default-signal=XFSZ", "--ignore-signal=XFSZ", "--block-signal=XFSZ"])
def test_the_program_starts_with_the_signals_that_zprof_was_given(sandbox, given):
    show = ["grep", "^Sig[BI]", "/proc/self/status"]
    assert run(sandbox, "env", given, ZPROF, "run", *show).stdout == run(sandbox, "env", given, *show).stdout != ""


@pytest.mark.parametrize("sample", ["off", "on"])
@pytest.mark.parametrize("size", [0, 100_000, 300_000])
def test_a_preloaded_host_keeps_its_status(sandbox, size, sample):
    preload = ["env", f"LD_PRELOAD={LIBRARY}", f"ZPROF_SAMPLE={sample}", "ZPROF_REPORT=r.json"]
    command = ["prlimit", f"--fsize={size}", *preload, ACTOR, ZONES, "flush", "exit=7"]
    assert "File too large" in sandbox.run(*command, status=7, LD_PRELOAD=None).stderr
