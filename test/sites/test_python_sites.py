"""Call sites in Python programs."""

import sys

from harness import ROOT
from sites.python_program import assert_python_lines_are_named, sites_of


def test_the_users_line_is_named_and_not_the_frameworks(sandbox):
    assert_python_lines_are_named(sandbox, sys.executable)


def test_a_line_of_the_users_own_extension_comes_before_python(sandbox):
    (site,) = sites_of(sandbox, sys.executable, "ctypes.CDLL(sites + '/first.so').plugin_run()")
    assert site["function"] == "in_first" and (ROOT / site["file"]).name == "plugin.c"
    assert [frame["function"] for frame in site["python_frames"]] == ["<module>"]
