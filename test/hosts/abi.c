/* Uses the C ABI, well and badly. */
#include "test/hosts/scenario.h"

#include <errno.h>
#include <math.h>

static void *end_range(void *range)
{
    zprof_thread_name("helper");
    ZPROF_ZONE("on helper");
    zprof_range_end(*(uint64_t *)range);
    return NULL;
}

static void everything(void)
{
    errno = EDOM;
    zprof_set_metadata("model_path", "first");
    zprof_set_metadata("model_path", "robot.usd");
    zprof_root_begin("frame");
    {
        ZPROF_ZONE("scoped");
        char name[] = "changing";
        zprof_zone_begin(name);
        name[0] = 'X';
        zprof_mark("mark");
        zprof_zone_end();
    }
    zprof_zone_begin_color("red", 0xffff0000);
    zprof_zone_end();
    zprof_counter("load", 0.25);
    zprof_counter("load", NAN);
    CHECK(errno == EDOM);
    uint64_t range = zprof_range_begin("request");
    pthread_join(start_thread(end_range, &range), NULL);
    zprof_zone_end();
    puts("done");
}

static void absent(void)
{
    CHECK(!zprof_instance_create() && zprof_set_config("backend", "trace") == -ENOSYS && !zprof_get_config("backend"));
    CHECK(zprof_flush() == 0 && !zprof_report_json() && !dlerror());
    everything();
}

static void timed(void)
{
    struct timespec outer_begin, inner_begin, inner_end, outer_end;
    zprof_mark("first");
    clock_gettime(CLOCK_MONOTONIC, &outer_begin);
    zprof_zone_begin("sleep");
    clock_gettime(CLOCK_MONOTONIC, &inner_begin);
    sleep_ms(50);
    clock_gettime(CLOCK_MONOTONIC, &inner_end);
    zprof_zone_end();
    clock_gettime(CLOCK_MONOTONIC, &outer_end);
    printf("%ld %ld\n", (inner_end.tv_sec - inner_begin.tv_sec) * 1000000000 + inner_end.tv_nsec - inner_begin.tv_nsec,
           (outer_end.tv_sec - outer_begin.tv_sec) * 1000000000 + outer_end.tv_nsec - outer_begin.tv_nsec);
}

static void instances(void)
{
    zones("before any backend", 1);
    CHECK(zprof_set_config("backend", " Trace ") == 0 && zprof_set_config("output", "from-code.json") == 0);
    CHECK(zprof_set_config("colour", "red") == -EINVAL && zprof_set_config("overflow", "spill") == -EINVAL);
    zprof_instance *first = zprof_instance_create(), *second = zprof_instance_create();
    CHECK(first && second && zprof_set_config("backend", "none") == -EBUSY);
    const char *output = zprof_get_config("output");
    printf("%s %s\n", zprof_get_config("backend"), output);
    zones("first life", 2);
    zprof_instance_destroy(first);
    CHECK(access(output, F_OK) != 0);
    zprof_instance_destroy(second);
    CHECK(rename(output, "at-destruction.json") == 0);
    zprof_instance_destroy(second);
    zones("afterwards", 3);
}

static void bound_to_none(void)
{
    zprof_instance *instance = zprof_instance_create();
    CHECK(zprof_set_config("backend", "trace") == -EBUSY && strcmp(zprof_get_config("backend"), "none") == 0);
    zones("lost", 1);
    zprof_instance_destroy(instance);
}

static void instance_cycles(void)
{
    for (long cycle = 0; cycle < number_argument(0); cycle++) {
        zprof_instance *instance = zprof_instance_create();
        zones("cycle", 200);
        zprof_instance_destroy(instance);
    }
}

static void flushed(void)
{
    zones("early", 1);
    zprof_zone_begin("open");
    CHECK(zprof_flush() == 0 && rename("trace.json", "flushed.json") == 0);
    zprof_zone_end();
}

static void flushed_and_more(void)
{
    zones("early", 1);
    CHECK(zprof_flush() == 0);
    zones("late", 1);
}

static void named(void)
{
    for (char **name = arguments; *name; name++) {
        zones(*name, 1);
        zprof_mark(*name);
        zprof_counter(*name, 1);
        zprof_range_end(zprof_range_begin(*name));
        zprof_thread_name(*name);
        zprof_set_metadata(*name, *name);
    }
}

static void null_names(void)
{
    zones(NULL, 1);
    zprof_mark(NULL);
    zprof_counter(NULL, 1);
    zprof_thread_name(NULL);
    zprof_set_metadata(NULL, NULL);
    CHECK(zprof_set_config(NULL, NULL) == -EINVAL && !zprof_get_config(NULL));
}

static void nested(void)
{
    for (long level = 0; level < number_argument(0); level++)
        zprof_zone_begin("level");
    for (long level = 0; level < number_argument(0); level++)
        zprof_zone_end();
    zones("after", 1);
}

static void unmatched(void)
{
    zprof_zone_end();
    zones("matched", 1);
    zprof_zone_end();
    zprof_range_end(12345);
}

static void *record_pairs(void *unused)
{
    for (long pair = 0; pair < number_argument(1); pair++) {
        ZPROF_ZONE("outer");
        ZPROF_ZONE("inner");
    }
    return unused;
}

/* THREADS PAIRS */
static void busy(void)
{
    pthread_t threads[16] = {0};
    for (long index = 0; index < number_argument(0); index++)
        threads[index] = start_thread(record_pairs, NULL);
    for (long index = 0; index < number_argument(0); index++)
        pthread_join(threads[index], NULL);
}

static pthread_barrier_t barrier;

static void *wait_in_zone(void *unused)
{
    ZPROF_ZONE("idle throughout");
    pthread_barrier_wait(&barrier);
    pthread_barrier_wait(&barrier);
    return unused;
}

static void windows(void)
{
    pthread_barrier_init(&barrier, NULL, 2);
    pthread_t idle = start_thread(wait_in_zone, NULL);
    pthread_barrier_wait(&barrier);
    zprof_zone_begin("whole run");
    zones("outside", 10);
    uint64_t early = zprof_range_begin("early range");
    zprof_zone_begin("straddles start");
    zprof_start();
    zones("inside", 3);
    zprof_zone_end();
    zprof_range_end(early);
    zprof_zone_begin("straddles stop");
    uint64_t late = zprof_range_begin("late range");
    zprof_stop();
    zones("outside", 10);
    zprof_mark("outside");
    sleep_ms(20);
    zprof_range_end(late);
    zprof_zone_end();
    pthread_barrier_wait(&barrier);
    pthread_join(idle, NULL);
    zprof_start();
    zones("second window", 2);
    zprof_stop();
    sleep_ms(20);
}

static void steps(void)
{
    ZPROF_ZONE("whole run");
    for (long step = 0; step < number_argument(0); step++) {
        ZPROF_ZONE("step");
        sleep_ms(10);
    }
}

SCENARIOS(SCENARIO(everything), SCENARIO(absent), SCENARIO(timed), SCENARIO(instances), SCENARIO(bound_to_none),
          SCENARIO(instance_cycles), SCENARIO(flushed), SCENARIO(flushed_and_more), SCENARIO(named),
          SCENARIO(null_names), SCENARIO(nested), SCENARIO(unmatched), SCENARIO(busy), SCENARIO(windows),
          SCENARIO(steps))
