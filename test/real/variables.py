"""What the tests and the benchmarks of real programs share. It needs no pytest."""

import os
from pathlib import Path

ENVIRONMENTS = Path(os.environ.get("ZPROF_TEST_ENVS", Path(__file__).parents[2] / "build/deps/real")).resolve()

# For Open MPI: on loopback and shared memory alone, as any user, with more ranks than cores.
OPEN_MPI_VARIABLES = {
    "OMPI_ALLOW_RUN_AS_ROOT": 1,
    "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": 1,
    "OMPI_MCA_plm": "isolated",
    "OMPI_MCA_ess_singleton_isolated": 1,
    "OMPI_MCA_oob_tcp_if_include": "lo",
    "OMPI_MCA_pml": "ob1",
    "OMPI_MCA_btl": "self,vader",
    "OMPI_MCA_mpi_yield_when_idle": 1,
    "OMPI_MCA_rmaps_base_oversubscribe": 1,
}
