/* Zones for the report to total. */
#include "test/hosts/scenario.h"

#include <nvtx3/nvToolsExt.h>

#define WORKERS 3

static void spin(unsigned rounds)
{
    for (volatile unsigned round = 0; round < rounds; round++)
        ;
}

static void print_and_free(char *text)
{
    CHECK(text);
    puts(text);
    zprof_free(text);
}

static void grow_tree(unsigned *seed, int depth, int in_root) // NOLINT(misc-no-recursion)
{
    static const char *const names[] = {"solve", "io.read", "io.write", "draw", "力"};
    for (int children = depth < 4 ? rand_r(seed) % 4 : 0; children > 0; children--) {
        if (in_root && rand_r(seed) % 8 == 0)
            zprof_root_begin("frame");
        else
            zprof_zone_begin(names[rand_r(seed) % 5]);
        spin(1U << rand_r(seed) % 12);
        grow_tree(seed, depth + 1, in_root);
        zprof_zone_end();
    }
}

static pthread_barrier_t barrier;

static void *grow_in_each_frame(void *number)
{
    unsigned seed = number_argument(0) * 100 + (uintptr_t)number;
    for (long frame = 0; frame < number_argument(1); frame++) {
        pthread_barrier_wait(&barrier);
        grow_tree(&seed, 2, 0);
        pthread_barrier_wait(&barrier);
    }
    return NULL;
}

/* SEED FRAMES KIND: with KIND "plain", no outermost zone is a root. */
static void random_trees(void)
{
    unsigned seed = number_argument(0);
    int plain = strcmp(arguments[2], "plain") == 0;
    pthread_t workers[WORKERS];
    pthread_barrier_init(&barrier, NULL, WORKERS + 1);
    for (uintptr_t worker = 0; worker < WORKERS; worker++)
        workers[worker] = start_thread(grow_in_each_frame, (void *)worker);
    zones("load", 2);
    for (long frame = 0; frame < number_argument(1); frame++) {
        zprof_mark("tick");
        (plain ? zprof_zone_begin : zprof_root_begin)("frame");
        uint64_t range = zprof_range_begin("request");
        pthread_barrier_wait(&barrier);
        grow_tree(&seed, 1, !plain);
        pthread_barrier_wait(&barrier);
        zprof_zone_end();
        zprof_range_end(range);
        zones("between", frame % 2);
    }
    for (int worker = 0; worker < WORKERS; worker++)
        pthread_join(workers[worker], NULL);
}

static void *serve(void *parts)
{
    for (int request = 0; request < 20; request++) {
        zprof_root_begin("request");
        pthread_barrier_wait(&barrier);
        zones("part", (intptr_t)parts);
        pthread_barrier_wait(&barrier);
        zprof_zone_end();
    }
    return NULL;
}

/* Three threads have a root open at once, with 1, 2 and 7 zones inside. */
static void overlapping_roots(void)
{
    pthread_barrier_init(&barrier, NULL, 3);
    pthread_t others[] = {start_thread(serve, (void *)1), start_thread(serve, (void *)2)};
    serve((void *)7);
    pthread_join(others[0], NULL);
    pthread_join(others[1], NULL);
}

/* NAME...: a zone of each. */
static void named(void)
{
    for (char **name = arguments; *name; name++)
        zones(*name, 1);
}

/* COUNT */
static void distinct_names(void)
{
    ZPROF_ZONE("all");
    for (long index = 0; index < number_argument(0); index++) {
        char name[32];
        /* Letters, since names that differ only in a number share a row. */
        for (int place = snprintf(name, sizeof name, "item %ld", index); name[--place] != ' ';)
            name[place] += 'a' - '0';
        zprof_zone_begin(name);
        zones("inside", 1);
        zprof_zone_end();
    }
}

/* STEPS, each named by its number, with layers whose numbers recur. */
static void numbered_steps(void)
{
    char name[32];
    for (long step = 1; step <= number_argument(0); step++) {
        snprintf(name, sizeof name, "step %ld", step);
        zprof_zone_begin(name);
        for (int layer = 1; layer <= 6; layer++) {
            snprintf(name, sizeof name, "layer %d", layer);
            zones(name, 1);
        }
        zprof_zone_end();
    }
}

/* DEPTH */
static void deep(void)
{
    for (long level = 0; level < number_argument(0); level++)
        zprof_zone_begin("level");
    for (long level = 0; level < number_argument(0); level++)
        zprof_zone_end();
}

static void crossing_domains(void)
{
    nvtxDomainHandle_t other = nvtxDomainCreateA("other");
    nvtxEventAttributes_t second = {.version = NVTX_VERSION,
                                    .size = NVTX_EVENT_ATTRIB_STRUCT_SIZE,
                                    .messageType = NVTX_MESSAGE_TYPE_ASCII,
                                    .message.ascii = "second"};
    ZPROF_ZONE("outer");
    nvtxRangePushA("first");
    nvtxDomainRangePushEx(other, &second);
    sleep_ms(2);
    nvtxRangePop();
    sleep_ms(2);
    nvtxDomainRangePop(other);
}

/* Under ZPROF_CAPTURE=api, the first and the last frame are cut, with 5 zones where the others have 1. */
static void cut_frames(void)
{
    zprof_root_begin("frame");
    zprof_start();
    zones("work", 5);
    zprof_zone_end();
    zprof_root_begin("frame");
    zones("work", 1);
    zprof_zone_end();
    zprof_root_begin("frame");
    zones("work", 5);
    zprof_stop();
    zprof_zone_end();
}

static void stuck(void)
{
    zprof_thread_name("main");
    zprof_range_begin("request");
    for (int frame = 0; frame < 3; frame++) {
        zprof_root_begin("frame");
        zprof_zone_begin("wait");
        if (frame == 2) {
            sleep_ms(5);
            zprof_mark("still here");
            pause_for_test();
        }
        zprof_zone_end();
        zprof_zone_end();
    }
}

static void while_running(void)
{
    print_and_free(zprof_report_json());
    zprof_zone_begin("main");
    for (int frame = 0; frame < 7; frame++) {
        zprof_root_begin("frame");
        zones(frame < 4 ? "early" : "late", 2);
        if (frame == 3) {
            print_and_free(zprof_report_json());
            zprof_reset_statistics();
        }
        zprof_zone_end();
    }
    zprof_zone_end();
    print_and_free(zprof_report_json());
    print_and_free(zprof_report_table());
}

/* STEP...: each is "zone", "flush" or "instance", and is echoed on stderr. */
static void steps(void)
{
    for (char **step = arguments; *step; step++) {
        dprintf(STDERR_FILENO, "step %s\n", *step);
        if (strcmp(*step, "zone") == 0)
            zones("work", 1);
        else if (strcmp(*step, "flush") == 0)
            CHECK(zprof_flush() == 0 && access("report.json", F_OK) == 0);
        else
            zprof_instance_destroy(zprof_instance_create());
    }
    dprintf(STDERR_FILENO, "step exit\n");
}

static void *repeat_zones(void *name)
{
    ZPROF_ZONE("worker");
    for (long index = 0; index < number_argument(0); index++) {
        zprof_zone_begin(name);
        zones("part", 3);
        zprof_zone_end();
    }
    return NULL;
}

static void *visit(void *range)
{
    zones("visit", 50);
    zprof_range_end(*(uint64_t *)range);
    return NULL;
}

static void *lie_dormant(void *unused)
{
    ZPROF_ZONE("dormant");
    zones("before", 3);
    pthread_barrier_wait(&barrier);
    zones("after", 2);
    return unused;
}

/* FRAMES: zones, ranges and threads that last from one frame to the whole run. Never ends if FRAMES is negative. */
static void long_run(void)
{
    ZPROF_ZONE("main");
    pthread_barrier_init(&barrier, NULL, 2);
    pthread_t threads[] = {start_thread(repeat_zones, "left"), start_thread(repeat_zones, "right"),
                           start_thread(lie_dormant, NULL)};
    uint64_t whole = zprof_range_begin("whole"), batch = 0;
    for (long frame = 0; frame != number_argument(0); frame++) {
        if (frame % 1000 == 0)
            batch = zprof_range_begin("batch");
        zprof_root_begin("frame");
        zones("work", 4);
        zprof_zone_end();
        if (frame % 1000 == 999)
            pthread_join(start_thread(visit, &batch), NULL);
    }
    zprof_range_end(whole);
    pthread_join(threads[0], NULL);
    pthread_join(threads[1], NULL);
    pthread_barrier_wait(&barrier); /* so that the dormant thread's zones are the run's last */
    pthread_join(threads[2], NULL);
}

static void *visit_briefly(void *unused)
{
    zones("visit", 1000);
    return unused;
}

/* COUNT: no thread ever fills its ring. */
static void short_threads(void)
{
    for (long index = 0; index < number_argument(0); index++)
        pthread_join(start_thread(visit_briefly, NULL), NULL);
    pause_for_test();
}

/* FRAMES of ten zones. Prints its peak memory in KiB, the final export included. */
static void at_scale(void)
{
    zprof_instance *instance = zprof_instance_create();
    for (long frame = 0; frame < number_argument(0); frame++) {
        zprof_root_begin("frame");
        for (int part = 0; part < 3; part++) {
            ZPROF_ZONE("part");
            for (int piece = 0; piece < 2; piece++) {
                ZPROF_ZONE("piece");
            }
        }
        zprof_zone_end();
    }
    zprof_instance_destroy(instance);
    printf("%ld\n", peak_memory_kib());
}

SCENARIOS(SCENARIO(random_trees), SCENARIO(overlapping_roots), SCENARIO(named), SCENARIO(distinct_names),
          SCENARIO(deep), SCENARIO(crossing_domains), SCENARIO(cut_frames), SCENARIO(stuck), SCENARIO(while_running),
          SCENARIO(steps), SCENARIO(long_run), SCENARIO(short_threads), SCENARIO(at_scale), SCENARIO(numbered_steps))
