#include "sinks/analyses/counter_join.h"

#include <string.h>

#define READINGS_MAX 16384
#define WORKS_MAX 131072

/* Moves what is left to the front, once that is the smaller part. */
#define compact(array, first)                                                                           \
    do {                                                                                                \
        if ((first) > (array)->count / 2) {                                                             \
            (array)->count -= (first);                                                                  \
            memmove((array)->items, (array)->items + (first), (array)->count * sizeof *(array)->items); \
            (first) = 0;                                                                                \
        }                                                                                               \
    } while (0)

/* Drops the work before `limit` that has ended by `ns`, and keeps the order of the rest. */
static void drop_ended(struct counter_join *join, size_t limit, int64_t ns)
{
    struct timed_work *works = join->works.items;
    size_t kept = limit;
    for (size_t index = limit; index-- > join->first_work;) {
        if (works[index].end_ns > ns)
            works[--kept] = works[index];
    }
    join->first_work = kept;
}

static void join_oldest(struct counter_join *join, join_callback *take, void *context)
{
    const struct timed_reading *reading = &join->readings.items[join->first_reading++];
    size_t limit = join->first_work;
    while (limit < join->works.count && join->works.items[limit].begin_ns < reading->end_ns)
        limit++;
    drop_ended(join, limit, reading->begin_ns);
    take(context, reading, limit ? join->works.items + join->first_work : NULL, limit - join->first_work);
    compact(&join->readings, join->first_reading);
}

static void join_ready(struct counter_join *join, join_callback *take, void *context)
{
    while (join->first_reading < join->readings.count &&
           (join->readings.items[join->first_reading].end_ns <= join->latest_work_ns ||
            join->readings.count - join->first_reading > READINGS_MAX))
        join_oldest(join, take, context);
}

void join_add_reading(struct counter_join *join, struct timed_reading reading, join_callback *take, void *context)
{
    *array_push(&join->readings) = reading;
    join_ready(join, take, context);
}

void join_add_work(struct counter_join *join, struct timed_work work, join_callback *take, void *context)
{
    join->first_work += join->works.count - join->first_work >= WORKS_MAX;
    compact(&join->works, join->first_work);
    *array_push(&join->works) = work;
    join->latest_work_ns = MAX(join->latest_work_ns, work.begin_ns);
    join_ready(join, take, context);
}

void join_finish(struct counter_join *join, join_callback *take, void *context)
{
    while (join->first_reading < join->readings.count)
        join_oldest(join, take, context);
}

void join_free(struct counter_join *join)
{
    array_free(&join->readings);
    array_free(&join->works);
    *join = (struct counter_join){0};
}
