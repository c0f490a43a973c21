"""Python stacks of the interpreter that runs the tests. test/real has the other versions."""

import sys

import pytest
from sampling.sampled import MS, WITHOUT_PERF, check_python_job

pytestmark = pytest.mark.skipif(not (3, 9) <= sys.version_info[:2] <= (3, 14), reason="this Python is not known")


def test_functions_lines_waits_and_native_frames_between(sandbox):
    report = check_python_job(sandbox, sys.executable)
    assert report.wait("rival")["kinds"]["gil"] > 20 * MS


def test_polling_alone_gives_python_stacks(sandbox):
    assert check_python_job(sandbox, sys.executable, within=WITHOUT_PERF)["sampling"]["method"] == "polling"
