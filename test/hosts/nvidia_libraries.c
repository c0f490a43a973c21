/* Calls NCCL and cuBLAS, which emit NVTX ranges even where there is no GPU. */
#include <dlfcn.h>
#include <stddef.h>

#define CALLS 3

int main(void)
{
    void *nccl = dlopen("libnccl.so.2", RTLD_NOW), *cublas = dlopen("libcublas.so.13", RTLD_NOW);
    if (!nccl || !cublas)
        return 77;
    int (*group_start)(void) = dlsym(nccl, "ncclGroupStart"), (*group_end)(void) = dlsym(nccl, "ncclGroupEnd");
    int (*create)(void **) = dlsym(cublas, "cublasCreate_v2");
    for (int call = 0; call < CALLS; call++) {
        void *handle = NULL;
        group_start();
        group_end();
        create(&handle);
    }
    return 0;
}
