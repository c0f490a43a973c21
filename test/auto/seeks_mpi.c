/* Looks for MPI as programs that can do without it do, and fails if it finds any. */
#include <dlfcn.h>
#include <stddef.h>

int MPI_Init(int *, char ***) __attribute__((weak));
int MPI_Barrier(int) __attribute__((weak));

int main(void)
{
    return MPI_Init || MPI_Barrier || dlsym(RTLD_DEFAULT, "MPI_Allreduce") || dlsym(RTLD_DEFAULT, "PMPI_Send");
}
