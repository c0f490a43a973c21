/* Ranks that wait for each other. */
#include "sinks/analyses/stall_scene.h"

/* Before a job is said to be stuck while it runs, where other machines may have the ranks that are late. */
#define SURE_WITHOUT_RANKS_NS (60 * NS_PER_SECOND)

/* Which thread says best why a rank has not come: a loader's worker that is held says more than the thread that waits
 * for it, and that more than the shell that started it. */
static int telling(const struct actor *actor)
{
    bool has_steps = actor->process->steps.latest;
    if (actor->role == ABSENT)
        return actor_is_main(actor) && actor->has_ended && actor->process->rank >= 0 ? 1 + has_steps : 0;
    if (actor->role == IS_HELD && actor->place->is_own_code)
        return 9;
    return !actor_is_main(actor) ? 0 : 3 + 2 * actor->place->is_own_code + has_steps;
}

/* Where ranks have no numbers, each process is a party. */
static uint64_t party_of(const struct actor *actor)
{
    return actor->process->rank >= 0 ? (uint64_t)actor->process->rank : key_of_pair(1, actor->thread->process);
}

struct party {
    struct actor *speaker;
    bool has_come, works, rests;
    bool communicates; /* some thread of it, if only an idle one, belongs to a library of collectives */
};

/* Without numbers, a rank makes steps or communicates. A process that is held may be its worker, but if it is older
 * than the ranks, it is the launcher that waits for them. */
static bool may_be_awaited(const struct actor *actor, const struct party *party, const struct actor *waiter)
{
    if (actor->process->rank >= 0 || waiter->process->rank >= 0)
        return actor->process->rank >= 0;
    return actor->process->steps.latest || party->communicates ||
           (actor->role == IS_HELD && actor->process->begin_ns > waiter->process->begin_ns);
}

static bool is_stuck_for_good(const struct party *party)
{
    const struct actor *actor = party->speaker;
    bool sleeps_for_good =
        actor->stand->state == STATE_SLEEP && (actor->stand->wait & (WAIT_IS_KNOWN | WAIT_ENDS_SOON)) == WAIT_IS_KNOWN;
    return actor->role == ABSENT || (!party->works && (sleeps_for_good || (!party->rests && actor->role != POLLS)));
}

bool scene_find_meeting(struct scene *scene)
{
    const struct actor *last_come = NULL;
    array_each (actor, &scene->actors)
        last_come = actor->role == MEETS && !(last_come && last_come->still_ns <= actor->still_ns) ? actor : last_come;
    if (!last_come || !actor_waited_long(last_come, last_come->still_ns, scene->ns))
        return false;
    struct map parties = {0};
    bool differ = false, has_collective = false;
    array_each (actor, &scene->actors)
        ((struct party *)map_add(&parties, party_of(actor), sizeof(struct party)))->communicates |=
            !!actor->place->collective;
    array_each (actor, &scene->actors) {
        struct party *party = map_add(&parties, party_of(actor), sizeof *party);
        /* A forked rank at its queue looks like a pool's idle worker. */
        if (actor->role == ABSENT && actor_is_main(actor) && actor->still_ns && party->communicates)
            actor->role = WAITS;
        party->has_come |= actor->is_shown = actor->role == MEETS;
        differ |= actor->role == MEETS && (actor->place->line != last_come->place->line ||
                                           strcmp(actor->place->name, last_come->place->name) != 0);
        has_collective |= actor->role == MEETS && !actor->place->is_point_to_point;
        party->works |= actor->role == WORKS;
        party->rests |=
            actor->role == RESTS && !actor->stand->is_idle && actor_may_end_wait(actor, last_come->still_ns);
        if (may_be_awaited(actor, party, last_come) && telling(actor) > (party->speaker ? telling(party->speaker) : 0))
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
