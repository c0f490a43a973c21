/* MPI calls of known sizes on two ranks, of which rank 1 comes late to every reduction. */
#include <mpi.h>
#include <stdio.h>
#include <unistd.h>

int run_calls(void);

int run_calls(void)
{
    int rank;
    static double values[1000], more[1000];
    MPI_Init(NULL, NULL);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);

    MPI_Request request;
    MPI_Irecv(more, 100, MPI_DOUBLE, 1 - rank, 0, MPI_COMM_WORLD, &request);
    MPI_Send(values, 100, MPI_DOUBLE, 1 - rank, 0, MPI_COMM_WORLD);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    MPI_Sendrecv(values, 3, MPI_INT, 1 - rank, 1, more, 3, MPI_INT, 1 - rank, 1, MPI_COMM_WORLD, MPI_STATUS_IGNORE);

    /* What MPI says that it ignores may be anything. */
    MPI_Gather(rank ? values : MPI_IN_PLACE, 5, rank ? MPI_DOUBLE : MPI_DATATYPE_NULL, more, 5,
               rank ? MPI_DATATYPE_NULL : MPI_DOUBLE, 0, MPI_COMM_WORLD);
    MPI_Allgatherv(MPI_IN_PLACE, 0, MPI_DATATYPE_NULL, more, (int[]){2, 7}, (int[]){0, 2}, MPI_DOUBLE, MPI_COMM_WORLD);
    MPI_Alltoall(values, 4, MPI_FLOAT, more, 4, MPI_FLOAT, MPI_COMM_WORLD);

    /* The second may get the handle of the first. */
    for (int is_alone = 0; is_alone < 2; is_alone++) {
        MPI_Comm part;
        MPI_Comm_split(MPI_COMM_WORLD, is_alone ? rank : 0, 0, &part);
        MPI_Barrier(part);
        MPI_Comm_free(&part);
    }

    double sum = 0;
    for (int step = 0; step < 10; step++) {
        usleep(rank ? 50000 : 0);
        MPI_Allreduce(&(double){rank + 1}, &sum, 1, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
    }
    MPI_Finalize();
    printf("%g\n", sum);
    return 0;
}

int main(void)
{
    return run_calls();
}
