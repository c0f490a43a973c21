#include "core/sample/wakers.h"

#include "core/samples.h"

#define HANDOVER_NS 30000
/* An idle core takes about this long to notice a wake, and in a virtual machine now and then a hundred times as long.
 */
#define WAKE_DELAY_NS 30000
#define LONGEST_WAKE_DELAY_NS (3 * NS_PER_MS)
/* A thread is rarely at the edge of a stint by chance, and a waker often is: it has finished, or has just got news. */
#define EDGE_WEIGHT 8
#define EDGE_NS 200000
#define UNVOTED_WEIGHT 0.3F
#define VOTES_FADE 0.97F
#define CLEAR_SHARE 0.8F
#define FEW_VOTES 5
#define CANDIDATES_MAX 64

void wakers_note_in(struct wakers *wakers, int cpu, struct stint stint)
{
    *array_at(&wakers->latest, cpu) = stint;
}

void wakers_note_out(struct wakers *wakers, int cpu, pid_t tid, int64_t ns, bool blocks)
{
    struct stint *stint = array_at(&wakers->latest, cpu);
    if (stint->tid != tid || stint->out_ns)
        return;
    stint->out_ns = ns;
    stint->ends_with_block = blocks;
    wakers->stints[wakers->stint_count++ % STINTS_KEPT] = *stint;
}

void wakers_note_exit(struct wakers *wakers, struct stint exit)
{
    wakers->exits[wakers->exit_count++ % EXITS_KEPT] = exit;
}

pid_t wakers_predecessor(struct wakers *wakers, int cpu, int64_t ns)
{
    const struct stint *stint = array_at(&wakers->latest, cpu);
    return ns - stint->out_ns < HANDOVER_NS ? stint->tid : 0;
}

/* The kernel tells of an exit before it frees the memory, which may take long, and only then wakes whoever waits. */
static struct waker find_exit(struct wakers *wakers, const struct wake_question *question)
{
    const struct wait_target *target = question->target;
    for (uint64_t age = 0; age < MIN(wakers->exit_count, EXITS_KEPT); age++) {
        const struct stint *exit = &wakers->exits[(wakers->exit_count - 1 - age) % EXITS_KEPT];
        bool is_kin = target->kind == TARGET_THREAD ? exit->pid == target->pid
                                                    : exit->parent_pid == target->pid && exit->tid == exit->pid;
        bool is_wanted = target->holder ? exit->shown_tid == target->holder || exit->tid == target->holder
                                        : exit->out_ns >= question->blocked_ns;
        if (is_kin && is_wanted && exit->out_ns <= question->latest_ns)
            return (struct waker){exit->tid, MAX(question->earliest_ns, exit->out_ns), 0};
    }
    return (struct waker){0};
}

struct candidate {
    pid_t tid;
    float weight;
    int64_t ns;
};

struct candidates {
    struct candidate items[CANDIDATES_MAX];
    size_t count;
};

static bool is_able(struct wakers *wakers, const struct wake_question *question, const struct stint *stint)
{
    const struct wait_target *target = question->target;
    if (question->known_tid)
        return stint->shown_tid == question->known_tid && (stint->pid == target->pid || target->is_shared);
    if (target->kind == TARGET_CHILD || target->kind == TARGET_SIGNAL)
        return stint->parent_pid == target->pid || (target->kind == TARGET_SIGNAL && stint->pid == target->pid);
    return wait_target_reaches(&wakers->targets, target, stint->pid);
}

static void consider(struct wakers *wakers, const struct wake_question *question, const struct stint *stint,
                     struct candidates *candidates)
{
    int64_t out_ns = stint->out_ns ?: INT64_MAX, ns = MIN(MAX(question->earliest_ns, stint->in_ns), out_ns);
    if (!stint->tid || stint->tid == question->tid || stint->in_ns >= question->latest_ns ||
        out_ns < question->blocked_ns || !is_able(wakers, question, stint))
        return;
    float delay = (float)MAX(question->earliest_ns - out_ns, 0) / WAKE_DELAY_NS;
    bool is_at_edge =
        (stint->ends_with_block && out_ns - ns < EDGE_NS) || (stint->began_with_wake && ns - stint->in_ns < EDGE_NS);
    float rarity = 1 + 1 / (EDGE_WEIGHT * stint->duty + 0.25F); /* nor is one that seldom runs there by chance */
    struct candidate new = {stint->tid, (is_at_edge ? EDGE_WEIGHT : 1) * rarity / (1 + delay * delay), ns};
    size_t index = 0;
    while (index < candidates->count && candidates->items[index].tid != new.tid)
        index++;
    if (index == candidates->count && index < CANDIDATES_MAX)
        candidates->items[candidates->count++] = new;
    else if (index<candidates->count &&new.weight> candidates->items[index].weight)
        candidates->items[index] = new;
}

static float *vote_for(struct votes *votes, pid_t tid, bool adds)
{
    size_t least = 0;
    for (size_t index = 0; index < VOTES_KEPT; index++) {
        if (votes->tids[index] == tid)
            return &votes->weights[index];
        least = votes->weights[index] < votes->weights[least] ? index : least;
    }
    if (!adds)
        return NULL;
    votes->tids[least] = tid;
    votes->weights[least] = 0;
    return &votes->weights[least];
}

static struct waker elect(struct candidates *candidates, struct votes *votes)
{
    struct candidate *best = candidates->items, *end = best + candidates->count;
    float sum = 0;
    for (struct candidate *each = best; each < end; each++) {
        const float *weight = vote_for(votes, each->tid, false);
        each->weight *= UNVOTED_WEIGHT + (weight ? *weight : 0);
        sum += each->weight;
        best = each->weight > best->weight ? each : best;
    }
    /* A stranger is doubted where one waker has been the rule, but not in a pool, whose members all are strangers. */
    const float *earlier = vote_for(votes, best->tid, false);
    bool is_stranger = false;
    for (size_t index = 0; index < VOTES_KEPT; index++) {
        is_stranger |=
            votes->weights[index] >= MAX(FEW_VOTES, CLEAR_SHARE * votes->total) && (!earlier || *earlier < 1);
        votes->weights[index] *= VOTES_FADE;
    }
    votes->total = votes->total * VOTES_FADE + 1;
    for (const struct candidate *each = candidates->items; each < end; each++) {
        if (each->weight * VOTES_KEPT >= sum)
            *vote_for(votes, each->tid, true) += each->weight / sum;
    }
    bool is_doubtful = is_stranger || best->weight < CLEAR_SHARE * sum;
    return (struct waker){best->tid, best->ns,
                          (is_doubtful || candidates->count > 1 ? TURN_IS_GUESS : 0) |
                              (is_doubtful ? TURN_IS_DOUBTFUL : 0)};
}

struct waker wakers_find(struct wakers *wakers, const struct wake_question *question)
{
    enum target_kind kind = question->target->kind;
    struct waker waker =
        kind == TARGET_THREAD || kind == TARGET_CHILD ? find_exit(wakers, question) : (struct waker){0};
    if (waker.tid)
        return waker;
    struct candidates candidates;
    candidates.count = 0;
    array_each (stint, &wakers->latest) {
        if (!stint->out_ns)
            consider(wakers, question, stint, &candidates);
    }
    for (uint64_t age = 0; age < MIN(wakers->stint_count, STINTS_KEPT); age++) {
        const struct stint *stint = &wakers->stints[(wakers->stint_count - 1 - age) % STINTS_KEPT];
        if (stint->out_ns < question->earliest_ns - LONGEST_WAKE_DELAY_NS)
            break;
        consider(wakers, question, stint, &candidates);
    }
    if (candidates.count)
        return elect(&candidates, question->votes);
    struct wake_question wider = *question;
    wider.known_tid = 0;
    if (question->known_tid) /* the lock has changed hands */
        return wakers_find(wakers, &wider);
    /* A child's pipes close, and its parent gets a signal, once its memory is freed. */
    struct wait_target any_child = {TARGET_CHILD, .pid = question->target->pid};
    wider.target = &any_child;
    waker = kind == TARGET_CHANNEL || kind == TARGET_SIGNAL ? find_exit(wakers, &wider) : waker;
    waker.flags = TURN_IS_GUESS;
    bool is_possible = kind != TARGET_CHANNEL || wait_target_reaches(&wakers->targets, question->target, waker.tid);
    return waker.tid && is_possible ? waker : (struct waker){0};
}

void wakers_free(struct wakers *wakers)
{
    array_free(&wakers->latest);
    wait_targets_free(&wakers->targets);
}
