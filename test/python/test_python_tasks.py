"""Zones and sections across `await`, and `python -m zprof`."""

import sys

import pytest
from harness import ZPROF
from python.scripts import NO_BACKEND, PYTHON
from python.task_checks import assert_tasks_keep_their_times


@pytest.mark.parametrize("form", ["zone", "section"])
def test_concurrent_tasks_keep_their_own_times(sandbox, form):
    assert_tasks_keep_their_times(sandbox, sys.executable, form)


def test_the_module_is_the_command_and_leaves_no_trace_of_python_in_the_program(sandbox):
    shown = "grep SigIgn /proc/self/status; echo ${LC_CTYPE-none}; exit 7"
    variables = {**PYTHON, **NO_BACKEND, "LD_PRELOAD": None, "LANG": "C", "LC_ALL": None, "LC_CTYPE": None}
    direct, by_module = (
        sandbox.run(*command, "run", "--", "sh", "-c", shown, status=7, **variables).stdout
        for command in ([ZPROF], [sys.executable, "-m", "zprof"])
    )
    assert by_module == direct and direct.endswith("none\n")
