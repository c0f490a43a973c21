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

bool scene_find_meeting(struct scene *scene)
{
    const struct actor *last_come = NULL;
    array_each (actor, &scene->actors)
        last_come = actor->role == MEETS && !(last_come && last_come->still_ns <= actor->still_ns) ? actor : last_come;
    if (!last_come || !actor_waited_long(last_come, last_come->still_ns, scene->ns))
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
        party->rests |=
            actor->role == RESTS && !actor->stand->is_idle && actor_may_end_wait(actor, last_come->still_ns);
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
