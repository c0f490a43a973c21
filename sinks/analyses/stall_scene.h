/* A job at one moment, with each thread's role. stall.c tries moments, and the files named below judge them. */
#pragma once

#include "sinks/analyses/stands.h"

#define MARGIN_NS (150 * NS_PER_MS)
#define USUAL_STEPS 10
/* Before a job without steps to go by is said to be stuck while it runs. */
#define SURE_WITHOUT_STEPS_NS (20 * NS_PER_SECOND)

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

static inline bool actor_is_main(const struct actor *actor)
{
    return actor->thread->tid == actor->process->pid;
}

static inline bool actor_waits_for_nobody(const struct actor *actor)
{
    return actor->role == WAITS && actor->thread->lost_holder && actor->stand->holder &&
           !(actor->stand->wait & WAIT_IS_JOIN);
}

static inline bool actor_fills_pipe(const struct actor *actor)
{
    return actor->stand->wait & WAIT_IS_ON_PIPE && actor->stand->wait & WAIT_IS_WRITE;
}

/* stall_actors.c */
struct actor actor_at(const struct stands *stands, const struct standing_thread *thread, int64_t ns);
/* Far longer than a step usually takes. */
bool actor_waited_long(const struct actor *actor, int64_t still_ns, int64_t ns);
bool actor_sleeps_in_a_loop(const struct actor *actor, int64_t still_ns);
bool actor_may_end_wait(const struct actor *actor, int64_t still_ns);

/* These return whether the job is stuck in their way. If so, they set the scene's kind, and say whom to show. */
/* standstills.c */
bool scene_find_standstill(struct scene *scene);
bool scene_find_quiet(struct scene *scene);
/* meetings.c */
bool scene_find_meeting(struct scene *scene);

/* stall_rows.c */
void scene_describe(struct scene *scene, struct report_data *data);
