"""Runs scenario programs on the CUDA test double."""

import json
import os
import subprocess
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
DOUBLE = ROOT / os.environ.get("BUILD", "build") / "double"
CLOCK_STEP = DOUBLE / "clock_step.so"
DEVICE_NAME = "zprof test double (not a real GPU)"
RUNTIME_PROGRAMS = ["static", "shared13", "shared12", "per-thread", "plugin"]
PROGRAMS = [*RUNTIME_PROGRAMS, "driver-only"]


def command(program, *arguments):
    return [str(DOUBLE / "bin" / program), *map(str, arguments)]


def double_variables(cupti="cupti13", **modes):
    """The variables that select the double. `cupti` is a folder or None; drop=3 means FAKE_CUDA_DROP=3."""
    folders = ["driver", "cudart13", "cudart12", *([cupti] if cupti else [])]
    variables = {f"FAKE_CUDA_{name.upper()}": str(value) for name, value in modes.items()}
    return {"LD_LIBRARY_PATH": ":".join(str(DOUBLE / folder) for folder in folders), **variables}


def run(program, *arguments, env=(), cwd=None, cupti="cupti13", **modes):
    """Runs a program with only the double's variables and those in `env`."""
    variables = {**double_variables(cupti, **modes), **dict(env)}
    return subprocess.run(
        command(program, *arguments), env=variables, cwd=cwd, capture_output=True, text=True, timeout=60
    )


def read_stats(path):
    """The counters that a run with stats=path left behind."""
    return json.loads(Path(path).read_text())
