/* Prints the least nanoseconds of a send to nobody, and of a reduction on one rank. */
#include <mpi.h>
#include <stdio.h>

#define CALLS 2000
#define BATCHES 100

int main(void)
{
    MPI_Init(NULL, NULL);
    for (int reduces = 0; reduces < 2; reduces++) {
        double least = 1, value = 1, sum;
        for (int batch = 0; batch < BATCHES; batch++) {
            double began = MPI_Wtime();
            for (int call = 0; call < CALLS; call++) {
                if (reduces)
                    MPI_Allreduce(&value, &sum, 1, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
                else
                    MPI_Send(&value, 1, MPI_DOUBLE, MPI_PROC_NULL, 0, MPI_COMM_WORLD);
            }
            double taken = MPI_Wtime() - began;
            least = taken < least ? taken : least;
        }
        printf("%f\n", least / CALLS * 1e9);
    }
    return MPI_Finalize();
}
