/* A library that records in a fork handler, which it registers before zprof's constructor has run. */
#include <zprof.h>

#include <pthread.h>

static void reset_in_child(void)
{
    zprof_zone_begin("fork handler");
    zprof_zone_end();
}

__attribute__((constructor)) static void register_handler(void)
{
    pthread_atfork(NULL, NULL, reset_in_child);
}
