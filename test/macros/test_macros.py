"""zprof_profile.h and ZPROF_DISABLE, under each compiler."""

import shutil
import subprocess

import pytest
from harness import BUILD, ROOT

SOURCE = ROOT / "test/macros/every_macro.c"
WARNINGS = ["-Wall", "-Wextra", "-Wpedantic", "-Wshadow", "-Werror"]
COMPILERS = {
    "gcc": ["-std=c99", *WARNINGS],
    "clang": ["-std=c99", *WARNINGS],
    "g++": ["-std=c++11", "-xc++", *WARNINGS],
    "clang++": ["-std=c++11", "-xc++", *WARNINGS],
    # -Wpedantic would fault the line markers that nvcc itself writes.
    "nvcc": ["-std=c++11", "-x", "cu", "-DWITH_CUDART", "-Werror=all-warnings", "-Xcompiler=-Wall,-Wextra,-Werror"],
}


def compile_with(compiler, directory, *flags):
    if not shutil.which(compiler):
        pytest.skip(f"{compiler} is not on PATH")
    program = directory / "program"
    command = [compiler, *COMPILERS[compiler], *flags, f"-I{ROOT}/preload/include", SOURCE, "-o", program]
    result = subprocess.run([*command, "-ldl", "-lpthread"], capture_output=True, text=True)
    assert (result.returncode, result.stderr) == (0, "")
    return program


@pytest.mark.parametrize("compiler", COMPILERS)
def test_macros_compile_cleanly_and_record(sandbox, compiler):
    program = compile_with(compiler, sandbox.directory, "-O2")
    assert sandbox.run(program).stdout == "2\n"
    trace = sandbox.trace()
    thrown = [("pushed", "thrown through")] if compiler not in ("gcc", "clang") else []
    assert sorted(zone["path"] for zone in trace.zones()) == [
        ("on worker",),
        ("pushed",),
        ("pushed", "literal"),
        ("pushed", "literal", "first"),
        ("pushed", "literal", "first", "second"),
        *thrown,
    ]
    assert not any("unfinished" in zone["args"] for zone in trace.zones())
    assert {"Main thread", "worker"} <= set(trace.thread_names().values())


@pytest.mark.parametrize("compiler", COMPILERS)
def test_disable_leaves_nothing(sandbox, compiler):
    program = compile_with(compiler, sandbox.directory, "-O0", "-DZPROF_DISABLE")
    assert sandbox.run(program).stdout == "0\n"
    assert sandbox.files() == ["program"]
    content = program.read_bytes()
    assert [text for text in (b"zprof_", b"on worker", b"literal\0") if text in content] == []


def test_disable_keeps_calls_to_the_functions_compiling(sandbox):
    source = ROOT / "test/macros/abi_events.c"
    flags = ["-DZPROF_DISABLE", f"-I{ROOT}/preload/include", f"-isystem{BUILD}/deps/cuda/include", *WARNINGS]
    subprocess.run(["gcc", *flags, source, "-o", sandbox.directory / "program", "-ldl", "-pthread"], check=True)
    sandbox.run("./program")
    assert sandbox.trace().counts() == {"the program's own": 1}


def test_without_the_library_arguments_are_evaluated_once(sandbox):
    result = sandbox.run(BUILD / "macros/every_macro", LD_PRELOAD=None)
    assert (result.stdout, result.stderr, sandbox.files()) == ("2\n", "", [])


def test_colours_come_from_a_palette_that_repeats(sandbox):
    sandbox.run(BUILD / "macros/every_macro")
    colors = {event["name"]: event["args"].get("color") for event in sandbox.trace().events}
    assert colors["wrapped"] == colors["before start"] == "#43a047"
    assert (colors["pushed"], colors["first"], colors["literal"]) == ("#fb8c00", "#1e88e5", None)


def test_start_and_stop_bound_the_capture(sandbox):
    sandbox.run(BUILD / "macros/every_macro", ZPROF_CAPTURE="api")
    assert [mark["name"] for mark in sandbox.trace().select("i")] == ["wrapped"]
