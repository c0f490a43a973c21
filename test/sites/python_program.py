"""A Python program that calls the probe through a package of its own, as one would call CUDA through PyTorch."""

import json

from harness import BUILD, as_shown

FRAMEWORK = """\
import ctypes, sys
probe = ctypes.CDLL(sys.argv[1] + "/libcuda.so.1", ctypes.RTLD_GLOBAL)
def copy(depth=5):
    return copy(depth - 1) if depth else probe.probe_keep()
"""
PROLOGUE = "import ctypes, sys, threading; import framework; sites = sys.argv[1]\n"
PROGRAM = """\
def größe():
    framework.copy()
    framework.copy(0)
größe()
thread = threading.Thread(target=framework.copy)
thread.start()
thread.join()
"""


def sites_of(sandbox, python, program):
    (sandbox.directory / "site-packages").mkdir()
    (sandbox.directory / "site-packages/framework.py").write_text(FRAMEWORK)
    (sandbox.directory / "train.py").write_text(PROLOGUE + program, encoding="utf-8")
    script = sandbox.directory / "train.py"
    result = sandbox.run(
        python, script, BUILD / "sites", LD_PRELOAD=None, PYTHONPATH=sandbox.directory / "site-packages"
    )
    return [json.loads(line) for line in result.stdout.splitlines()]


def assert_python_lines_are_named(sandbox, python):
    first, second, on_thread = sites_of(sandbox, python, PROGRAM)
    assert [site["text"] for site in (first, second)] == ["größe (train.py:3)", "größe (train.py:4)"]
    lines = [(frame["function"], frame["line"]) for frame in first["python_frames"]]
    assert lines == [("copy", 4), ("größe", 3), ("<module>", 5)]
    assert first["file"] == as_shown(sandbox.directory / "train.py") and first["frames"]
    assert on_thread["text"] == "copy (framework.py:4)"
