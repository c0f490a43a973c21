// Throws through zones, and records from static and thread-local destructors. Built without PIE.
#include <zprof.h>

#include <stdexcept>
#include <thread>

namespace
{
struct Recorded {
    const char *destructor_name;
    explicit Recorded(const char *name) noexcept : destructor_name(name)
    {
        ZPROF_ZONE("constructor");
    }
    ~Recorded()
    {
        zprof_zone_begin(destructor_name);
        zprof_zone_end();
    }
};

const Recorded global("static destructor");

void fail()
{
    ZPROF_ZONE("throws");
    throw std::runtime_error("expected");
}
} // namespace

int main()
{
    std::thread([] { thread_local const Recorded local("thread-local destructor"); }).join();
    try {
        ZPROF_ZONE("tries");
        fail();
    } catch (const std::runtime_error &) {
        ZPROF_ZONE("catches");
        return 0;
    }
    return 1;
}
