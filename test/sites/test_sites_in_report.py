"""Call sites from the CUDA call to the report, on the test double."""

import json
import shutil
import sys
from pathlib import Path

import pytest
from double.harness import command, double_variables
from harness import ROOT


def report_of(sandbox, program, scenario, cupti="cupti13", **variables):
    sandbox.run(*command(program, scenario), ZPROF_REPORT="report.json", **double_variables(cupti), **variables)
    return json.loads((sandbox.directory / "report.json").read_text())


def source_line(site):
    return (ROOT / Path(site["file"]).expanduser()).read_text().splitlines()[site["line"] - 1]


@pytest.mark.parametrize(
    ("program", "cupti"),
    [("static", "cupti13"), ("shared13", "cupti13"), ("shared13", None), ("plugin", None), ("driver-only", "cupti13")],
)
def test_each_copy_names_the_line_that_made_it(sandbox, program, cupti):
    sites = [row["site"] for row in report_of(sandbox, program, "basic", cupti)["memcpy_sites"]]
    assert len({site["text"] for site in sites}) == 2
    for site in sites:
        assert Path(site["file"]).parent.name == "programs" and "Memcpy" in source_line(site)
        modules = {Path(frame["module"]).name for frame in site["frames"]}
        assert not [name for name in modules if name.startswith(("libzprof", "libcu"))]


def test_backtrace_all_adds_synchronisations_and_off_removes_all(sandbox):
    rows = report_of(sandbox, "shared13", "basic", ZPROF_BACKTRACE="all")["call_sites"]
    (sync,) = [row for row in rows if row["name"] == "cudaDeviceSynchronize"]
    assert "cudaDeviceSynchronize" in source_line(sync["site"])
    rows = report_of(sandbox, "shared13", "basic", ZPROF_BACKTRACE="off")["memcpy_sites"]
    assert [row["site"] for row in rows] == [None, None]


def sites_in(report):
    return sorted((row["site"] for row in report["memcpy_sites"]), key=lambda site: site["text"])


@pytest.mark.parametrize("way", ["preload", "run"])
@pytest.mark.parametrize("fate", ["gone", "rebuilt"])
def test_a_kept_recording_keeps_its_names(sandbox, way, fate):
    app = sandbox.directory / "app"
    shutil.copy(command("static")[0], app)
    variables = {"ZPROF_KEEP": 1, "ZPROF_REPORT": "report.json", **double_variables()}
    if way == "run":
        sandbox.zprof("run", "-o", "trace.json", "--", app, "basic", **variables)
    else:
        sandbox.run(app, "basic", **variables)
    then = sites_in(json.loads((sandbox.directory / "report.json").read_text()))
    assert all(site["line"] for site in then)

    app.unlink()
    if fate == "rebuilt":
        shutil.copy(command("shared13")[0], app)
    assert sites_in(json.loads(sandbox.zprof("report", "--json", "trace.json.zprof").stdout)) == then

    (places,) = sandbox.directory.glob("**/places")
    for damaged in ("", '{"1+2": 3', "[]"):
        places.write_text(damaged)
        now = sites_in(json.loads(sandbox.zprof("report", "--json", "trace.json.zprof").stdout))
        assert [site["text"][:6] for site in now] == ["app+0x"] * len(then)


def test_a_copy_from_python_names_its_line(sandbox):
    (sandbox.directory / "job.py").write_text(
        "import ctypes\n"
        "cuda, device = ctypes.CDLL('libcudart.so.13'), ctypes.c_void_p()\n"
        "cuda.cudaMalloc(ctypes.byref(device), ctypes.c_size_t(4))\n"
        "def upload():\n"
        "    cuda.cudaMemcpy(device, b'data', ctypes.c_size_t(4), 1)\n"
        "upload()\n"
    )
    sandbox.run(sys.executable, "job.py", ZPROF_REPORT="report.json", **double_variables())
    assert "upload (job.py:5)" in sandbox.zprof("report", "report.json").stdout
