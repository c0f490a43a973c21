"""ZPROF_AUTO on Python itself, and on stand-ins for PyTorch and MPI."""

import json
import shutil
import sys

import pytest
from auto.collector_checks import assert_collections_are_zones
from harness import BUILD
from python.scripts import PYTHON

AUTO = BUILD / "auto"
OPERATIONS = """
import ctypes, threading
torch = ctypes.CDLL("./torch/lib/libtorch_cpu.so")
torch.begin.restype, torch.end.argtypes = ctypes.c_void_p, [ctypes.c_void_p]
OPERATOR, SCRIPT, USER = 0, 2, 7
def end_elsewhere(operation):
    thread = threading.Thread(target=torch.end, args=[operation])
    thread.start()
    thread.join()
step = torch.begin(b"step", USER, False)
script = torch.begin(b"scripted", SCRIPT, False)
torch.end(torch.begin(b"aten::mm", OPERATOR, False))
torch.end(script)
collective = torch.begin(b"gloo:all_reduce", USER, True)
torch.end(step)
end_elsewhere(collective)
end_elsewhere(torch.begin(b"handed over", USER, False))
torch.end(torch.begin(b"aten::add", OPERATOR, False))
"""


def report_of(sandbox, *command, **variables):
    result = sandbox.run(*command, ZPROF_REPORT="report.json", ZPROF_LOG="warn", **variables)
    path = sandbox.directory / "report.json"
    return json.loads(path.read_text()) if path.exists() else None, result.stderr


def install_torch(sandbox, version_file):
    (sandbox.directory / "torch/lib").mkdir(parents=True)
    shutil.copy(AUTO / "libtorch_cpu.so", sandbox.directory / "torch/lib")
    (sandbox.directory / "torch/version.py").write_text(version_file)


@pytest.mark.parametrize("line", ["__version__ = '2.11.0+cu130'", '__version__: str = "2.16.1"'])
def test_operators_and_ranges(sandbox, line):
    install_torch(sandbox, f"__all__ = ['__version__']\n{line}\n")
    report, stderr = report_of(sandbox, sys.executable, "-c", OPERATIONS, ZPROF_AUTO="torch")
    paths = [("step",), ("step", "scripted"), ("step", "scripted", "aten::mm"), ("gloo:all_reduce",)]
    paths += [("handed over",), ("aten::add",)]
    assert {tuple(zone["path"]): zone["calls"] for zone in report["zones"]} == dict.fromkeys(paths, 1)
    assert stderr == "" and report["suggestions"] == []


TENSORS = """
import ctypes, sys
allocate, MIB = ctypes.CDLL("./torch/lib/libtorch_cpu.so").allocate, 1 << 20
def weights():
    allocate(8, 30 * MIB)
def outputs():
    allocate(16, 50 * MIB), allocate(24, 512)
    assert allocate(16, -50 * MIB) == 30 * MIB + 512
weights(), outputs()
allocate(0, 2000 * MIB)
sys.exit(1)
"""


def test_tensors_have_their_lines_at_the_peak_and_at_a_failure(sandbox):
    install_torch(sandbox, "\n__version__ = '2.11.0'")
    (sandbox.directory / "job.py").write_text(TENSORS)
    sandbox.zprof("run", "--report", "r.json", "--", sys.executable, "job.py", status=1)
    report = json.loads((sandbox.directory / "r.json").read_text())
    (gpu,) = report["memory"]["gpu"]
    assert (gpu["device"], gpu["peak_allocated_bytes"], gpu["unexplained_bytes"]) == (1, (80 << 20) + 512, 512)
    assert [row["site"] for row in gpu["at_peak"]] == ["outputs (job.py:7)", "weights (job.py:5)"]
    assert report["summary"]["alarm"][:2] == [
        "GPU 1 ran out of memory, when <module> (job.py:10) asked for 1.95 GiB.",
        "The process then held 30.0 MiB there: 30.0 MiB from weights (job.py:5).",
    ]


def test_excluded_operators_and_ranges_leave_the_others_in_place(sandbox):
    install_torch(sandbox, "\n__version__ = '2.11.0'")
    excluded = "scripted,gloo:*,handed over,aten::a*"
    report, _ = report_of(sandbox, sys.executable, "-c", OPERATIONS, ZPROF_AUTO="torch", ZPROF_EXCLUDE=excluded)
    assert [zone["path"] for zone in report["zones"]] == [["step"], ["step", "aten::mm"]]


@pytest.mark.parametrize("version_file", ["\n__version__ = '2.99.0'", "\n__version__ = '2.1.2'", "", "\n__version__"])
def test_an_unknown_release_gets_one_note_and_no_zones(sandbox, version_file):
    install_torch(sandbox, version_file)
    report, stderr = report_of(sandbox, sys.executable, "-c", OPERATIONS, ZPROF_AUTO="torch")
    (note,) = [line for line in stderr.splitlines() if "PyTorch" in line]
    assert "gives no zones" in note and not (report and report["zones"])


def test_the_last_line_gives_the_flag_for_what_was_loaded(sandbox):
    install_torch(sandbox, "\n__version__ = '2.11.0'")
    program = f"{OPERATIONS}\nimport zprof; zprof.mark('m'); ctypes.CDLL('{AUTO}/libmpi.so')"
    for auto, ending in (("off", "--auto torch,mpi"), ("torch", "--auto mpi")):
        result = sandbox.zprof("run", "--auto", auto, "--", sys.executable, "-c", program, **PYTHON)
        assert result.stderr.splitlines()[-1].endswith(ending)


OPTIMIZERS = """
import ctypes, random
torch = ctypes.CDLL("./torch/lib/libtorch_cpu.so")
torch.begin.restype, torch.end.argtypes = ctypes.c_void_p, [ctypes.c_void_p]
def step(*passes, kind="Adam"):
    for name in "".join(passes):
        torch.end(torch.begin(f"autograd::engine::evaluate_function: {name}Backward0".encode(), 1, False))
    torch.end(torch.begin(f"Optimizer.step#{kind}.step".encode(), 7, False))
random.seed(1)
for i in range(48):
    """
ITERATIONS = {
    "two of one class": "step('AB'); step('ABAB' 'C')",
    "five for the critic": "[step('AB') for _ in range(5)]; step('ABC')",
    "five of another class": "[step('AB', kind='RMSprop') for _ in range(5)]; step('AB')",
    "one backward pass for two": "step('AB'); step()",
    "a skipped step": "i == 9 or step('AB'); step('ABC')",
    "accumulation": "step(*['AB'] * (4 if i % 3 else 2))",
    "a rare penalty": "step('AB' if i % 16 else 'ABC')",
    "graphs that vary": "step('A' * random.randint(1, 2) + 'B')",
}


@pytest.mark.parametrize("iteration", ITERATIONS)
def test_an_iteration_is_one_frame_whatever_its_optimizers(sandbox, iteration):
    install_torch(sandbox, "\n__version__ = '2.11.0'")
    report, _ = report_of(sandbox, sys.executable, "-c", OPTIMIZERS + ITERATIONS[iteration], ZPROF_AUTO="torch")
    assert report["frames"]["count"] == 47
    assert json.loads(sandbox.zprof("report", "--json", "trace.json").stdout)["frames"]["count"] == 47


def test_zprof_run_has_it_on_and_a_bare_preload_has_it_off(sandbox):
    install_torch(sandbox, "\n__version__ = '2.11.0'")
    command = ["--", sys.executable, "-c", OPERATIONS]
    assert "aten::mm" in sandbox.zprof("run", *command).stderr
    assert "aten::mm" not in sandbox.zprof("run", *command, ZPROF_AUTO="off").stderr
    report, stderr = report_of(sandbox, *command[1:])
    assert report is None and "ZPROF_SAMPLE=on" in stderr and "`zprof run`" in stderr


def test_collections_alone_are_nothing_to_gate_on(sandbox):
    sandbox.zprof("run", "--sample=off", "--report=report.json", "--", sys.executable, "-c", "import gc; gc.collect()")
    assert "gc (gen2)" in (sandbox.directory / "report.json").read_text()
    result = sandbox.zprof("check", "--current", "report.json", "--baseline", "report.json", status=2)
    assert "has no zones" in result.stdout + result.stderr


@pytest.mark.parametrize("lock", ["held", "asked"])
def test_the_search_for_libraries_hangs_no_forked_child(sandbox, lock):
    sandbox.zprof("run", "--sample", "off", "--", AUTO / "forks_in_loader", lock)


@pytest.mark.parametrize("loading", ["linked", "dlopen"])
def test_mpi_calls_keep_their_arguments_and_results(sandbox, loading):
    loader = f"import ctypes, sys; sys.exit(ctypes.CDLL('{AUTO}/uses_mpi.so').run_calls(2))"
    command = [AUTO / "uses_mpi"] if loading == "linked" else [sys.executable, "-c", loader]
    report, stderr = report_of(sandbox, *command, ZPROF_AUTO="mpi", RANK=3)
    zones = sorted(sandbox.trace().select("X"), key=lambda zone: zone["begin"])
    keys = ("bytes", "peer", "ranks", "sequence")
    assert [(zone["name"], *map(zone["args"].get, keys)) for zone in zones if zone["name"] != "MPI_Init"] == [
        ("MPI_Send", 80, 3, None, None),
        ("MPI_Send", 0, None, None, None),
        ("MPI_Send", 8 << 32, 2, None, None),
        ("MPI_Sendrecv", 8, 1, None, None),
        ("MPI_Alltoall", 64, None, 4, 1),
        ("MPI_Alltoall", 64, None, 4, 2),
    ]
    (rank,) = report["mpi"]
    assert (rank["rank"], rank["calls"], rank["bytes"], stderr) == (3, 6, (8 << 32) + 216, "")
    assert rank["total_ns"] == sum(zone["total_ns"] for zone in report["zones"] if zone["path"] != ["MPI_Init"])
    again = json.loads(sandbox.zprof("report", "--json", "trace.json").stdout)
    assert again["mpi"] == report["mpi"] and again["run"]["overhead_ns"] > 0


def test_time_in_mpi_outlives_retired_segments(sandbox):
    report, _ = report_of(
        sandbox, AUTO / "uses_mpi", 300_000, ZPROF_AUTO="mpi", ZPROF_MAX_SIZE="1M", ZPROF_OUTPUT="t.pftrace"
    )
    assert report["processes"][0]["retired"] > 0 and report["mpi"][0]["calls"] == 300_004


def test_mpi_is_not_found_where_it_is_not(sandbox):
    sandbox.run(AUTO / "seeks_mpi", ZPROF_AUTO="all")


@pytest.mark.parametrize("flags", [[], ["-I", "-X", "dev"]])
def test_collections_are_zones(sandbox, flags):
    assert_collections_are_zones(sandbox, sys.executable, *flags)


def test_the_setting_works_from_a_python_that_is_already_running(sandbox):
    program = "import gc, zprof; zprof.set_config('auto', 'gc'); zprof.mark('m'); gc.collect(1)"
    sandbox.run(sys.executable, "-c", program, LD_PRELOAD=None, **PYTHON)
    assert "gc (gen1)" in sandbox.trace().counts()


SHAPES = """
import ctypes, struct
torch, kept = ctypes.CDLL("./torch/lib/libtorch_cpu.so"), []
torch.begin.restype, torch.end.argtypes = ctypes.c_void_p, [ctypes.c_void_p]
def held(form, *values):
    kept.append(ctypes.create_string_buffer(struct.pack(form, *values)))
    return ctypes.addressof(kept[-1])
def tensor(kind, rows, columns, extra=0):
    return held("32xQ16x3Q72xQH", extra, 2, rows, columns, rows * columns, kind), 1
pair = held("4Q", 2, 5, 3, 5)
values = [*tensor(15, 8, 64), *tensor(6, 1, 1, extra=1), *tensor(4, 7, 7), held("16x2Q", pair, pair + 32), 14, 1, 10]
ctypes.c_void_p.in_dll(torch, "inputs").value = held("10Q", *values)
ctypes.c_size_t.in_dll(torch, "input_count").value = 5
for name in b"aten::convolution", b"aten::add", b"custom::op":
    torch.end(torch.begin(name, 0, False))
"""


@pytest.mark.parametrize(
    ("auto", "release", "expected"),
    [
        ("all,shapes", "2.14", ["bfloat16[8,64] - int64[7,7] [2,3] [1]", "bfloat16[8,64] - int64[7,7]", None]),
        ("all", "2.14", [None] * 3),
        ("shapes", "2.6", [None] * 3),
    ],
)
def test_shapes_come_only_when_asked_for(sandbox, auto, release, expected):
    install_torch(sandbox, f"\n__version__ = '{release}.0'")
    stderr = sandbox.run(sys.executable, "-c", SHAPES, ZPROF_AUTO=auto).stderr
    assert [zone["args"].get("inputs") for zone in sandbox.trace().select("X", cat="cpu_op")] == expected
    assert ("no shapes" in stderr) == (release == "2.6")


def test_kokkos_labels_are_zones_and_ask_for_no_fence(sandbox):
    assert sandbox.run(AUTO / "small_kokkos", ZPROF_AUTO="all").stdout == "libzprof.so flows"
    trace = sandbox.trace()
    assert trace.counts() == {"step": 1, "flux": 1, "Kokkos::deep_copy": 1, "energy": 1}
    assert trace.zone("Kokkos::deep_copy")["args"] == {"source": "kokkos", "bytes": 4096}


@pytest.mark.parametrize(
    ("variables", "tool"),
    [
        ({"ZPROF_AUTO": "torch,mpi,gc"}, "none"),
        ({"ZPROF_AUTO": "kokkos", "KOKKOS_TOOLS_LIBS": "./own.so"}, "seen own.so"),
        ({"ZPROF_AUTO": "kokkos", "KOKKOS_PROFILE_LIBRARY": "./own.so"}, "seen own.so"),
    ],
)
def test_kokkos_keeps_its_own_tool_or_none(sandbox, variables, tool):
    assert sandbox.run(AUTO / "small_kokkos", **variables).stdout == tool
