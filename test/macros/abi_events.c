/* One event of each kind through the C ABI, and a range of the program's own through NVTX. */
#include <nvtx3/nvToolsExt.h>
#include <pthread.h>
#include <zprof.h>

static void *end_range(void *range)
{
    zprof_thread_name("finisher");
    zprof_range_end(*(uint64_t *)range);
    return NULL;
}

int main(void)
{
    errno = EDOM;
    zprof_root_begin("frame");
    {
        ZPROF_ZONE("zone");
        zprof_mark_color("mark", 0xff102030);
    }
    zprof_zone_end();
    int status = errno != EDOM;

    nvtxRangePushA("the program's own");
    nvtxRangePop();

    uint64_t early = zprof_range_begin("early"), late = zprof_range_begin("late");
    pthread_t thread;
    pthread_create(&thread, NULL, end_range, &early);
    pthread_join(thread, NULL);
    zprof_range_end(late);
    return status;
}
