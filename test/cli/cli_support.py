"""What the command's tests share."""

import json
import subprocess

from harness import BUILD, ZPROF, clean_environment

ACTOR = BUILD / "cli/actor"


def report_of(sandbox, *arguments):
    return json.loads(sandbox.zprof("report", "--json", *arguments).stdout)


def saved(sandbox, name):
    return json.loads((sandbox.directory / name).read_text())


def zone_field(report, field):
    return {"/".join(zone["path"]): zone[field] for zone in report["zones"]}


def start_zprof(sandbox, *arguments, **options):
    """Starts the command with pipes on all three streams."""
    pipe = subprocess.PIPE
    words = [str(word) for word in (ZPROF, *arguments)]
    streams = {"stdin": pipe, "stdout": pipe, "stderr": pipe}
    return subprocess.Popen(words, cwd=sandbox.directory, env=clean_environment(), text=True, **streams, **options)


def refusal(sandbox, *arguments, **variables):
    """The one line with which the command refuses."""
    result = sandbox.zprof(*arguments, status=2, **variables)
    assert result.stdout == ""
    (line,) = result.stderr.splitlines()
    return line.removeprefix("zprof: ")
