/* Calls small_mpi.c, and fails if an argument or a result goes astray. */
#include <stddef.h>
#include <stdlib.h>

enum { WORLD = 0x44000000, DOUBLE = 0x4c00080b, NO_TYPE = 0x0c000000 };

int MPI_Init(int *started);
int MPI_Send(void *, int, int, int, int, int);
int MPI_Send_c(void *, long, int, int, int, int);
int MPI_Sendrecv(void *, int, int, int, int, void *, int, int, int, int, int, int *);
int MPI_Alltoall(void *, int, int, void *, int, int, int);

int run_calls(int rounds)
{
    int status = 0, faults = MPI_Init(&status);
    faults += MPI_Send(NULL, 10, DOUBLE, 3, 41, WORLD) != 41;
    faults += MPI_Send(NULL, 10, NO_TYPE, -1, 0, WORLD);
    faults += MPI_Send_c(NULL, 1L << 32, DOUBLE, 2, 0, WORLD);
    faults += MPI_Sendrecv(NULL, 1, DOUBLE, 1, 0, NULL, 1, DOUBLE, 1, 42, WORLD, &status) + (status != 42);
    for (int round = 0; round < rounds; round++)
        faults += MPI_Alltoall((void *)-1, 0, NO_TYPE, NULL, 2, DOUBLE, WORLD);
    return faults;
}

int main(int count, char **arguments)
{
    return run_calls(count > 1 ? (int)strtol(arguments[1], NULL, 10) : 2);
}
