"""The lint for includes finds each kind of fault, and passes what the table allows."""

import subprocess
import sys
from pathlib import Path

CHECK = Path(__file__).with_name("check_includes.py")


def faults(root, files):
    for name, includes in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text("".join(f'#include "{each}"\n' for each in includes))
    result = subprocess.run([sys.executable, CHECK, root], capture_output=True, text=True)
    assert result.returncode == bool(result.stderr)
    return result.stderr.splitlines()


def test_allowed_includes(tmp_path):
    files = {"core/a.h": [], "core/a.c": ["core/a.h"], "sinks/b.h": ["core/a.h"], "sinks/views/c.c": ["sinks/b.h"]}
    assert faults(tmp_path, files) == []


def test_an_include_in_the_wrong_direction(tmp_path):
    files = {"core/read/a.h": [], "preload/b.c": ["core/read/a.h"], "preload/cuda/c.c": ["../d.h"], "preload/d.h": []}
    assert faults(tmp_path, files) == [
        "preload/b.c:1: preload/ may not include core/read/a.h",
        "preload/cuda/c.c:1: preload/cuda/ may not include preload/d.h",
    ]


def test_views_may_not_reach_back_nor_findings_use_json(tmp_path):
    files = {"sinks/replay/a.h": [], "sinks/views/b.c": ["sinks/replay/a.h"], "sinks/findings/c.c": ["jansson.h"]}
    assert faults(tmp_path, files) == [
        "sinks/views/b.c:1: sinks/views/ may not include sinks/replay/a.h",
        "sinks/findings/c.c:1: sinks/findings/ works on tables, and may not use JSON",
    ]


def test_a_circle_through_source_files(tmp_path):
    (fault,) = faults(tmp_path, {"core/a.h": [], "core/b.h": [], "core/a.c": ["core/b.h"], "core/b.c": ["core/a.h"]})
    assert "circle" in fault and "core/a.c" in fault and "core/b.c" in fault
