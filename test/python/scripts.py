"""Runs a few lines of Python that use the checkout's zprof module."""

import json
import sys
import textwrap

from harness import ROOT

PYTHON = {"PYTHONPATH": ROOT / "scripts/python"}
NO_BACKEND = {"OVPHYSX_PROFILER": None, "ZPROF_OUTPUT": None}
PROLOGUE = """
import contextlib, ctypes, json, logging, os, pickle, threading, time, types
import zprof
from zprof import Profiler, ProfilerCfg
result = None
"""


def python_command(script):
    return [sys.executable, "-c", PROLOGUE + textwrap.dedent(script) + "\nprint(json.dumps(result))"]


def run_python(sandbox, script, **variables):
    """Returns what the script left in `result`, and its stderr."""
    finished = sandbox.run(*python_command(script), **PYTHON, **variables)
    return json.loads(finished.stdout), finished.stderr
