/* What the hooks ask of MPI, without its header. A handle is a pointer in Open MPI and an int in MPICH, so each
 * travels as a word. MPI aborts on a null handle, and these never pass it one. */
#pragma once

#include "core/exports.h"

/* The members of one or more communicators. */
struct mpi_group {
    uint32_t id; /* the same on all of them */
    uint32_t ranks;
    uint64_t collectives;
};

/* False if it is of neither family. */
bool mpi_library_use(const struct exports *library);
bool mpi_is_in_place(long buffer);
/* 0 if it is not known. */
uint64_t mpi_type_size(long type);
/* NULL for an intercommunicator, and once there are too many groups. */
struct mpi_group *mpi_group_of(long communicator);
