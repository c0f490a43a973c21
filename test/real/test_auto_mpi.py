"""ZPROF_AUTO=mpi on Open MPI and MPICH."""

import json
import subprocess
import sys
from collections import Counter
from pathlib import Path

import pytest
from real.environments import OPEN_MPI_VARIABLES, environment, program

HERE = Path(__file__).parent
VARIABLES = {**OPEN_MPI_VARIABLES, "UCX_TLS": "self,sm", "FI_PROVIDER": "shm"}
CALLS = {"MPI_Allreduce": 20, "MPI_Barrier": 4, "MPI_Comm_split": 4}
CALLS |= dict.fromkeys(["MPI_Irecv", "MPI_Send", "MPI_Wait", "MPI_Sendrecv", "MPI_Gather", "MPI_Allgatherv"], 2)
CALLS |= dict.fromkeys(["MPI_Alltoall", "MPI_Finalize"], 2)
FORTRAN = """
program reduce
    use mpi
    integer :: error, total
    call MPI_Init(error)
    call MPI_Allreduce(1, total, 1, MPI_INTEGER, MPI_SUM, MPI_COMM_WORLD, error)
    call MPI_Finalize(error)
end program
"""
OTHER_TOOL = """
#include <unistd.h>
int PMPI_Allreduce(long, long, long, long, long, long);
int MPI_Allreduce(long a, long b, long c, long d, long e, long f)
{
    return write(1, "+", 1) == 1 ? PMPI_Allreduce(a, b, c, d, e, f) : -1;
}
"""
LAMMPS_INPUT = """
lattice sc 0.8
region all block 0 8 0 8 0 8
create_box 1 all
create_atoms 1 box
mass * 1
pair_style lj/cut 2
pair_coeff * * 1 1
fix 1 all nve
run 30
"""


@pytest.fixture(params=["openmpi", "mpich"])
def mpi(request):
    """The flags that build a program, and the launcher of two ranks."""
    if request.param == "openmpi":
        flags = subprocess.check_output([program("mpicc.openmpi"), "--showme"], text=True).split()[1:]
        return flags, [program("mpirun.openmpi"), "-n", "2"]
    folder = environment("mpich")
    flags = [f"-I{folder}/include", f"-L{folder}/lib", f"-Wl,-rpath,{folder}/lib", "-lmpi"]
    return flags, [folder / "bin/mpiexec", "-launcher", "fork", "-hosts", "127.0.0.1", "-n", "2"]


def profile(sandbox, *command):
    arguments = ["run", "--auto", "mpi", "-o", "trace.json", "--report", "report.json", "--", *command]
    result = sandbox.zprof(*arguments, **VARIABLES)
    return result, json.loads((sandbox.directory / "report.json").read_text())


def mpi_zones(sandbox):
    return [event for event in sandbox.trace().zones() if event["name"].startswith("MPI_")]


def argument_of(zones, name, key):
    return [zone["args"].get(key) for zone in zones if zone["name"] == name]


@pytest.mark.parametrize("linking", ["lazy", "now", "fixed", "dlopen"])
def test_calls_are_zones_with_their_sizes(sandbox, mpi, linking):
    flags, launcher = mpi
    more = {"now": ["-fno-plt", "-Wl,-z,now"], "fixed": ["-fno-pic", "-no-pie"], "dlopen": ["-shared", "-fPIC"]}
    build = ["cc", HERE / "mpi_calls.c", "-o", sandbox.directory / "app", *more.get(linking, []), *flags]
    subprocess.run(build, check=True)
    loader = [sys.executable, "-c", "import ctypes; ctypes.CDLL('./app').run_calls()"]
    result, report = profile(sandbox, *launcher, *(loader if linking == "dlopen" else ["./app"]))
    assert result.stdout.split() == ["3", "3"]

    zones = mpi_zones(sandbox)
    assert Counter(zone["name"] for zone in zones if zone["name"] != "MPI_Init") == CALLS
    sizes = {"MPI_Send": 800, "MPI_Irecv": 800, "MPI_Sendrecv": 12, "MPI_Allgatherv": 72, "MPI_Alltoall": 32}
    assert {name: argument_of(zones, name, "bytes") for name in sizes} == {name: [sizes[name]] * 2 for name in sizes}
    assert Counter(argument_of(zones, "MPI_Gather", "bytes")) == {40: 1, None: 1}
    assert sorted(argument_of(zones, "MPI_Send", "peer")) == [0, 1]
    assert sorted(argument_of(zones, "MPI_Barrier", "ranks")) == [1, 1, 2, 2]
    assert sorted(Counter(argument_of(zones, "MPI_Barrier", "communicator")).values()) == [1, 1, 2]
    assert Counter(argument_of(zones, "MPI_Allreduce", "sequence")) == dict.fromkeys(range(4, 14), 2)

    ranks = {rank["rank"]: rank for rank in report["mpi"]}
    assert ranks[0]["calls"] == ranks[1]["calls"] == 21
    assert ranks[0]["collective_ns"] > 0.4e9 and ranks[1]["share"] < ranks[0]["share"] <= 1
    assert report["suggestions"] == [] and report["straggler"]["rank"] == 1


def test_fortran(sandbox):
    (sandbox.directory / "reduce.f90").write_text(FORTRAN)
    subprocess.run([program("mpifort.openmpi"), "reduce.f90", "-o", "app"], cwd=sandbox.directory, check=True)
    profile(sandbox, program("mpirun.openmpi"), "-n", "2", "./app")
    assert argument_of(mpi_zones(sandbox), "MPI_Allreduce", "bytes") == [4, 4]


def test_when_it_is_off_the_last_line_gives_the_flag(sandbox, mpi):
    flags, launcher = mpi
    subprocess.run(["cc", HERE / "mpi_calls.c", "-o", sandbox.directory / "app", *flags], check=True)
    result = sandbox.zprof("run", "--auto", "off", "--", *launcher, "./app", **VARIABLES)
    assert result.stderr.splitlines()[-1].endswith("--auto mpi")


def test_lammps_has_as_many_zones_as_another_tool_sees_calls(sandbox):
    (sandbox.directory / "tool.c").write_text(OTHER_TOOL)
    (sandbox.directory / "in.lj").write_text(LAMMPS_INPUT)
    subprocess.run(["cc", "-shared", "-fPIC", "tool.c", "-o", "tool.so"], cwd=sandbox.directory, check=True)
    lammps = f"LD_PRELOAD=./tool.so:$LD_PRELOAD exec {program('lmp')} -in in.lj -log none -screen none"
    result, report = profile(sandbox, program("mpirun.openmpi"), "-n", "2", "sh", "-c", lammps)
    calls = sum(zone["calls"] for zone in report["zones"] if zone["path"][-1] == "MPI_Allreduce")
    assert calls == result.stdout.count("+") > 20 and len(report["mpi"]) == 2
