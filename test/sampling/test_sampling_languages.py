"""Functions keep their names and lines, whichever way they were built."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest
from harness import TIMEOUT, ZPROF, clean_environment
from sampling.sampled import MS, folded, line_of, load, need_perf, profile, share_beneath

SOURCES = Path(__file__).with_name("languages")


def build(sandbox, compiler, *arguments, **variables):
    if not shutil.which(compiler):
        pytest.skip(f"{compiler} is not installed")
    subprocess.run([compiler, *arguments], cwd=sandbox.directory, env={**os.environ, **variables}, check=True)


def assert_at(function, source, mark):
    assert Path(function["file"]).name == source
    assert function["lines"][0]["line"] == line_of(SOURCES / source, mark)


@pytest.mark.parametrize(
    "command", ["c++ -O2 -g", "c++ -O2 -g -gsplit-dwarf", "c++ -O2 -g1", "c++ -O0 -g", "clang++ -O2 -g -gsplit-dwarf"]
)
def test_each_lambda_has_its_row_and_its_line(sandbox, command):
    build(sandbox, *command.split(), "-c", SOURCES / "lambdas.cpp")
    build(sandbox, "cc", "lambdas.o", "-o", "job")
    heavy, light = [item for item in profile(sandbox, "./job")["functions"] if "operator()" in item["name"]]
    assert_at(heavy, "lambdas.cpp", "// heavy")
    assert_at(light, "lambdas.cpp", "// light")
    assert "$_" not in heavy["name"]
    if command.startswith("c++ -O2 -g ") or command == "c++ -O2 -g":
        assert (heavy["name"], light["name"]) == ("main::{lambda#2}::operator()", "main::{lambda#1}::operator()")


def test_a_procedure_of_a_fortran_module(sandbox):
    build(sandbox, "gfortran", "-O1", "-g", "-fno-inline", SOURCES / "heat.f90", "-o", "job")
    relax = profile(sandbox, "./job").function("heat::relax")
    assert_at(relax, "heat.f90", "! heavy")
    assert [caller["name"] for caller in relax["callers"]] == ["job"]


def test_a_stripped_go_program(sandbox):
    need_perf()
    folders = {name: str(sandbox.directory / name) for name in ("GOCACHE", "GOPATH")}
    build(sandbox, "go", "build", "-ldflags=-s -w", "-o", "job", SOURCES / "job.go", **folders)
    report = profile(sandbox, "./job")
    assert_at(report.function("main.relax"), "job.go", "// heavy")
    assert_at(report.function("main.smooth"), "job.go", "// inlined")
    assert [caller["name"] for caller in report.function("main.smooth")["callers"]] == ["main.main"]


def test_a_goroutine_that_changes_threads_makes_no_frames_and_no_team(sandbox):
    need_perf()
    folders = {name: str(sandbox.directory / name) for name in ("GOCACHE", "GOPATH")}
    build(sandbox, "go", "build", "-o", "job", SOURCES / "rounds.go", **folders)
    report = profile(sandbox, "./job")
    assert "main.merge" in [cause["name"] for cause in report["causes"]]
    assert "a frame" not in report["summary"]["message"]
    assert ("imbalance", "main.merge") not in [(each["kind"], each["place"]) for each in report["findings"]]


def test_javas_methods_have_names_lines_and_callers(sandbox):
    need_perf()
    build(sandbox, "javac", "-d", ".", SOURCES / "Job.java")
    for flag in "-XX:-PreserveFramePointer", "-XX:+PreserveFramePointer":
        report = profile(
            sandbox,
            "java",
            "-XX:-UsePerfData",
            flag,
            "-XX:-Inline",
            "Job",
            flags=["--sample", "2000hz", "-o", "stacks.folded"],
        )
        assert report["functions"][0]["name"] == "Job.relax"
        source = (SOURCES / "Job.java").read_text().splitlines()
        assert " relax(" in source[report["causes"][0]["line"] - 3] + source[report["causes"][0]["line"] - 2]
        assert share_beneath(folded(sandbox.directory / "stacks.folded"), "Job.relax", "JavaMain", "Job.main") > 0.95


def test_javascript_has_plain_names_and_lines(sandbox):
    need_perf()
    if not shutil.which("node"):
        pytest.skip("node is not installed")
    (sandbox.directory / "my job.js").write_text(
        "'use strict';\n"
        "function spin(x) { for (let i = 0; i < 4e6; i++) x = Math.sqrt(x + i); return x; }\n"
        "for (let round = 0; round < 20; round++) spin(round);\n"
        "console.log(process.pid);\n"
    )
    report = profile(sandbox, "node", "--perf-basic-prof", "--no-turbo-inlining", "my job.js")
    Path(f"/tmp/perf-{int(report.stdout)}.map").unlink()
    first = report["causes"][0]
    assert (first["name"], Path(first["file"]).name, first["line"]) == ("spin", "my job.js", 2)
    first = profile(sandbox, "node", "my job.js")["causes"][0]
    assert first["name"] == "(JavaScript)" and "--perf-basic-prof" in first["message"]


@pytest.mark.parametrize("flags", ["-g0", "-g"])
def test_code_that_llvm_lists_for_debuggers(sandbox, flags):
    (sandbox.directory / "code.c").write_text(
        'static void inner(void) __asm__("_ZN6solver5relaxB2v1Ed");\n'
        "void outer(void) { inner(); }\n"
        "static void inner(void) {\n for (volatile int turn = 0; turn < 1000000; turn++);\n}\n"
    )
    build(sandbox, "cc", "-O0", "-fomit-frame-pointer", flags, "-c", "code.c")
    build(sandbox, "cc", SOURCES / "small_jit.c", "-o", "libLLVM-job")
    first = profile(sandbox, "./libLLVM-job", "code.o")["causes"][0]
    assert (first["name"], first["caller"], first["line"]) == ("solver::relax", "outer", 4 if flags == "-g" else None)


def test_a_library_that_was_replaced_keeps_its_names_and_callers(sandbox):
    need_perf()
    (sandbox.directory / "engine.c").write_text('#include "spin.h"\nvoid NAME(void) { SPIN(60000); }\n')
    (sandbox.directory / "job.c").write_text(
        '#include <unistd.h>\nvoid integrate(void);\nint main(void) { write(1, "\\n", 1); integrate(); }\n'
    )
    for name, library in ("integrate", "libengine.so"), ("other", "upgrade.so"):
        build(sandbox, "cc", "-O1", "-shared", "-fPIC", f"-I{SOURCES}", f"-DNAME={name}", "engine.c", "-o", library)
    build(sandbox, "cc", "job.c", "./libengine.so", "-o", "job")
    # Root could open the old file through /proc.
    plain = ["setpriv", "--bounding-set=-all", "--inh-caps=-all"] if os.geteuid() == 0 else []
    options = {"cwd": sandbox.directory, "env": clean_environment()}
    with subprocess.Popen([*plain, "./job"], stdout=subprocess.PIPE, **options) as job:
        try:
            job.stdout.readline()
            os.replace(sandbox.directory / "upgrade.so", sandbox.directory / "libengine.so")
            attach = [ZPROF, "attach", str(job.pid), "--duration", "400ms", "--report", "report.json"]
            result = subprocess.run([*plain, *attach], capture_output=True, text=True, timeout=TIMEOUT, **options)
        finally:
            job.kill()
    if "cannot read the memory" in result.stderr:
        pytest.skip("this machine lets only an ancestor read a process")
    integrate = load(sandbox.directory / "report.json").function("integrate")
    assert integrate["self_ns"] > 4 * MS and integrate["callers"][0]["name"] == "main"
