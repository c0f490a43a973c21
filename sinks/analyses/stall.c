#include "sinks/analyses/stall.h"

#include "sinks/labels/sample_entries.h"

#define LEAST_CYCLE_NS (300 * NS_PER_MS)
#define LEAST_NS (2 * NS_PER_SECOND)
#define LEAST_WHOLE_NS (700 * NS_PER_MS) /* if that is all that was seen of the job, as by a short `zprof attach` */
/* Before a job is said to be stuck while it runs, where it has no steps to go by, or other machines may have the rest.
 */
#define SURE_WITHOUT_STEPS_NS (20 * NS_PER_SECOND)
#define SURE_WITHOUT_RANKS_NS (60 * NS_PER_SECOND)
#define USUAL_STEPS 10
#define LAUNCHERS_PATIENCE_NS (45 * NS_PER_SECOND) /* from asking ranks to end until they are killed */
#define MARGIN_NS (150 * NS_PER_MS)
#define MOST_MOMENTS 8
#define GROUPS_LISTED 100

enum role {
    ABSENT, /* it has ended, or is nobody's concern */
    SERVES, /* it waits for clients */
    IDLES,  /* the program's own code waits for something to do, however long that takes */
    WORKS,
    RESTS,   /* it will go on by itself */
    POLLS,   /* it looks again and again for what another thread must do */
    WAITS,   /* for another thread or process, however long that takes */
    IS_HELD, /* likewise for a file, a device or a socket */
    MEETS,   /* it waits for other ranks, or a GPU that may */
};

/* A thread at the moment that is judged. */
struct actor {
    const struct standing_thread *thread;
    const struct standing_process *process;
    const struct stand *stand;
    const struct stand_place *place;
    enum role role;
    int64_t still_ns; /* for how long it has had that role */
    bool has_ended, is_shown, is_awaited;
};

struct scene {
    const struct stands *stands;
    int64_t ns;
    ARRAY(struct actor) actors;
    const char *kind;
    int64_t still_ns;
    const struct steps_seen *steps;
    bool is_sure;
};

static bool is_main(const struct actor *actor)
{
    return actor->thread->tid == actor->process->pid;
}

static bool is_one_wait(const struct stand *stand, int64_t ns)
{
    return ns - stand->unbroken_ns >= MIN((ns - stand->since_ns) / 2, LEAST_NS);
}

static enum role role_of_stand(const struct actor *actor, int64_t ns)
{
    const struct stand *stand = actor->stand;
    bool is_users = actor->place->is_own_code || is_main(actor), is_one = is_one_wait(stand, ns);
    bool awaits_gpu = stand->state == STATE_GPU || stand->state == STATE_SPINNING_FOR_GPU;
    if (is_users && (actor->place->collective || awaits_gpu) && (is_one || stand->state == STATE_SLEEP))
        return actor->place->collective || actor->process->rank >= 0 ? MEETS : IS_HELD;
    if (stand->wait & WAIT_IS_SERVING)
        return SERVES;
    bool has_limit = !is_one || !(stand->wait & WAIT_IS_KNOWN) || stand->wait & WAIT_ENDS_SOON;
    if (stand->is_idle && actor->place->is_own_code && !is_main(actor) && !actor->place->collective)
        return !has_limit ? IDLES : stand->wait & WAIT_ENDS_SOON ? RESTS : ABSENT;
    if (stand->is_idle || (!is_users && actor->place->collective))
        return ABSENT;
    if (stand->state == STATE_GIL || stand->state == STATE_SPINNING)
        return POLLS;
    if (stand->state == STATE_SLEEP || stand->state == STATE_OTHER || has_limit)
        return stand->state != STATE_IO && actor->place->is_in_library ? POLLS : RESTS;
    return stand->state == STATE_IO ? IS_HELD : WAITS;
}

static struct actor actor_at(const struct stands *stands, const struct standing_thread *thread, int64_t ns)
{
    size_t index = thread->stands[0].since_ns <= ns && ns <= thread->stands[0].until_ns ? 0 : 1;
    const struct stand *stand = &thread->stands[index];
    struct actor actor = {thread, &stands->processes.items[thread->process], stand, .place = &thread->places[index]};
    bool is_busy = thread->busy_from_ns < ns && thread->busy_until_ns > ns - NS_PER_SECOND;
    actor.has_ended = ns > thread->end_ns;
    if (actor.has_ended || ns < actor.process->begin_ns)
        return actor;
    if (stand->since_ns > ns || (stand->state <= STATE_KERNEL && !stand->is_in_mpi)) {
        /* A library's helpers stir now and then, and those of NCCL all the time. */
        bool counts = actor.place->is_own_code || is_main(&actor) || (is_busy && !actor.place->collective);
        actor.role = counts && !(stand->is_idle && !is_busy) ? WORKS : ABSENT;
        return actor;
    }
    actor.role = role_of_stand(&actor, ns);
    actor.still_ns = ns - (actor.role >= WAITS && stand->state != STATE_SLEEP ? stand->unbroken_ns : stand->since_ns);
    return actor;
}

/* Far longer than a step usually takes. */
static bool is_long(const struct actor *actor, int64_t still_ns, int64_t ns)
{
    const struct steps_seen *steps = &actor->process->steps;
    if (steps_mean_ns(steps) > 0)
        return (double)MIN(still_ns, ns - steps->latest_ns + MARGIN_NS) >=
               fmax(LEAST_NS, fmax(USUAL_STEPS * steps_mean_ns(steps), 2 * (double)steps->longest_ns));
    return still_ns >= LEAST_NS ||
           (still_ns >= LEAST_WHOLE_NS && still_ns >= ns - actor->process->begin_ns - MARGIN_NS);
}

/* --- A cycle of locks --- */

static struct actor *holder_of(const struct scene *scene, const struct map *by_tid, const struct actor *actor)
{
    const size_t *index = actor->role == WAITS && actor->still_ns >= LEAST_CYCLE_NS
                              ? map_find(by_tid, key_of_pair(actor->thread->process, actor->stand->holder))
                              : NULL;
    return index ? &scene->actors.items[*index] : NULL;
}

static bool find_cycle(struct scene *scene)
{
    struct map by_tid = {0};
    size_t *walks = memory_new(scene->actors.count * sizeof *walks); /* the one that first came to each */
    array_each (actor, &scene->actors)
        *(size_t *)map_add(&by_tid, key_of_pair(actor->thread->process, actor->thread->tid), sizeof(size_t)) =
            actor - scene->actors.items;
    for (size_t walk = 1; walk <= scene->actors.count && !scene->kind; walk++) {
        struct actor *actor = &scene->actors.items[walk - 1];
        for (; actor && !walks[actor - scene->actors.items]; actor = holder_of(scene, &by_tid, actor))
            walks[actor - scene->actors.items] = walk;
        if (!actor || walks[actor - scene->actors.items] != walk)
            continue;
        scene->kind = STALL_DEADLOCK;
        scene->is_sure = true;
        for (scene->still_ns = INT64_MAX; !actor->is_shown; actor = holder_of(scene, &by_tid, actor)) {
            actor->is_shown = actor->is_awaited = true;
            scene->still_ns = MIN(scene->still_ns, actor->still_ns);
        }
    }
    free(walks);
    map_free(&by_tid);
    return scene->kind;
}

/* --- Nothing can move --- */

static bool sleeps_in_a_loop(const struct actor *actor, int64_t still_ns)
{
    const struct stand *stand = actor->stand;
    return stand->unbroken_ns > stand->since_ns && stand->until_ns - stand->unbroken_ns < still_ns - MARGIN_NS;
}

/* One that already slept there while the job made progress, and has woken since to no effect, is a heartbeat. For one
 * that waits to be told to stop, the second is enough. */
static bool may_end_wait(const struct actor *actor, int64_t still_ns)
{
    double step_ns = steps_mean_ns(&actor->process->steps);
    double lead_ns =
        fmin((double)MIN(still_ns / 2, NS_PER_SECOND), step_ns > 0 ? MARGIN_NS + USUAL_STEPS * step_ns : INFINITY);
    bool is_heartbeat =
        (actor->stand->is_idle || (double)(actor->still_ns - still_ns) > lead_ns) && sleeps_in_a_loop(actor, still_ns);
    return actor->role == WORKS ||
           (actor->role == RESTS && !is_heartbeat && (actor->place->is_own_code || is_main(actor)));
}

/* Whether the threads of some process wait at more than one lock. */
struct lock_count {
    const struct actor *last;
    bool has_several;
};

static void count_lock(struct lock_count *count, const struct actor *actor)
{
    count->has_several |= count->last && count->last->process == actor->process &&
                          (count->last->stand->futex != actor->stand->futex || !actor->stand->futex);
    count->last = actor;
}

struct census {
    size_t roles[MEETS + 1];
    int64_t waited_ns; /* of the last to begin its wait */
    int64_t still_ns;  /* that, or since an idle worker last worked */
    const struct actor *lead;
    struct lock_count locks, nameless_locks; /* the second of workers, at locks that name no holder */
    bool lacks_holder, reaches_out, may_move, has_worked;
};

static bool waits_for_nobody(const struct actor *actor)
{
    return actor->role == WAITS && actor->thread->lost_holder && actor->stand->holder &&
           !(actor->stand->wait & WAIT_IS_JOIN);
}

static void count_waiter(struct census *census, const struct actor *actor)
{
    const struct stand *stand = actor->stand;
    if (actor->role == WAITS && stand->state == STATE_LOCK && !(stand->wait & WAIT_IS_JOIN) &&
        actor->place->is_own_code) {
        count_lock(&census->locks, actor);
        if (!is_main(actor) && !stand->holder && stand->futex)
            count_lock(&census->nameless_locks, actor);
    }
    census->lacks_holder |= waits_for_nobody(actor);
    census->reaches_out |= stand->wait & WAIT_IS_SHARED || (actor->role == POLLS && is_main(actor));
    census->waited_ns = MIN(census->waited_ns, actor->still_ns);
    if (!census->lead ||
        (steps_mean_ns(&actor->process->steps) > 0 && !(steps_mean_ns(&census->lead->process->steps) > 0)))
        census->lead = actor;
}

/* A sleeper that has fed the idle workers may do so again. One that loops is hardly the holder of several locks. */
static bool may_move(const struct census *census, const struct actor *actor)
{
    if (actor->role == RESTS && (census->nameless_locks.has_several || census->lacks_holder) &&
        sleeps_in_a_loop(actor, census->still_ns))
        return false;
    return may_end_wait(actor, actor->thread->wakes_nobody ? census->still_ns : census->waited_ns);
}

static struct census take_census(const struct actor *first, const struct actor *end, int64_t ns)
{
    struct census census = {.waited_ns = INT64_MAX, .still_ns = INT64_MAX};
    for (const struct actor *actor = first; actor < end; actor++) {
        const struct standing_thread *thread = actor->thread;
        census.roles[actor->role]++;
        census.has_worked |= thread->busy_until_ns - thread->busy_from_ns >= NS_PER_SECOND;
        if (actor->role >= POLLS)
            count_waiter(&census, actor);
        else if (actor->role == IDLES && thread->busy_until_ns && thread->busy_until_ns < ns)
            census.still_ns = MIN(census.still_ns, ns - thread->busy_until_ns);
    }
    census.still_ns = MIN(census.still_ns, census.waited_ns);
    for (const struct actor *actor = first; actor < end; actor++)
        census.may_move |= may_move(&census, actor);
    return census;
}

/* A worker that died of an error leaves the other end of its queue waiting. */
static void show_lost_partner(const struct scene *scene, struct actor *first, struct actor *end)
{
    struct actor *lost = NULL;
    for (struct actor *actor = first; actor < end; actor++) {
        if (actor->has_ended && actor->thread->partner && actor->place->is_own_code &&
            actor->thread->end_ns > (lost ? lost->thread->end_ns : scene->ns - scene->still_ns - STALL_ENDING_NS))
            lost = actor;
    }
    for (const struct actor *actor = first; lost && actor < end; actor++) {
        if (actor->is_shown && actor->process == lost->process && actor->thread->tid == lost->thread->partner)
            lost->is_shown = lost->is_awaited = true;
    }
}

/* Of one process, or of the job. One process among others that move needs more to speak against it. */
static bool find_standstill(struct scene *scene, struct actor *first, struct actor *end)
{
    struct census census = take_census(first, end, scene->ns);
    bool is_job = (size_t)(end - first) == scene->actors.count;
    if (census.may_move || !(census.roles[WAITS] + census.roles[IS_HELD]) ||
        !is_long(census.lead, census.still_ns, scene->ns))
        return false;
    bool has_steps = steps_mean_ns(&census.lead->process->steps) > 0,
         are_locked = census.locks.has_several && !census.lacks_holder && !census.roles[IS_HELD];
    if ((!is_job && (census.reaches_out || !(has_steps || are_locked) ||
                     !(census.lead->process->has_failed || census.lead->process->goes_on))) ||
        (census.roles[SERVES] && !are_locked && !(has_steps && census.roles[IS_HELD])))
        return false;
    scene->kind = are_locked ? STALL_DEADLOCK : STALL_HANG;
    scene->still_ns = census.still_ns;
    scene->steps = &census.lead->process->steps;
    scene->is_sure = are_locked || census.lacks_holder || has_steps ||
                     (census.has_worked && census.still_ns >= SURE_WITHOUT_STEPS_NS);
    for (struct actor *actor = first; actor < end; actor++) {
        actor->is_shown = actor->role >= WAITS || (actor->role == POLLS && is_main(actor)) ||
                          (actor->role == IDLES && !are_locked && !census.roles[IS_HELD]);
        actor->is_awaited = actor->role == IS_HELD && census.roles[WAITS] + census.roles[POLLS];
    }
    if (!are_locked && !census.lacks_holder && !census.roles[IS_HELD])
        show_lost_partner(scene, first, end);
    return true;
}

static bool find_standstill_anywhere(struct scene *scene)
{
    struct actor *all = scene->actors.items, *end = all + scene->actors.count;
    if (find_standstill(scene, all, end))
        return true;
    for (struct actor *first = all, *next = all; first < end; first = next) {
        while (next < end && next->process == first->process)
            next++;
        if (find_standstill(scene, first, next))
            return true;
    }
    return false;
}

/* --- Ranks that wait for each other --- */

/* Which thread says best why a rank has not come: a loader's worker that is held says more than the thread that waits
 * for it, and that more than the shell that started it. */
static int telling(const struct actor *actor)
{
    bool has_steps = actor->process->steps.latest;
    if (actor->role == ABSENT)
        return is_main(actor) && actor->has_ended && actor->process->rank >= 0 ? 1 + has_steps : 0;
    if (actor->role == IS_HELD && actor->place->is_own_code)
        return 9;
    return !is_main(actor) ? 0 : 3 + 2 * actor->place->is_own_code + has_steps;
}

/* Where ranks have no numbers, each process that makes steps is one. */
static uint64_t party_of(const struct actor *actor)
{
    return actor->process->rank >= 0 ? (uint64_t)actor->process->rank : key_of_pair(1, actor->thread->process);
}

struct party {
    struct actor *speaker;
    bool has_come, works, rests;
};

static bool is_stuck_for_good(const struct party *party)
{
    const struct actor *actor = party->speaker;
    bool sleeps_for_good =
        actor->stand->state == STATE_SLEEP && (actor->stand->wait & (WAIT_IS_KNOWN | WAIT_ENDS_SOON)) == WAIT_IS_KNOWN;
    return actor->role == ABSENT || (!party->works && (sleeps_for_good || (!party->rests && actor->role != POLLS)));
}

static bool find_meeting(struct scene *scene)
{
    const struct actor *last_come = NULL;
    array_each (actor, &scene->actors)
        last_come = actor->role == MEETS && !(last_come && last_come->still_ns <= actor->still_ns) ? actor : last_come;
    if (!last_come || !is_long(last_come, last_come->still_ns, scene->ns))
        return false;
    struct map parties = {0};
    bool differ = false, has_collective = false;
    array_each (actor, &scene->actors) {
        struct party *party = map_add(&parties, party_of(actor), sizeof *party);
        party->has_come |= actor->is_shown = actor->role == MEETS;
        differ |= actor->role == MEETS && (actor->place->line != last_come->place->line ||
                                           strcmp(actor->place->name, last_come->place->name) != 0);
        has_collective |= actor->role == MEETS && !actor->place->is_point_to_point;
        party->works |= actor->role == WORKS;
        party->rests |= actor->role == RESTS && !actor->stand->is_idle && may_end_wait(actor, last_come->still_ns);
        bool is_rank = actor->process->rank >= 0 ||
                       (last_come->process->rank < 0 && (actor->process->steps.latest || actor->role == IS_HELD));
        if (is_rank && telling(actor) > (party->speaker ? telling(party->speaker) : 0))
            party->speaker = actor;
    }
    scene->still_ns = last_come->still_ns;
    scene->steps = &last_come->process->steps;
    size_t late = 0, stuck = 0;
    const struct party *party;
    map_each (party, &parties) {
        if (party->has_come || !party->speaker)
            continue;
        party->speaker->is_shown = party->speaker->is_awaited = true;
        late++;
        stuck += is_stuck_for_good(party) &&
                 (party->speaker->role == ABSENT || party->speaker->still_ns >= last_come->still_ns / 2);
    }
    array_each (actor, &scene->actors)
        actor->is_awaited |= !late && has_collective && actor->role == MEETS && actor->place->is_point_to_point;
    /* It is mostly rank 0 that saves a checkpoint while the others wait. */
    bool lacks_first = !late && !differ && last_come->process->rank >= 0 && !map_find(&parties, 0);
    scene->kind = (late && !stuck) || lacks_first ? STALL_LATE : STALL_HANG;
    int64_t sure_ns = !late && !differ                  ? SURE_WITHOUT_RANKS_NS
                      : steps_mean_ns(scene->steps) > 0 ? 0
                                                        : SURE_WITHOUT_STEPS_NS;
    scene->is_sure = strcmp(scene->kind, STALL_HANG) == 0 && scene->still_ns >= sure_ns;
    map_free(&parties);
    return true;
}

/* --- The rows --- */

static bool fills_pipe(const struct actor *actor)
{
    return actor->stand->wait & WAIT_IS_ON_PIPE && actor->stand->wait & WAIT_IS_WRITE;
}

static const char *state_of(const struct actor *actor)
{
    return actor->role == ABSENT                              ? STANDING_ENDED
           : actor->role == WORKS                             ? state_name(STATE_WORKING)
           : actor->role == MEETS && actor->place->collective ? STANDING_IN_COLLECTIVE
           : waits_for_nobody(actor)                          ? STANDING_ABANDONED
           : fills_pipe(actor)                                ? STANDING_AT_FULL_PIPE
           : actor->stand->wait & WAIT_IS_ON_PIPE             ? STANDING_AT_PIPE
           : actor->stand->wait & WAIT_IS_JOIN                ? STANDING_IN_JOIN
                                                              : state_name(MIN(actor->stand->state, STATE_OTHER));
}

static struct report_standing describe_actor(const struct scene *scene, const struct actor *actor)
{
    const struct stand_place *place = actor->place;
    int64_t for_ns = actor->role == ABSENT ? scene->ns - actor->thread->end_ns : actor->still_ns;
    return (struct report_standing){true,
                                    0,
                                    0,
                                    {0},
                                    actor->process->pid,
                                    actor->thread->tid,
                                    actor->process->program,
                                    place->name,
                                    place->file,
                                    measured(place->line, place->line),
                                    state_of(actor),
                                    actor->role == MEETS && place->collective ? place->collective : place->call,
                                    measured(actor->stand->holder, actor->stand->holder),
                                    actor->is_awaited,
                                    measured(actor->role != WORKS, (double)MAX(for_ns + MARGIN_NS, 0))};
}

static int compare_ranks(const void *left, const void *right)
{
    const struct actor *a = left, *b = right;
    return COMPARE(a->process->rank, b->process->rank) ?: COMPARE(a->process->pid, b->process->pid) ?: COMPARE(a->thread->tid, b->thread->tid);
}

static void describe_scene(struct scene *scene, struct report_data *data)
{
    struct report_stall *stall = &data->stall;
    struct map groups = {0};
    stall->exists = true;
    stall->kind = scene->kind;
    stall->for_ns = (double)(scene->still_ns + MARGIN_NS);
    stall->is_sure = scene->is_sure;
    if (scene->steps && steps_mean_ns(scene->steps) > 0) {
        stall->last_frame = (double)scene->steps->latest;
        stall->frame_ns = round(steps_mean_ns(scene->steps));
    }
    array_sort(&scene->actors, compare_ranks);
    array_each (actor, &scene->actors) {
        if (!actor->is_shown)
            continue;
        struct report_standing row = describe_actor(scene, actor);
        uint64_t key =
            hash_text(row.name, hash_text(row.file, hash_text(row.state, hash_text(row.call, actor->place->line))));
        key += row.is_awaited * (1 + key_of_pair(actor->stand->holder, 0));
        if (groups.count == GROUPS_LISTED && !map_find(&groups, key))
            continue;
        struct report_standing **slot = map_add(&groups, key, sizeof *slot), *group = *slot;
        if (!group)
            *(group = *slot = list_add_new(data->arena, &stall->standing, report_standing)) = row;
        group->threads++;
        group->main_threads += is_main(actor);
        stall->goes_on |= actor->process->goes_on;
        whole_list *ranks = &group->ranks;
        if (actor->process->rank < 0 || (ranks->count && ranks->items[ranks->count - 1] == actor->process->rank))
            continue;
        if (ranks->count == ranks->capacity) {
            double *items = arena_allocate(data->arena, (ranks->capacity = 2 * ranks->count + 1) * sizeof *items);
            ranks->items = ranks->count ? memcpy(items, ranks->items, ranks->count * sizeof *items) : items;
        }
        ranks->items[ranks->count++] = actor->process->rank;
    }
    map_free(&groups);
}

/* A queue's helper may idle at a full pipe for long. It matters once its process waits, which may be for it. */
static void notice_held_helpers(struct scene *scene)
{
    struct map waiting = {0};
    array_each (actor, &scene->actors) {
        if (is_main(actor) && actor->role == WAITS)
            (void)map_add(&waiting, actor->thread->process, 0);
    }
    array_each (actor, &scene->actors) {
        if (actor->role == ABSENT && actor->still_ns >= LEAST_CYCLE_NS && fills_pipe(actor) &&
            map_find(&waiting, actor->thread->process))
            actor->role = IS_HELD;
    }
    map_free(&waiting);
}

static bool judge_moment(const struct stands *stands, int64_t ns, struct report_data *data)
{
    struct scene scene = {stands, .ns = ns};
    array_each (thread, &stands->threads)
        *array_push(&scene.actors) = actor_at(stands, thread, ns);
    notice_held_helpers(&scene);
    bool is_found = find_cycle(&scene) || find_meeting(&scene) || find_standstill_anywhere(&scene);
    if (is_found)
        describe_scene(&scene, data);
    array_free(&scene.actors);
    return is_found;
}

/* The end of the first long stand that ends after `from_ns`, in a process that did not end well. */
static int64_t next_moment(const struct stands *stands, int64_t from_ns)
{
    int64_t next_ns = INT64_MAX;
    array_each (thread, &stands->threads) {
        const struct standing_process *process = &stands->processes.items[thread->process];
        for (size_t index = 0; (process->has_failed || process->goes_on) && index < COUNT_OF(thread->stands); index++) {
            const struct stand *stand = &thread->stands[index];
            bool is_over = process->goes_on ? !index || thread->end_ns < process->end_ns - LEAST_CYCLE_NS
                                            : stand->until_ns < process->end_ns - STALL_ENDING_NS;
            if (!is_over && !stand->is_idle && stand->until_ns - stand->since_ns >= LEAST_CYCLE_NS &&
                stand->until_ns > from_ns)
                next_ns = MIN(next_ns, stand->until_ns);
        }
    }
    return next_ns;
}

/* Once one rank is killed, the others get errors and move, so the earliest of the last moments is tried first. */
void stall_describe(const struct stands *stands, struct report_data *data)
{
    int64_t ns = 0;
    array_each (process, &stands->processes)
        ns = MAX(ns, process->end_ns - (process->goes_on ? STALL_ENDING_NS : LAUNCHERS_PATIENCE_NS));
    for (int tries = MOST_MOMENTS; tries && (ns = next_moment(stands, ns)) != INT64_MAX; tries--, ns += MARGIN_NS) {
        if (judge_moment(stands, ns - MARGIN_NS, data))
            return;
    }
}
