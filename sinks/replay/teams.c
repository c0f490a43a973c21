#include "sinks/replay/teams.h"

#include "sinks/replay/links.h"
#include "sinks/replay/threads.h"

#define ACTIVE_MAX 128
#define TEAM_MAX 256
#define LATELY_NS (12 * NS_PER_MS)
#define BUSY_FADES_NS (200 * NS_PER_MS)
#define LOYALTY 1.25F
#define SLEEPERS_WEIGHT 0.5F
#define LONERS_WEIGHT 0.05F
#define LEAST_MEMBER_SAMPLES 2
#define RARELY 50 /* at one sample in so many, threads may only seem to work side by side */

static void update_busy(struct thread_links *links, bool is_busy, int64_t ns)
{
    float weight = (float)MIN(MAX(ns - links->busy_ns, 0), BUSY_FADES_NS) / BUSY_FADES_NS;
    links->busy += weight * ((float)is_busy - links->busy);
    links->busy_ns = ns;
}

void teams_note_activity(struct host_thread *thread, int64_t ns)
{
    struct thread_links *links = &thread->links;
    __auto_type active = &thread->replay->group->active;
    update_busy(links, ns - links->active_ns < LATELY_NS || !links->is_followed || links->active_ns > links->news_ns,
                ns);
    links->active_ns = ns;
    links->is_waiting = false;
    if (links->active_slot < active->count && active->items[links->active_slot] == links->key)
        return;
    links->active_slot = thread->replay->group->activities++ % ACTIVE_MAX;
    *array_at(active, links->active_slot) = links->key;
}

static bool is_idle(const struct thread_links *links)
{
    return links->ended_ns || (links->is_blocked ? links_awaits_news(links) : links->is_waiting);
}

enum reach { IN_PROCESS = 1, IN_OTHERS = 2, IN_RANKS = 4, EVEN_SLEEPERS = 8 };

static struct host_thread *find_partner(struct host_thread *thread, enum reach reach, int64_t since_ns)
{
    struct rank_group *group = thread->replay->group;
    struct host_thread *best = NULL;
    float best_score = 0;
    array_each (key, &group->active) {
        struct host_thread *other = threads_by_key(group, *key);
        if (!other || other == thread || (is_idle(&other->links) && other->links.active_ns < since_ns) ||
            (!other->links.is_blocked &&
             other->links.active_ns < since_ns - (other->links.is_followed ? LATELY_NS : BUSY_FADES_NS)))
            continue;
        enum reach own = other->replay == thread->replay && !(other->tid & THREAD_KEY_MARK) ? IN_PROCESS
                         : other->replay->totals->rank >= 0 && other == other->replay->lead ? IN_OTHERS | IN_RANKS
                                                                                            : IN_OTHERS;
        const struct place *place = graph_place(thread->replay->graph, other->place);
        bool rests = place->key.kind == STEP_WAITING && !is_idle(&other->links);
        /* Any program has threads that sleep all the time. */
        bool is_loner = rests && !(own & IN_RANKS || other->links.has_waited || other->links.news);
        if (!(own & reach) || (rests && !place->is_own_code) || (is_loner && !(reach & EVEN_SLEEPERS)) ||
            (reach == IN_RANKS && is_idle(&other->links)))
            continue;
        float score = (other->links.busy + 0.01F) *
                      (is_loner ? LONERS_WEIGHT
                       : rests  ? SLEEPERS_WEIGHT
                                : 1) *
                      (*key == thread->links.partner ? LOYALTY : 1);
        if (score > best_score) {
            best = other;
            best_score = score;
        }
    }
    thread->links.partner = best ? best->links.key : thread->links.partner;
    return best;
}

static void note_wait(struct thread_links *links, int64_t ns)
{
    update_busy(links, false, ns);
    links->is_waiting = links->has_waited = true;
}

bool teams_borrow(struct host_thread *thread, const struct sample *wait, int64_t ns)
{
    enum reach reach = wait->state == STATE_GIL                                ? IN_PROCESS
                       : wait->state == STATE_IO || wait->state == STATE_CHILD ? IN_OTHERS
                                                                               : IN_PROCESS | IN_OTHERS;
    reach |= wait->state == STATE_LOCK ? EVEN_SLEEPERS : 0; /* some thread must end it */
    struct host_thread *partner = find_partner(thread, reach, thread->charged_ns);
    if (partner || wait->state != STATE_IO)
        note_wait(&thread->links, ns);
    if (!partner)
        return false;
    links_count(thread, partner, thread->place, wait->frame, ns - thread->charged_ns, true);
    links_borrow(thread, partner, thread->place, ns);
    return true;
}

bool teams_spin(struct host_thread *thread, const struct sample *sample, place_id place, int64_t ns)
{
    struct process_replay *replay = thread->replay;
    struct thread_links *links = &thread->links;
    bool is_in_mpi = graph_place(replay->graph, place)->key.kind == STEP_COMMUNICATION;
    struct host_thread *partner = find_partner(thread, is_in_mpi ? IN_RANKS : IN_PROCESS, ns);
    node_id arrival = threads_cut(replay, thread, thread->charged_ns);
    links->spin_from = links->spin_from ?: arrival;
    note_wait(links, ns);
    if (!partner || threads_is_inside(partner))
        return false;
    int64_t waited_ns = ns - thread->charged_ns;
    links_count(thread, partner, place, sample->frame, waited_ns, true);
    if (is_in_mpi)
        rank_group_count_wait(replay->group, replay->totals, partner->replay->totals, ns, waited_ns);
    if (partner->links.is_blocked) /* which is one that sleeps or reads, so no wake will take this time back */
        threads_cut(partner->replay, partner, ns);
    node_id awaited = links_node_at(partner, ns);
    threads_charge(replay, thread, ns);
    threads_link(replay, thread, arrival, awaited);
    graph_node(replay->graph, thread->node)->frees = is_in_mpi ? FIX(LATE_RANK) : 0;
    replay->group->linked = thread->node;
    return true;
}

void teams_end_spin(struct host_thread *thread, int64_t ns)
{
    struct thread_links *links = &thread->links;
    struct host_thread *partner = links->spin_from ? threads_by_key(thread->replay->group, links->partner) : NULL;
    /* A library's helper that polls by a clock of its own, as gloo's does, would tie its partner to that clock. */
    bool keeps_own_time = partner && thread != thread->replay->lead && links->timer_wakes > FEW_NEWS &&
                          !graph_place(thread->replay->graph, thread->place)->is_own_code;
    if (partner && !partner->links.ended_ns && !keeps_own_time) {
        node_id before = partner->node;
        links_hold_back(partner, links->spin_from, ns);
        if (partner->node != before && partner->replay != thread->replay)
            graph_node(thread->replay->graph, partner->node)->frees = FIX(LATE_RANK);
    }
    links->spin_from = 0;
}

struct headcount {
    int all, idle, beside; /* the last are in the same function just now */
    bool has_thread;
};

/* Threads that Python's lock keeps from running side by side are no help to each other. One that has not been seen
 * in the function since this one got there, at `since_ns`, may have handed it over. */
static struct headcount count_heads(const struct host_thread *thread, struct cause *cause, bool holds_gil,
                                    int64_t since_ns)
{
    const struct graph *graph = thread->replay->graph;
    struct headcount heads = {.all = 1};
    size_t kept = 0;
    array_each (member, &cause->team) {
        const struct host_thread *other = threads_by_key(thread->replay->group, member->key);
        if (!other ||
            (other->links.ended_ns && other->links.ended_ns < MAX(thread->links.program_ns, thread->links.given_ns)))
            continue;
        cause->team.items[kept++] = *member;
        heads.has_thread |= other == thread || other->links.giver == thread->links.key;
        if (other != thread && member->samples >= LEAST_MEMBER_SAMPLES &&
            !(holds_gil && other->replay == thread->replay)) {
            heads.all++;
            bool rests = is_idle(&other->links) || other->collective;
            heads.idle += rests;
            heads.beside += !rests && other->links.sampled_cause_ns > since_ns &&
                            graph->causes.all.items + graph_place(graph, other->place)->cause == cause;
        }
    }
    cause->team.count = kept;
    return heads;
}

static void enrol(struct cause *cause, uint32_t key)
{
    array_each (member, &cause->team) {
        if (member->key == key) {
            member->samples += member->samples < LEAST_MEMBER_SAMPLES;
            return;
        }
    }
    if (cause->team.count < TEAM_MAX)
        *array_push(&cause->team) = (struct member){key, 1};
}

void teams_note_work(struct host_thread *thread, place_id place, bool holds_gil, int64_t ns)
{
    struct rank_group *group = thread->replay->group;
    struct cause *causes = group->graph.causes.all.items;
    cause_id cause = graph_place(&group->graph, place)->cause;
    struct thread_links *links = &thread->links;
    int64_t woken_ns = MAX(links->resumed_ns, links->started_ns);
    int64_t since_ns = woken_ns > links->sampled_cause_ns ? woken_ns
                       : links->sampled_cause == cause    ? links->sampled_cause_ns
                                                          : ns;
    links->sampled_cause = cause;
    links->sampled_cause_ns = ns;
    thread->spare = 0;
    if (!cause || graph_place(&group->graph, place)->key.kind != STEP_CPU)
        return;
    enrol(&causes[cause], thread->links.key);
    struct headcount heads = count_heads(thread, &causes[cause], holds_gil, since_ns);
    causes[cause].shared_samples += heads.all > 1;
    if (heads.beside) {
        causes[cause].side_by_side++;
        causes[cause].side_by_side_ns = thread->charged_ns;
    }
    /* Threads that only take turns at it may be unable to do more, and a goroutine is one task on many threads. */
    thread->is_serial = causes[cause].side_by_side <= causes[cause].shared_samples / RARELY;
    if (!thread->is_serial) {
        if (!group->team || causes[cause].side_by_side > causes[group->team].side_by_side)
            group->team = cause;
    } else if (group->team && causes[group->team].side_by_side_ns > thread->links.program_ns) { /* not a launcher's */
        heads = count_heads(thread, &causes[group->team], holds_gil, ns);
        heads.idle = heads.has_thread && heads.idle == heads.all - 1 ? heads.idle : 0;
    } else {
        return;
    }
    int working = heads.all - heads.idle, most = MIN(heads.all, thread->replay->cores ?: heads.all);
    thread->spare = working < most ? SPARE_WHOLE * (most - working) / most : 0;
}
