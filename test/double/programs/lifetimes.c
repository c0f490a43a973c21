/* Scenarios that differ in how the process, the device or the profiler starts and ends. */
#include "test/double/programs/scenarios.h"

#include <dlfcn.h>
#include <sys/wait.h>
#include <unistd.h>

static void *required_symbol(void *library, const char *name)
{
    void *symbol = dlsym(library, name);
    if (!symbol) {
        fprintf(stderr, "%s is missing\n", name);
        exit(1);
    }
    return symbol;
}

void scenario_pending(const char *unused)
{
    launch_batch("finished", 3);
    RANGE("pending") {
        launch(INTEGRATE, NULL, 3600000 * MS);
        launch(REDUCE, NULL, 100 * US);
    }
}

void scenario_quick_exit(const char *unused)
{
    launch_batch("finished", 3);
    _exit(0);
}

void scenario_reset(const char *unused)
{
    void *data;
    CHECK(cudaMalloc(&data, MIB));
    launch_batch("before", 3);
    CHECK(cudaDeviceReset());
    launch_batch("after", 2);
    CHECK(cudaDeviceReset());
}

void scenario_fork(const char *unused)
{
    launch_batch("before", 3);
    pid_t child = fork();
    if (child == 0) {
        RANGE("child")
            CHECK(cudaDeviceSynchronize() != cudaErrorInitializationError);
        exit(0);
    }
    int status;
    CHECK(waitpid(child, &status, 0) != child);
    CHECK(status);
    launch_batch("after", 2);
}

void scenario_sleep(const char *unused)
{
    launch_batch("finished", 10);
    RANGE("asleep") {
        puts("ready");
        fflush(stdout);
        sleep(60);
    }
}

/* NVTX has no part in this: its first call would settle, before the library is there, that no tool listens. */
void scenario_late(const char *library_path)
{
    for (int i = 0; i < 3; i++)
        launch(SAXPY, NULL, 100 * US);
    CHECK(cudaDeviceSynchronize());

    void *library = library_path ? dlopen(library_path, RTLD_NOW | RTLD_LOCAL) : NULL;
    CHECK(library == NULL);
    int (*set_config)(const char *, const char *) = required_symbol(library, "zprof_set_config");
    void *(*instance_create)(void) = required_symbol(library, "zprof_instance_create");
    void (*instance_destroy)(void *) = required_symbol(library, "zprof_instance_destroy");
    void (*zone_begin)(const char *) = required_symbol(library, "zprof_zone_begin");
    void (*zone_end)(void) = required_symbol(library, "zprof_zone_end");

    CHECK(set_config("backend", "trace"));
    void *instance = instance_create();
    zone_begin("late");
    for (int i = 0; i < 5; i++)
        launch(REDUCE, NULL, 200 * US);
    zone_end();
    CHECK(cudaDeviceSynchronize());
    instance_destroy(instance);
}

void scenario_profiler_api(const char *unused)
{
    launch_batch("before", 2);
    CHECK(cudaProfilerStart());
    launch_batch("captured", 3);
    CHECK(cudaProfilerStop());
    launch_batch("after", 4);
}

void scenario_clock_step(const char *seconds)
{
    void (*step)(long) = required_symbol(RTLD_DEFAULT, "fake_clock_step");
    launch_batch("before", 3);
    usleep(300000);
    step(seconds ? strtol(seconds, NULL, 10) : 3600);
    usleep(300000);
    launch_batch("after", 2);
}
