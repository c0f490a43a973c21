/* Joins one device's readings from one source to the work that ran during each. Either may come first. */
#pragma once

#include "core/containers.h"
#include "core/counters.h"

struct timed_reading {
    int64_t begin_ns, end_ns;
    struct counter_reading reading;
};

struct timed_work {
    int64_t begin_ns, end_ns;
    name_id kernel; /* 0 for a copy or a memset */
    uint32_t zone, extra;
};

/* `works` are all that overlap the reading, in the order of their beginnings. */
typedef void join_callback(void *context, const struct timed_reading *reading, const struct timed_work *works,
                           size_t count);

struct counter_join {
    ARRAY(struct timed_reading) readings;
    ARRAY(struct timed_work) works;
    size_t first_reading, first_work; /* the earlier ones are done with */
    int64_t latest_work_ns;
};

/* Memory is bounded: if one side lags too far, readings are joined to what there is, and old work is forgotten. */
void join_add_reading(struct counter_join *join, struct timed_reading reading, join_callback *take, void *context);
void join_add_work(struct counter_join *join, struct timed_work work, join_callback *take, void *context);
/* Joins every reading that still waits. */
void join_finish(struct counter_join *join, join_callback *take, void *context);
void join_free(struct counter_join *join);
