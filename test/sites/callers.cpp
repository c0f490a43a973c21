/* Calls the probe from several kinds of place. The tests find the lines by their comments. */
#include <atomic>
#include <cstdio>
#include <cstdlib>
#include <dlfcn.h>
#include <string>
#include <sys/wait.h>
#include <thread>
#include <unistd.h>

extern "C" void probe_keep();
extern "C" unsigned probe_capture();
extern "C" void probe_capture_held();
extern "C" bool probe_is_holding();
extern "C" void probe_release();

static volatile int after_call; /* a store to it prevents a tail call */

namespace physics
{
inline __attribute__((always_inline)) void inlined()
{
    probe_keep(); // site: inlined
    after_call = 1;
}

template <typename T> __attribute__((noinline)) void upload(T value)
{
    probe_keep(); // site: upload
    inlined();    // site: caller of inlined
    after_call = value;
}
} // namespace physics

extern "C" __attribute__((noinline)) void cudaCheckedCopy()
{
    probe_keep(); // site: named like the API
    after_call = 2;
}

__attribute__((noinline)) static void descend(int depth)
{
    depth ? descend(depth - 1) : probe_keep();
    after_call = depth;
}

static void call_plugins(char **paths)
{
    for (; *paths; paths++) {
        void *plugin = dlopen(*paths, RTLD_NOW);
        reinterpret_cast<void (*)()>(dlsym(plugin, "plugin_run"))();
        dlclose(plugin);
    }
}

/* A child must inherit neither zprof's lock nor the loader's. */
static int fork_while_capturing(const char *plugin)
{
    std::atomic<bool> done{false};
    probe_capture();
    std::thread busy([&] {
        while (!done)
            probe_capture();
    });
    int status = 0;
    for (int round = 0; round < 50 && !status; round++) {
        if (fork() == 0) {
            alarm(20);
            _exit(!probe_capture() || !dlopen(plugin, RTLD_NOW));
        }
        wait(&status);
    }
    done = true;
    busy.join();
    return status != 0;
}

/* Its capture is held up inside the dictionary, until the other thread's has ended. */
static int capture_in_parallel()
{
    probe_capture();
    std::thread held(probe_capture_held);
    while (!probe_is_holding())
        usleep(1000);
    alarm(20);
    bool has_site = probe_capture();
    probe_release();
    held.join();
    return !has_site;
}

static unsigned latest_site;

static void capture_on_a_thread()
{
    std::thread([] { latest_site = probe_capture(); }).join();
}

/* The program's own fork handler, registered first, runs after zprof's and waits for a thread that copies. */
static int capture_during_fork()
{
    pthread_atfork(capture_on_a_thread, nullptr, nullptr);
    capture_on_a_thread();
    latest_site = 0;
    alarm(20);
    if (fork() == 0)
        _exit(0);
    wait(nullptr);
    return !latest_site;
}

int main(int, char **arguments)
{
    std::string scenario = arguments[1];
    if (scenario == "fork")
        return fork_while_capturing(arguments[2]);
    if (scenario == "parallel")
        return capture_in_parallel();
    if (scenario == "during-fork")
        return capture_during_fork();
    if (scenario == "plugins") {
        call_plugins(arguments + 2);
    } else {
        physics::upload(1);
        cudaCheckedCopy();
        descend(100);
    }
    /* Files that change between the run and the export. */
    if (const char *from = getenv("RENAME_FROM"))
        return rename(from, getenv("RENAME_TO"));
    return 0;
}
