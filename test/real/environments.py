"""The large programs that test/real runs. Each is installed at its first use, into a folder of its own.

ZPROF_TEST_ENVS names the folder that holds them (build/deps/real by default). One that is there is used as it is.
"""

import os
import shutil
import subprocess
import sys

import pytest
from harness import clean_environment
from real.variables import ENVIRONMENTS
from real.variables import OPEN_MPI_VARIABLES as OPEN_MPI_VARIABLES

MAY_INSTALL = "ZPROF_TEST_INSTALL" in os.environ  # `make test-real` sets it

TORCH_RELEASES = ["torch-2.11", "torch-2.13", "torch"]
FROM_PYPI = {
    "torch": ["torch", "transformers", "numpy", "nvtx", "py-spy"],  # NCCL comes with it
    "torch-2.11": ["torch==2.11.*", "numpy"],
    "torch-2.13": ["torch==2.13.*", "numpy"],
    "runtimes": ["numba", "warp-lang", "gevent", "pennylane-lightning-kokkos"],
    "ovphysx": ["ovphysx", "physx-usd-schemas", "newton-usd-schemas", "numpy"],
}
FROM_CONDA_FORGE = {
    "mpich": ["mpich"],
    **{f"python-3.{minor}": [f"python=3.{minor}"] for minor in range(8, 16)},
    **{f"python-3.{minor}t": [f"python-freethreading=3.{minor}"] for minor in (13, 14)},
}


def install(name, folder):
    if name in FROM_PYPI:
        commands = [
            [sys.executable, "-m", "venv", folder],
            [folder / "bin/pip", "install", "--quiet", *FROM_PYPI[name]],
        ]
    else:
        commands = [
            [program("micromamba"), "create", "-qy", "-p", folder, "-c", "conda-forge", *FROM_CONDA_FORGE[name]]
        ]
    shutil.rmtree(folder, ignore_errors=True)
    for command in commands:
        subprocess.run(command, env=clean_environment(), check=True)
    (folder / "ready").touch()


def environment(name):
    """The folder of one of the environments above."""
    folder = ENVIRONMENTS / name
    if not (folder / "ready").exists():
        if not MAY_INSTALL:
            pytest.skip(f"{name} is not in {ENVIRONMENTS}; `make test-real` installs it")
        install(name, folder)
    return folder


def python(name):
    return environment(name) / "bin/python"


def program(name):
    """One from the system's packages."""
    return shutil.which(name) or pytest.skip(f"{name} is not on PATH")
