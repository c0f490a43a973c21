/* How many of the job's threads want a core at a time, against the cores that they may use, and what a quota took. Time
 * in the queue counts as wanting one, so other programs that take the cores do not raise the number. */
#include "sinks/labels/sample_entries.h"
#include "sinks/report/analysis.h"

#define FIRST_SHIFT 28 /* a quarter of a second, since time in the queue is told late */
#define LAST_SHIFT 60
#define SLOTS_MAX 512
#define GROUPS_MAX 256
#define CROWDED 1.4 /* threads to a core */

#define SLOT_SUMS(C)                                                   \
    C(COUNT, cpu_ns)                                                   \
    C(COUNT, queued_ns)                                                \
    C(COUNT, spin_ns)                                                  \
    C(COUNT, call_ns)    /* in system calls */                         \
    C(COUNT, process_ns) /* for how long each process wanted a core */ \
    C(COUNT, traced_ns)  /* queued, by turns */                        \
    C(COUNT, outside_ns) /* queued behind a thread that is not the job's */
SUMS(slot_sums, SLOT_SUMS)

struct core_user {
    struct follower follower;
    struct sum_table slots; /* of time, by their beginning. Its low bits hold the width, as a shift */
};

/* The processes of one machine that may use the same cores. */
struct core_group {
    struct map slots;
    double cores;
};

struct job_cores {
    struct map groups;
    double throttled_ns, quota;
};

static unsigned shift_of(const struct map *slots)
{
    const struct slot_sums *any = map_next(slots, NULL);
    return any ? MIN(MAX(map_key_of(any) % 64, FIRST_SHIFT), LAST_SHIFT) : FIRST_SHIFT;
}

static void add_at(struct map *slots, unsigned shift, uint64_t ns, const struct slot_sums *sums)
{
    sums_add(slot_sums_type(), map_add(slots, ns >> shift << shift | shift, sizeof *sums), sums);
}

/* Slots grow wider as the run grows longer. */
static void slots_add(struct map *slots, unsigned least_shift, uint64_t ns, const struct slot_sums *sums)
{
    unsigned shift = shift_of(slots);
    while (shift < least_shift || (slots->count >= SLOTS_MAX && shift < LAST_SHIFT)) {
        struct map narrow = *slots;
        *slots = (struct map){0};
        shift++;
        const struct slot_sums *slot;
        map_each (slot, &narrow)
            add_at(slots, shift, map_key_of(slot), slot);
        map_free(&narrow);
    }
    add_at(slots, shift, ns, sums);
}

static void observe(struct sink *sink, const struct observation *observation)
{
    struct core_user *user = (struct core_user *)sink;
    struct sample sample;
    if (!sample_or_turn_read(observation, &sample) || !stats_counts_moment(user->follower.stats, observation->ns))
        return;
    if (sample.turn == TURN_QUEUED)
        slots_add(
            &user->slots.rows, FIRST_SHIFT, observation->ns,
            &(struct slot_sums){.traced_ns = sample.queued_ns, .outside_ns = sample.other_key ? 0 : sample.queued_ns});
    if (sample.turn)
        return;
    struct slot_sums sums = {
        .cpu_ns = state_is_on_cpu(sample.state) ? sample.ns : 0,
        .queued_ns = sample.queued_ns + (sample.state == STATE_RUNNABLE ? sample.ns : 0),
        .spin_ns = sample.state == STATE_SPINNING ? sample.ns : 0,
        .call_ns = sample.state == STATE_KERNEL && !(sample.flags & SAMPLE_IN_PAGE_FAULT) ? sample.ns : 0};
    if (sums.cpu_ns || sums.queued_ns)
        slots_add(&user->slots.rows, FIRST_SHIFT, observation->ns, &sums);
}

static void process_end(struct sink *sink, const struct process *process)
{
    struct core_user *user = (struct core_user *)sink;
    struct job_cores *job = user->follower.state;
    const char *cores = dictionary_fact(process->companion, FACT_SAMPLING, SAMPLING_CORES);
    const char *throttled = dictionary_fact(process->companion, FACT_SAMPLING, SAMPLING_THROTTLED);
    char *quota = "";
    double throttled_ns = throttled ? (double)strtoll(throttled, &quota, 10) : 0;
    if (throttled_ns > job->throttled_ns) {
        job->throttled_ns = throttled_ns;
        job->quota = (double)strtoll(quota, NULL, 10) / 1000;
    }
    uint64_t key = cores ? hash_text(cores, hash_text(process->host ?: "", 0)) : 0;
    if (!cores || (job->groups.count >= GROUPS_MAX && !map_find(&job->groups, key)))
        return;
    struct core_group *group = map_add(&job->groups, key, sizeof *group);
    group->cores = (double)MAX(strtol(cores, NULL, 10), 1);
    unsigned shift = shift_of(&user->slots.rows);
    struct slot_sums *slot;
    map_each (slot, &user->slots.rows) {
        slot->process_ns = MIN(slot->cpu_ns + slot->queued_ns, UINT64_C(1) << shift);
        slots_add(&group->slots, shift, map_key_of(slot), slot);
    }
}

static int compare_numbers(const void *left, const void *right)
{
    return COMPARE(*(const double *)left, *(const double *)right);
}

/* Also gives the time for which the group's threads wanted cores, and on how many they ran side by side. */
static struct report_cores describe_group(const struct core_group *group, double *wanted_ns, double *in_use)
{
    double width_ns = (double)(UINT64_C(1) << shift_of(&group->slots));
    struct slot_sums crowded = {0};
    ARRAY(double) ready = {0};
    double traced_ns = 0, outside_ns = 0;
    *wanted_ns = *in_use = 0;
    const struct slot_sums *slot;
    map_each (slot, &group->slots) {
        double ns = (double)slot->cpu_ns + (double)slot->queued_ns, threads = ns / width_ns;
        *wanted_ns += ns;
        traced_ns += (double)slot->traced_ns;
        outside_ns += (double)slot->outside_ns;
        *in_use += ns * fmin(threads, group->cores);
        /* If they got more than that, the cores were others then. */
        if (threads < CROWDED * group->cores || (double)slot->cpu_ns > 1.2 * group->cores * width_ns)
            continue;
        *array_push(&ready) = threads;
        sums_add(slot_sums_type(), &crowded, slot);
    }
    *in_use = fmax(*in_use / *wanted_ns, 1);
    array_sort(&ready, compare_numbers);
    double crowded_ns = width_ns * (double)ready.count, cpu_ns = (double)crowded.cpu_ns;
    struct report_cores row = {true,
                               .usable = group->cores,
                               .crowded_ns = crowded_ns,
                               .ready_threads = ready.count ? round(ready.items[ready.count / 2]) : NAN,
                               .processes = round((double)crowded.process_ns / crowded_ns),
                               .spin_share = (double)crowded.spin_ns / cpu_ns,
                               .system_call_share = (double)crowded.call_ns / cpu_ns,
                               .outside_share = measured(traced_ns > 0, fmin(outside_ns / *wanted_ns, 1)),
                               .quota = NAN,
                               .throttled_ns = NAN};
    array_free(&ready);
    return row;
}

static void describe(void *state, struct report *report)
{
    const struct job_cores *job = state;
    struct report_cores *told = &report->data->cores;
    double most_ns = 0, in_use = 0;
    const struct core_group *group;
    map_each (group, &job->groups) {
        double wanted_ns, group_in_use;
        struct report_cores row = describe_group(group, &wanted_ns, &group_in_use);
        in_use = fmax(in_use, group_in_use);
        if (wanted_ns > most_ns)
            *told = row;
        most_ns = fmax(most_ns, wanted_ns);
    }
    if (told->exists && job->throttled_ns > 0) {
        told->quota = job->quota;
        told->throttled_ns = round(job->throttled_ns / in_use);
    }
}

static void free_state(void *state)
{
    struct job_cores *job = state;
    struct core_group *group;
    map_each (group, &job->groups)
        map_free(&group->slots);
    map_free(&job->groups);
}

static struct follower *follow(const struct process_stats *stats)
{
    if (!stats->process->companion)
        return NULL;
    struct core_user *user = memory_new(sizeof *user);
    user->follower.sink = (struct sink){.observation = observe, .process_end = process_end};
    follower_add_table(&user->follower, &user->slots, (struct sum_table){slot_sums_type(), .limit = SIZE_MAX});
    return &user->follower;
}

REPORT_ANALYSIS(.stage = 22, .tag = "core", .version = 1, .state_size = sizeof(struct job_cores), .follow = follow,
                .describe = describe, .free_state = free_state);
