import json
import os
import pty
import re
import shutil
import subprocess

import pytest
from cli.cli_support import ACTOR, refusal, report_of, saved
from double.harness import double_variables
from harness import HOSTS, ROOT, ZPROF, clean_environment

COMMANDS = ["run", "attach", "control", "export", "report", "diff", "check", "doctor"]


def test_version_and_help(sandbox):
    (version,) = re.findall(r'#define ZPROF_VERSION "(.*)"', (ROOT / "preload/include/zprof.h").read_text())
    assert sandbox.zprof("--version").stdout == f"zprof {version}\n"
    assert re.findall(r"^  (\w+) ", sandbox.zprof("--help").stdout, re.MULTILINE) == COMMANDS
    assert sandbox.zprof(status=2).stderr.startswith("usage:")
    assert refusal(sandbox, "reprot") == "unknown command reprot (see zprof --help)"


@pytest.mark.parametrize("command", COMMANDS)
def test_the_man_page_has_every_flag(sandbox, command):
    text = sandbox.zprof(command, "--help").stdout
    assert text.startswith(f"usage: zprof {command}")
    assert sandbox.zprof("help", command).stdout == text
    manual = (ROOT / "docs/zprof.1").read_text().replace("\\-", "-")
    section = manual.split(f".SS {command}\n")[1].split(".SS")[0]
    assert [flag for flag in re.findall(r"--[a-z-]+", text) if flag not in section and flag != "--help"] == []


@pytest.fixture
def profiled(sandbox):
    flags = ["-o", "t.json", "--report", "r.json", "--keep", "--sample", "off"]
    sandbox.zprof("run", *flags, ACTOR, "frames=4", "open=a|*b*")
    return sandbox


def test_every_kind_of_input_gives_the_same_zones(profiled):
    expected = saved(profiled, "r.json")
    assert report_of(profiled, "r.json") == expected
    assert report_of(profiled, "t.json.zprof")["zones"] == report_of(profiled, "t.json")["zones"] == expected["zones"]
    piped = subprocess.run(
        [ZPROF, "report", "--json", "/dev/stdin"],
        input=(profiled.directory / "t.json").read_bytes(),
        capture_output=True,
        check=True,
    )
    assert json.loads(piped.stdout)["zones"] == expected["zones"]

    reformatted = json.dumps(expected, indent=8, sort_keys=True).replace("\n", "\r\n")
    (profiled.directory / "windows.json").write_bytes(reformatted.encode("utf-8-sig"))
    assert profiled.zprof("report", "windows.json").stdout == profiled.zprof("report", "r.json").stdout


def test_flags_shape_the_table(profiled):
    def rows(*flags):
        zones = profiled.zprof("report", "r.json", *flags).stdout.split("\nZone ")[1].split("\n\n")[0]
        return re.findall(r"solve|collide", zones)

    assert rows() == ["solve", "collide"]
    assert rows("--filter", "coll") == ["collide"]
    assert rows("--top", "1", "--sort", "self") == ["solve"]
    assert rows("--depth", "1") == []
    markdown = profiled.zprof("report", "r.json", "--markdown").stdout
    assert re.search(r"^\|.*solve", markdown, re.MULTILINE)
    assert "a|*b*" not in markdown


def test_flags_override_the_runs_frames(profiled):
    frames = report_of(profiled, "t.json", "--frame", "solve", "--warmup", "1")["frames"]
    assert (frames["name"], frames["count"]) == ("solve", 2)


def test_a_saved_report_honours_only_the_flags_that_it_was_made_with(profiled):
    for flag, value in {
        "warmup": 1,
        "root": "solve",
        "frame": "step",
        "to": "1s",
        "by": "thread",
        "what-if": "a=2",
    }.items():
        assert f"which --{flag} cannot change" in refusal(profiled, "report", "r.json", f"--{flag}", value)
    assert "cannot change" in refusal(profiled, "diff", "r.json", "t.json", "--warmup", 1)
    for flags in ["--root", "solve", "--warmup", 1, "--by", "thread"], ["--frame", "solve", "--by", "rank"]:
        made = report_of(profiled, "t.json", *flags)
        (profiled.directory / "made.json").write_text(json.dumps(made))
        assert report_of(profiled, "made.json", *flags) == made


def test_a_retired_part_refuses_flags_that_would_change_it(sandbox):
    sandbox.run(HOSTS / "abi", "busy", 2, 400000, ZPROF_KEEP=1, ZPROF_MAX_SIZE="1M", ZPROF_WARMUP=1)
    assert report_of(sandbox, "trace.json.zprof", "--warmup", 1, "--to", "1h")["run"]["retired"]
    for flags in ["--warmup", 2], ["--root", "other"], ["--from", "1ns"], ["--to", "1ns"]:
        assert "already folded into statistics" in refusal(sandbox, "report", "trace.json.zprof", *flags)


def test_report_refuses_with_the_cause(profiled):
    for arguments, cause in [
        ([], "name a recording"),
        (["missing.json"], "cannot read missing.json: No such file"),
        (["r.json", "t.json"], "cannot be merged"),
        (["r.json", "--sort", "size"], "expected one of total, self, calls"),
        (["r.json", "--top", "-1"], "--top -1: expected a whole number"),
        (["r.json", "--json", "--markdown"], "--json prints the whole report"),
        (["r.json", "--json=1"], "takes no value"),
    ]:
        assert cause in refusal(profiled, "report", *arguments)


def test_a_full_stdout_is_an_error(profiled):
    with open("/dev/full", "w") as full:
        result = subprocess.run([ZPROF, "report", profiled.directory / "r.json"], stdout=full, stderr=subprocess.PIPE)
    assert (result.returncode, b"cannot write to stdout" in result.stderr) == (2, True)


def test_a_terminal_gets_progress_on_slow_input():
    screen, terminal = pty.openpty()
    event = b'{"ph": "X", "name": "%s", "ts": 1, "dur": 0},' % (b"a" * 200)
    words, pipe = [ZPROF, "report", "/dev/stdin"], subprocess.PIPE
    with subprocess.Popen(words, stdin=pipe, stdout=subprocess.DEVNULL, stderr=terminal) as process:
        process.stdin.write(b"[" + event * 5000)
        process.stdin.flush()
        with pytest.raises(subprocess.TimeoutExpired):
            process.wait(0.6)
        process.communicate(event * 5000)
    os.close(terminal)
    assert b"zprof: reading stdin" in os.read(screen, 4096)
    os.close(screen)


def findings(sandbox, status=0, **variables):
    """Each subject's worst verdict, and the whole text."""
    text = sandbox.zprof("doctor", status=status, **variables).stdout
    found = re.findall(r"^(ok|warn|FAIL) +(\w+)", text, re.MULTILINE)
    return {subject: word for word, subject in sorted(found, key=lambda each: each[0] != "ok")}, text


def test_doctor_finds_the_driver_and_cupti_without_starting_cuda(sandbox):
    variables = double_variables(stats=sandbox.directory / "stats.json")
    verdicts, text = findings(sandbox, **variables)
    assert [verdicts[subject] for subject in ("library", "driver", "CUPTI", "rivals")] == ["ok"] * 4
    assert "kernels, copies and memory on the GPU" in text
    assert sandbox.files() == []  # the double writes its statistics once CUDA has started


@pytest.mark.parametrize(
    ("variables", "subject", "verdict", "remedy"),
    [
        ({"ZPROF_CUPTI": "/missing/libcupti.so"}, "CUPTI", "warn", "pip install"),
        ({"NVTX_INJECTION64_PATH": "/other/tool.so"}, "rivals", "warn", "unset NVTX_INJECTION64_PATH"),
        ({"CUDA_INJECTION64_PATH": "/other/tool.so"}, "rivals", "warn", "nothing on the GPU"),
        ({"CUDA_VISIBLE_DEVICES": ""}, "driver", "warn", "hides every GPU"),
        ({"OVPHYSX_PROFILER": "tarce"}, "setting", "warn", "none, trace, nvtx"),
        ({"ZPROF_REPORT": "missing/r.json"}, "output", "FAIL", "set ZPROF_REPORT"),
        ({"ZPROF_LIBRARY": "/missing/libzprof.so"}, "library", "FAIL", "set it to the path"),
    ],
)
def test_doctor_gives_the_remedy(sandbox, variables, subject, verdict, remedy):
    verdicts, text = findings(sandbox, int(verdict == "FAIL"), **double_variables(), **variables)
    assert verdicts[subject] == verdict
    assert remedy in text


@pytest.mark.skipif(not shutil.which("groff"), reason="groff is not installed")
def test_the_man_page_renders_without_warnings():
    words = ["groff", "-man", "-ww", "-Tascii", ROOT / "docs/zprof.1"]
    result = subprocess.run(words, env=clean_environment(), capture_output=True, text=True, check=True)
    assert result.stderr == ""


@pytest.mark.parametrize("verbose", ["0", "1"])
def test_the_build_shows_its_commands_only_if_asked(tmp_path, verbose):
    environment = clean_environment(MAKEFLAGS=None, MAKELEVEL=None, MFLAGS=None)
    command = ["make", f"V={verbose}", f"BUILD={tmp_path}", tmp_path / "obj/core/job.o"]
    shown = subprocess.run(command, cwd=ROOT, env=environment, capture_output=True, text=True, check=True).stdout
    assert "-c core/job.c" in shown if verbose == "1" else shown == ""
