#include "sinks/replay/laps.h"

#include <string.h>

#define SLOW_FIRST_FRAME 1.5 /* times the median of those that follow */
#define FRAMES_COMPARED 64
#define FEWEST_FRAMES 3
#define FEWEST_REPEATS 8
/* The host may be this many frames ahead of the GPU. */
#define LAPS_HELD_BACK 1024

void laps_begin(struct account *account, uint64_t frame, int64_t ns, node_id node)
{
    if (unlikely(frame && !account->sums.has_frames)) {
        account->sums.has_frames = true;
        account_restart(account);
    }
    struct lap *lap = array_push(&account->laps);
    memset(lap, 0, offsetof(struct lap, begin));
    lap->frame = frame;
    lap->begin_ns = ns;
    lap->end_ns = NEVER;
    lap->begin_node = node;
    memset(&lap->done, 0, sizeof lap->done);
}

void laps_end(struct account *account, int64_t ns, node_id node, bool is_measured)
{
    struct lap *lap = laps_open(account);
    lap->end_ns = MAX(ns, lap->begin_ns);
    lap->done_ns = MAX(lap->done_ns, lap->end_ns);
    lap->end_node = node;
    lap->is_measured = is_measured;
}

void laps_end_startup(struct account *account, int64_t ns, node_id node)
{
    if (account->sums.has_frames || !laps_open(account))
        return;
    laps_end(account, ns, node, false);
    account_restart(account);
    laps_begin(account, 0, ns, node);
}

static int compare_lengths(const void *left, const void *right)
{
    return COMPARE(*(const int64_t *)left, *(const int64_t *)right);
}

/* The first measured frame that is not much slower than most. */
static const struct lap *first_steady_frame(const struct account *account, bool is_final)
{
    const struct lap *frames[FRAMES_COMPARED];
    int64_t lengths[FRAMES_COMPARED];
    size_t count = 0, first = 0;
    array_each (lap, &account->laps) {
        if (lap->frame && lap->is_measured && count < FRAMES_COMPARED) {
            frames[count] = lap;
            lengths[count++] = lap->end_ns - lap->begin_ns;
        }
    }
    if (count < FEWEST_FRAMES)
        return count && is_final ? frames[0] : NULL;
    qsort(lengths, count, sizeof *lengths, compare_lengths);
    int64_t median_ns = lengths[count / 2];
    while (first < count / 2 &&
           (double)(frames[first]->end_ns - frames[first]->begin_ns) > SLOW_FIRST_FRAME * (double)median_ns)
        first++;
    return frames[first];
}

/* Without frames, the steady state begins when the kernels start to repeat. If they never do, it is all the work. */
static const struct lap *first_repeating_lap(const struct account *account, bool is_final)
{
    const struct lap *first_launching = NULL;
    uint64_t launches = 0, kernels = 0;
    array_each (lap, &account->laps) {
        if (lap->launches >= MAX(FEWEST_REPEATS, launches))
            return lap;
        if (lap->launches && !first_launching)
            first_launching = lap;
        launches += lap->launches;
        kernels += lap->launches != 0;
    }
    const struct lap *last = &account->laps.items[account->laps.count - 1];
    if (!first_launching)
        return account->sums.gpu_operations && !is_final ? NULL : last;
    return !is_final ? NULL : last->launches >= MAX(FEWEST_REPEATS, kernels) ? last : first_launching;
}

static const struct lap *earliest_steady_lap(const struct account *account)
{
    array_each (lap, &account->laps) {
        if (account->sums.has_frames ? lap->frame && (lap->is_measured || lap->end_ns == NEVER) : lap->launches != 0)
            return lap;
    }
    return NULL;
}

void laps_find_phases(struct account *account, bool is_final)
{
    if (!account->laps.count)
        return;
    if (!account->sums.has_started) {
        const struct lap *first =
            (account->sums.has_frames ? first_steady_frame : first_repeating_lap)(account, is_final);
        const struct lap *earliest = earliest_steady_lap(account);
        account->undecided_from_ns = earliest ? earliest->begin_ns : NEVER;
        if (first || is_final)
            account_move(account, PHASE_UNDECIDED, first && first == earliest ? PHASE_STEADY : PHASE_STARTUP);
        if (is_final)
            account->undecided_from_ns = NEVER;
        account->sums.has_started = first != NULL;
        account->steady_lap_ns = account->steady_from_ns = first ? first->begin_ns : NEVER;
        for (const struct lap *lap = account->laps.items; first && lap < first; lap++)
            account->steady_from_ns = MAX(account->steady_from_ns, lap->done_ns);
    }
    account->last_lap_ns = account->steady_until_ns = NEVER;
    for (size_t index = account->laps.count; is_final && index--;) {
        if (account->laps.items[index].is_measured) {
            account->last_lap_ns = MAX(account->laps.items[index].end_ns, account->laps.items[index].begin_ns + 1);
            account->steady_until_ns = account->laps.items[index].done_ns;
            return;
        }
    }
}

static struct moment moment_of(struct graph *graph, node_id node, int64_t ns)
{
    return graph_node(graph, node) ? *graph_replay(graph, node) : graph_moment(graph, ns);
}

static void add_length(struct moment *sum, const struct moment *begin, const struct moment *end)
{
    for (int fix = 0; fix < FIXES; fix++)
        sum->ns[fix] += end->ns[fix] - begin->ns[fix];
}

/* A lap starts when the host begins it and the lap before is done, and lasts until its own GPU work is. */
static void add_up(struct account *account, const struct lap *lap)
{
    struct account_sums *sums = &account->sums;
    enum phase phase = lap->begin_ns < account->steady_lap_ns ? PHASE_STARTUP : PHASE_STEADY;
    if (phase == PHASE_STEADY && lap->begin_ns >= account->last_lap_ns)
        return;
    struct moment start = account->done, done = lap->done;
    moment_raise(&start, &lap->begin);
    moment_raise(&done, &start);
    bool follows_steady = sums->phases[PHASE_STEADY].length.ns[FIX_NOTHING] > 0;
    add_length(&sums->phases[follows_steady ? phase : PHASE_STARTUP].length, &account->done, &start);
    add_length(&sums->phases[phase].length, &start, &done);
    account->done = done;
    sums->phases[phase].launches += lap->launches;
    if (!lap->frame || (phase == PHASE_STEADY && !lap->is_measured))
        return;
    sums->phases[phase].frames++;
    if (phase == PHASE_STEADY) {
        add_length(&sums->frames, &start, &done);
        sums->frames_wall_ns += lap->end_ns - lap->begin_ns;
        histogram_add(&account->frame_lengths, (uint64_t)(done.ns[FIX_NOTHING] - start.ns[FIX_NOTHING]));
    }
}

void laps_add_up(struct account *account, struct graph *graph, node_id last, bool is_final)
{
    struct lap *laps = account->laps.items;
    size_t count = account->laps.count;
    for (struct lap *lap; account->begins_read < count && (lap = &laps[account->begins_read])->begin_node <= last;) {
        lap->begin = moment_of(graph, lap->begin_node, lap->begin_ns);
        account->begins_read++;
    }
    for (; account->ends_read < account->begins_read; account->ends_read++) {
        struct lap *lap = &laps[account->ends_read];
        if (lap->end_ns == NEVER || lap->end_node > last)
            break;
        struct moment end = moment_of(graph, lap->end_node, lap->end_ns);
        moment_raise(&lap->done, &end);
    }
    size_t ready = is_final ? account->ends_read : MIN(account->ends_read, account->traced);
    ready -= is_final ? 0 : MIN(ready, LAPS_HELD_BACK);
    if (!ready)
        return;
    for (size_t index = 0; index < ready; index++)
        add_up(account, &laps[index]);
    memmove(laps, laps + ready, (count - ready) * sizeof *laps);
    account->laps.count -= ready;
    account->laps_before += ready;
    account->begins_read -= ready;
    account->ends_read -= ready;
    account->traced -= MIN(account->traced, ready);
}
