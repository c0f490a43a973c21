/* How a reader knows the zones that ZPROF_AUTO makes. docs/auto.md describes them. */
#pragma once

#include "core/records.h"

/* Categories of labels in the default domain. They are on disk, and lie far from those that programs give to NVTX. */
#define CATEGORY_OPERATOR 0xffff7a01U        /* PyTorch's operators and backward functions: its profiler's cpu_op */
#define CATEGORY_RECORD_FUNCTION 0xffff7a02U /* the ranges of its record_function, such as the optimizer's step */
#define CATEGORY_MPI 0xffff7a03U
#define CATEGORY_COLLECTOR 0xffff7a04U
#define CATEGORY_KOKKOS 0xffff7a05U

/* The arguments of MPI's zones. The last three are on blocking collectives within one group alone. */
#define MPI_ARGUMENT_BYTES "bytes"
#define MPI_ARGUMENT_PEER "peer"
#define MPI_ARGUMENT_COMMUNICATOR "communicator" /* the same on all ranks that take part */
#define MPI_ARGUMENT_RANKS "ranks"               /* how many do; 0 if another tool did not say */
#define MPI_ARGUMENT_SEQUENCE "sequence"         /* counts the communicator's collectives, recorded or not */

/* The value of ZPROF_AUTO that gives zones from this shared library: "torch", "mpi" or NULL. */
const char *auto_source_of(const char *path);

/* The marks in which PyTorch's profiler tells of its tensors, and their arguments. zprof's own are the same, with a
 * line. */
#define TENSOR_MARK "[memory]"
#define TENSOR_FAILURE_MARK "[OutOfMemory]"
enum tensor_key {
    TENSOR_BYTES,
    TENSOR_ALLOCATED,
    TENSOR_RESERVED,
    TENSOR_DEVICE_TYPE,
    TENSOR_DEVICE,
    TENSOR_ADDRESS,
    TENSOR_LINE,
    TENSOR_KEYS
};
#define TENSOR_KEY_NAMES                                                                         \
    {                                                                                            \
        "Bytes", "Total Allocated", "Total Reserved", "Device Type", "Device Id", "Addr", "Line" \
    }
#define TENSOR_ON_CPU 0
