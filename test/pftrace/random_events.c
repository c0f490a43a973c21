/* random_events SEED STEPS: every kind of host event in a seeded order, on several threads.
 * random_events names COUNT: that many distinct names, and then the first of them again. */
#include <nvtx3/nvToolsExt.h>
#include <zprof.h>

#include <math.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define THREADS 3
#define DOMAINS 2
#define DEPTH_MAX 12
#define RANGES 4
#define PICK(walk, array) ((array)[below(walk, sizeof(array) / sizeof((array)[0]))])

static char long_name[3000];
static const char *const names[] = {"solve",         "a.b[0]",     "\"quoted\" \\", "naïve 🚀",
                                    "bad \xff byte", "two\nlines", long_name};
static const double values[] = {0, -1.5, 0.1, 1e300, 4294967296.0, NAN, INFINITY};
static nvtxDomainHandle_t domains[DOMAINS];
static int steps;

struct walk {
    unsigned seed;
    int depth, domain_depths[DOMAINS];
    uint64_t ranges[RANGES];
};

static unsigned below(struct walk *walk, unsigned limit)
{
    return rand_r(&walk->seed) % limit;
}

static nvtxEventAttributes_t random_attributes(struct walk *walk)
{
    nvtxEventAttributes_t attributes = {.version = NVTX_VERSION, .size = NVTX_EVENT_ATTRIB_STRUCT_SIZE};
    attributes.messageType = NVTX_MESSAGE_TYPE_ASCII;
    attributes.message.ascii = PICK(walk, names);
    attributes.category = below(walk, 3);
    attributes.colorType = below(walk, 2) ? NVTX_COLOR_ARGB : NVTX_COLOR_UNKNOWN;
    attributes.color = 0xff000000 | below(walk, 1 << 24);
    attributes.payloadType = (int)below(walk, NVTX_PAYLOAD_TYPE_DOUBLE + 1);
    if (attributes.payloadType == NVTX_PAYLOAD_TYPE_DOUBLE)
        attributes.payload.dValue = PICK(walk, values);
    else if (attributes.payloadType == NVTX_PAYLOAD_TYPE_INT64)
        attributes.payload.llValue = -(int64_t)below(walk, 1000);
    else
        attributes.payload.ullValue = (uint64_t)below(walk, 1000) << 32;
    return attributes;
}

static void step_zone(struct walk *walk)
{
    if (walk->depth == DEPTH_MAX || (walk->depth && below(walk, 2))) {
        zprof_zone_end();
        walk->depth--;
        return;
    }
    (below(walk, 4) ? zprof_zone_begin : zprof_root_begin)(PICK(walk, names));
    walk->depth++;
}

/* Each domain has a stack of its own, so these cross the other zones. */
static void step_domain(struct walk *walk)
{
    unsigned domain = below(walk, DOMAINS);
    nvtxEventAttributes_t attributes = random_attributes(walk);
    if (below(walk, 4) == 0) {
        nvtxDomainMarkEx(domains[domain], &attributes);
    } else if (walk->domain_depths[domain] && below(walk, 3)) {
        nvtxDomainRangePop(domains[domain]);
        walk->domain_depths[domain]--;
    } else {
        nvtxDomainRangePushEx(domains[domain], &attributes);
        walk->domain_depths[domain]++;
    }
}

static void step_range(struct walk *walk)
{
    uint64_t *range = &PICK(walk, walk->ranges);
    if (*range)
        zprof_range_end(*range);
    *range = *range ? 0 : zprof_range_begin(PICK(walk, names));
}

static void step_point(struct walk *walk)
{
    const char *name = PICK(walk, names);
    if (below(walk, 2))
        zprof_mark(name);
    else
        zprof_counter(name, PICK(walk, values));
}

/* Leaves zones and ranges open. */
static void *wander(void *context)
{
    static void (*const kinds[])(struct walk *) = {step_zone, step_zone, step_domain, step_range, step_point};
    struct walk *walk = context;
    zprof_thread_name(PICK(walk, names));
    for (int step = 0; step < steps; step++)
        PICK(walk, kinds)(walk);
    return NULL;
}

static void use_distinct_names(int count)
{
    for (int index = 0; index < count + count / 16; index++) {
        char name[32];
        snprintf(name, sizeof name, "name %d", index % count);
        zprof_zone_begin(name);
        zprof_counter(name, index);
        zprof_zone_end();
    }
}

int main(int count, char **arguments)
{
    if (count != 3)
        return 2;
    steps = atoi(arguments[2]);
    if (strcmp(arguments[1], "names") == 0) {
        use_distinct_names(steps);
        return 0;
    }
    memset(long_name, 'x', sizeof long_name - 1);
    zprof_set_metadata("seed", arguments[1]);
    domains[0] = nvtxDomainCreateA("physics");
    domains[1] = nvtxDomainCreateA("réseau");
    nvtxDomainNameCategoryA(domains[0], 1, "first");

    pthread_t threads[THREADS];
    struct walk walks[THREADS];
    for (int index = 0; index < THREADS; index++) {
        walks[index] = (struct walk){.seed = atoi(arguments[1]) * THREADS + index};
        if (index)
            pthread_create(&threads[index], NULL, wander, &walks[index]);
    }
    wander(&walks[0]);
    for (int index = 1; index < THREADS; index++)
        pthread_join(threads[index], NULL);
    return 0;
}
