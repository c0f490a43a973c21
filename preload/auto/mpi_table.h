/* The MPI calls that become zones. A number is a place among the call's arguments.
 *
 *     PLAIN(name)                                        only its time
 *     MESSAGE(name, count, type, peer)                   point to point, or one-sided
 *     COLLECTIVE(name, twin, size, count, type, comm)    `twin` is the form that does not block */
#pragma once

// clang-format off
#define MPI_TABLE(PLAIN, MESSAGE, COLLECTIVE) \
    PLAIN(Init) PLAIN(Init_thread) PLAIN(Finalize) \
    PLAIN(Comm_create) PLAIN(Comm_dup) PLAIN(Comm_split) PLAIN(Comm_split_type) PLAIN(Cart_create) \
    PLAIN(Probe) PLAIN(Iprobe) PLAIN(Mprobe) PLAIN(Improbe) PLAIN(Start) PLAIN(Startall) \
    PLAIN(Wait) PLAIN(Waitall) PLAIN(Waitany) PLAIN(Waitsome) PLAIN(Test) PLAIN(Testall) PLAIN(Testany) PLAIN(Testsome) \
    PLAIN(Neighbor_allgather) PLAIN(Neighbor_allgatherv) PLAIN(Neighbor_alltoall) PLAIN(Neighbor_alltoallv) \
    PLAIN(Neighbor_alltoallw) \
    PLAIN(Win_fence) PLAIN(Win_flush) PLAIN(Win_flush_all) PLAIN(Win_lock) PLAIN(Win_unlock) PLAIN(Win_complete) \
    PLAIN(Win_wait) \
    MESSAGE(Send, 1, 2, 3) MESSAGE(Bsend, 1, 2, 3) MESSAGE(Rsend, 1, 2, 3) MESSAGE(Ssend, 1, 2, 3) \
    MESSAGE(Isend, 1, 2, 3) MESSAGE(Ibsend, 1, 2, 3) MESSAGE(Irsend, 1, 2, 3) MESSAGE(Issend, 1, 2, 3) \
    MESSAGE(Recv, 1, 2, 3) MESSAGE(Irecv, 1, 2, 3) MESSAGE(Mrecv, 1, 2, NOWHERE) MESSAGE(Imrecv, 1, 2, NOWHERE) \
    MESSAGE(Sendrecv, 1, 2, 3) MESSAGE(Sendrecv_replace, 1, 2, 3) \
    MESSAGE(Put, 1, 2, 3) MESSAGE(Get, 1, 2, 3) MESSAGE(Accumulate, 1, 2, 3) \
    COLLECTIVE(Barrier, Ibarrier, NO_SIZE, NOWHERE, NOWHERE, 0) \
    COLLECTIVE(Bcast, Ibcast, ONE_COUNT, 1, 2, 4) \
    COLLECTIVE(Reduce, Ireduce, ONE_COUNT, 2, 3, 6) \
    COLLECTIVE(Allreduce, Iallreduce, ONE_COUNT, 2, 3, 5) \
    COLLECTIVE(Scan, Iscan, ONE_COUNT, 2, 3, 5) \
    COLLECTIVE(Exscan, Iexscan, ONE_COUNT, 2, 3, 5) \
    COLLECTIVE(Gather, Igather, UNLESS_IN_PLACE, 1, 2, 7) \
    COLLECTIVE(Gatherv, Igatherv, UNLESS_IN_PLACE, 1, 2, 8) \
    COLLECTIVE(Scatter, Iscatter, UNLESS_IN_PLACE, 4, 5, 7) \
    COLLECTIVE(Scatterv, Iscatterv, UNLESS_IN_PLACE, 5, 6, 8) \
    COLLECTIVE(Allgather, Iallgather, COUNT_EACH, 4, 5, 6) \
    COLLECTIVE(Allgatherv, Iallgatherv, COUNTS, 4, 6, 7) \
    COLLECTIVE(Alltoall, Ialltoall, COUNT_EACH, 4, 5, 6) \
    COLLECTIVE(Alltoallv, Ialltoallv, COUNTS, 5, 7, 8) \
    COLLECTIVE(Alltoallw, Ialltoallw, NO_SIZE, NOWHERE, NOWHERE, 8) \
    COLLECTIVE(Reduce_scatter, Ireduce_scatter, COUNTS, 2, 3, 5) \
    COLLECTIVE(Reduce_scatter_block, Ireduce_scatter_block, COUNT_EACH, 2, 3, 5)
// clang-format on
