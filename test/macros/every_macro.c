/* Uses every macro. The tests compile it as C, C++ and CUDA. It prints how many arguments were evaluated. */
#ifdef WITH_CUDART
#include <cuda_profiler_api.h>
#endif
#include <pthread.h>
#include <stdio.h>
#include <zprof_profile.h>

static int evaluated;

static const char *counted(const char *name)
{
    evaluated++;
    return name;
}

static void *work(void *name)
{
    PROFILE_NAME_THREAD((const char *)name);
    PROFILE_RANGE("on worker", PROFILE_TEAL);
    return NULL;
}

#ifdef __CUDACC__
__host__ __device__
#endif
    static int
    leave_early(int early)
{
    ZPROF_ZONE("literal");
    // clang-format off
    PROFILE_RANGE("first", PROFILE_BLUE); PROFILE_RANGE("second", PROFILE_BLUE);
    // clang-format on
    if (early)
        return 1;
    PROFILE_MARK("not reached", 0);
    return 0;
}

#ifdef __CUDACC__
__global__ void kernel(int *out)
{
    *out = leave_early(1);
}
#endif

static void leave_by_exception(void)
{
#ifdef __cplusplus
    try {
        PROFILE_RANGE("thrown through", PROFILE_RED);
        throw 1;
    } catch (int) {
    }
#endif
}

int main(void)
{
    char worker_name[] = "worker";
    int only_for_profiling = PROFILE_ORANGE;
    pthread_t worker;

    PROFILE_INITIALIZE();
    PROFILE_MAIN_THREAD();
    PROFILE_MARK("before start", PROFILE_GREEN);
    PROFILE_START();
    PROFILE_PUSH_RANGE(counted("pushed"), only_for_profiling);
    leave_early(1);
    leave_by_exception();
    if (evaluated >= 0)
        PROFILE_MARK(counted("wrapped"), PROFILE_WHITE + 1);
    else
        PROFILE_MARK("not reached", -1);
    PROFILE_STREAM_SYNC_PRETTY(NULL);
    PROFILE_POP_RANGE();
    pthread_create(&worker, NULL, work, worker_name);
    pthread_join(worker, NULL);
    PROFILE_STOP();
    PROFILE_MARK("after stop", PROFILE_GREEN);
    printf("%d\n", evaluated);
    return 0;
}
