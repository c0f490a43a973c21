"""Capturing and naming call sites, through a probe that needs no recording."""

import json
import re
import shutil
import socket
import subprocess
from pathlib import Path

import pytest
from harness import BUILD, CUDA_LIB, as_shown

HERE = Path(__file__).parent
SITES = BUILD / "sites"


def line_of(source, label):
    (number,) = [n for n, line in enumerate((HERE / source).read_text().splitlines(), 1) if line.endswith(f": {label}")]
    return number


def probe(sandbox, *command, **variables):
    result = sandbox.run(*command, **{"LD_PRELOAD": None, "LD_LIBRARY_PATH": SITES, **variables})
    return [json.loads(line) for line in result.stdout.splitlines()], result.stderr


def functions(site):
    return [frame["function"] for frame in site["frames"]]


def assert_callers_are_named(sites):
    assert [site["text"] for site in sites[:3]] == [
        f"physics::upload<int> (callers.cpp:{line_of('callers.cpp', 'upload')})",
        f"physics::inlined (callers.cpp:{line_of('callers.cpp', 'inlined')})",
        f"cudaCheckedCopy (callers.cpp:{line_of('callers.cpp', 'named like the API')})",
    ]


def test_functions_files_lines_and_frames(sandbox):
    sites, stderr = probe(sandbox, SITES / "callers", "direct")
    assert_callers_are_named(sites)
    inlined, caller, main = sites[1]["frames"][:3]
    assert (inlined["inlined"], caller["inlined"], main["function"]) == (True, False, "main")
    assert caller["line"] == line_of("callers.cpp", "caller of inlined") and caller["file"].endswith("callers.cpp")
    notes = subprocess.check_output(["readelf", "-n", SITES / "callers"], text=True)
    assert caller["module"] == as_shown((SITES / "callers").resolve()) and f"Build ID: {caller['build_id']}\n" in notes
    assert len([frame for frame in sites[3]["frames"] if not frame["inlined"]]) == 8
    assert stderr == ""


@pytest.mark.skipif(not shutil.which("clang++"), reason="clang++ is not on PATH")
def test_a_program_from_clang_at_a_fixed_address(sandbox):
    flags = ["-O2", "-g", "-fno-pic", "-no-pie", "-pthread", "-ldl", "-o", sandbox.directory / "app"]
    subprocess.run(["clang++", HERE / "callers.cpp", SITES / "libcuda.so.1", *flags], check=True)
    assert_callers_are_named(probe(sandbox, "./app", "direct")[0])


def stripped_copy(sandbox, *flags):
    subprocess.run(["objcopy", *flags, SITES / "callers", "app"], cwd=sandbox.directory, check=True)
    return "./app"


def test_without_debug_information_there_are_still_functions(sandbox):
    site = probe(sandbox, stripped_copy(sandbox, "--strip-debug"), "direct")[0][0]
    assert site["text"] == f"physics::upload<int> (app+{site['frames'][0]['offset']:#x})"
    assert (site["file"], site["line"]) == (None, None)


def test_a_stripped_program_gives_offsets_that_addr2line_resolves(sandbox):
    site = probe(sandbox, stripped_copy(sandbox, "--strip-all"), "direct")[0][0]
    first, second = (frame["offset"] for frame in site["frames"][:2])
    assert (site["text"], site["function"]) == (f"app+{first:#x} < {second:#x}", None)
    place = subprocess.check_output(["addr2line", "-e", SITES / "callers", hex(first - 1)], text=True)
    assert re.search(r"callers\.cpp:(\d+)", place)[1] == str(line_of("callers.cpp", "upload"))


def test_a_linked_debug_file_is_used_unless_it_has_changed(sandbox):
    debug_file = sandbox.directory / "app.debug"
    subprocess.run(["objcopy", "--only-keep-debug", SITES / "callers", debug_file], check=True)
    app = stripped_copy(sandbox, "--strip-all", "--add-gnu-debuglink=app.debug")
    assert_callers_are_named(probe(sandbox, app, "direct")[0])
    debug_file.write_bytes(debug_file.read_bytes() + b"changed")
    assert probe(sandbox, app, "direct")[0][0]["function"] is None


def test_debuginfod_is_never_asked(sandbox):
    with socket.create_server(("127.0.0.1", 0)) as server:
        variables = {
            "DEBUGINFOD_URLS": f"http://127.0.0.1:{server.getsockname()[1]}",
            "DEBUGINFOD_CACHE_PATH": sandbox.directory / "cache",
            "DEBUGINFOD_TIMEOUT": 1,
        }
        assert probe(sandbox, stripped_copy(sandbox, "--strip-all"), "direct", **variables)[0][0]["function"] is None
        server.setblocking(False)
        with pytest.raises(BlockingIOError):
            server.accept()


def test_libraries_that_take_each_others_address(sandbox):
    names = ["first", "other", "first", "other"]
    sites, _ = probe(sandbox, SITES / "callers", "plugins", *(SITES / f"{name}.so" for name in names))
    assert [functions(site)[:2] for site in sites] == [[f"in_{name}", "plugin_run"] for name in names]
    assert all("main" in functions(site) for site in sites)


@pytest.mark.parametrize("fate", ["rebuilt", "gone"])
def test_a_library_that_changed_since_the_run_gives_offsets(sandbox, fate):
    shutil.copy(SITES / "first.so", sandbox.directory / "plugin.so")
    shutil.copy(SITES / "other.so", sandbox.directory / "new.so")
    source, target = ("new.so", "plugin.so") if fate == "rebuilt" else ("plugin.so", "away.so")
    (site,), _ = probe(sandbox, SITES / "callers", "plugins", "./plugin.so", RENAME_FROM=source, RENAME_TO=target)
    assert site["text"].startswith("plugin.so+0x") and functions(site)[:2] == [None, None]
    assert site["frames"][0]["module"] == as_shown(sandbox.directory / "plugin.so")


def test_a_copy_inside_cublas_belongs_to_its_caller(sandbox):
    (site,), _ = probe(sandbox, SITES / "callers", "plugins", SITES / "libcublas.so")
    assert (site["function"], functions(site)[0]) == ("call_plugins", "plugin_run")


def test_fork_while_another_thread_captures(sandbox):
    assert probe(sandbox, SITES / "callers", "fork", SITES / "first.so") == ([], "")


@pytest.mark.parametrize("scenario", ["parallel", "during-fork"])
def test_a_capture_waits_neither_for_another_nor_for_a_fork(sandbox, scenario):
    assert probe(sandbox, SITES / "callers", scenario) == ([], "")


@pytest.mark.parametrize("is_rebuilt", [False, True])
def test_a_library_with_no_build_id_is_named_unless_it_was_rebuilt(sandbox, is_rebuilt):
    for source, copy in (("first.so", "plugin.so"), ("other.so", "new.so")):
        subprocess.run(["objcopy", "-R", ".note.gnu.build-id", SITES / source, sandbox.directory / copy], check=True)
    variables = {"RENAME_FROM": "new.so", "RENAME_TO": "plugin.so"} if is_rebuilt else {}
    (site,), _ = probe(sandbox, SITES / "callers", "plugins", "./plugin.so", **variables)
    assert (site["frames"][0]["build_id"], site["function"]) == (None, None if is_rebuilt else "in_first")


@pytest.mark.parametrize(("library", "remedy"), [("libunwind.so.8", "libunwind8"), ("libdw.so.1", "libdw1")])
def test_a_library_that_cannot_be_loaded_warns_once(sandbox, library, remedy):
    (sandbox.directory / library).touch()
    sites, stderr = probe(sandbox, SITES / "callers", "direct", LD_LIBRARY_PATH=f"{sandbox.directory}:{SITES}")
    (warning,) = stderr.splitlines()
    assert remedy in warning
    assert sites == [None] * 4 if "unwind" in library else sites[0]["text"].startswith("callers+0x")


@pytest.mark.skipif(not shutil.which("nvcc"), reason="nvcc is not on PATH")
@pytest.mark.parametrize("cudart", ["static", "shared"])
def test_the_real_cudart_and_nvccs_wrappers_are_passed_over(sandbox, cudart):
    level = "-O2" if cudart == "static" else "-O0"
    command = ["nvcc", "-g", level, f"-cudart={cudart}", HERE / "real_cudart.cu", "-o", sandbox.directory / "app"]
    subprocess.run(command, check=True)
    for way in ("copy", "wrapper", "launch", "template"):
        sites, _ = probe(sandbox, "./app", way, LD_LIBRARY_PATH=f"{SITES}:{CUDA_LIB}")
        assert sites[0]["text"] == f"main (real_cudart.cu:{line_of('real_cudart.cu', way)})"
