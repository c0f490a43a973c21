/* One process as the replay follows it. */
#pragma once

#include "sinks/labels/compiles.h"
#include "sinks/replay/queued_calls.h"
#include "sinks/replay/rank_group.h"
#include "sinks/report/analysis.h"

#define CHANGES_MAX 31

enum role { ZONE_IS_BACKWARD = 1, ZONE_IS_COLLECTIVE = 2, ZONE_WAITS = 4 };

/* What a zone row means. All but `place` and `role` passes to what is inside it. */
struct meaning {
    place_id place;
    uint32_t changes;
    fix_set fixes;
    uint8_t kind, role;
    bool is_known, awaits_workers;
};

/* A thread that has ended, as the one that started it remembers it. */
struct ended_thread {
    node_id node;
    int64_t ns, tick_ns;
    uint32_t key;
};

/* A thread's dealings with others. Threads are named by their keys. */
struct thread_links {
    uint32_t key;
    bool is_followed;  /* it has turns */
    bool is_blocked;   /* by those */
    bool is_messenger; /* it runs only a library's code, and passes on what comes from outside the run */
    int64_t started_ns, program_ns, resumed_ns, news_ns, ended_ns;
    int64_t adrift_ns; /* it, or those that it followed, waited so long for news that no edge explains */
    cause_id command;
    place_id worked_in;
    /* Its latest block: */
    struct sample block;
    int64_t blocked_ns;
    node_id arrival;
    node_id before_hold;    /* where it stood when it was last held back */
    uint32_t news;          /* how often another has woken it with some */
    uint32_t timer_wakes;   /* since then */
    name_id news_frame;     /* where it waited for the latest */
    int64_t news_waited_ns; /* in all */
    int64_t rested_ns;      /* likewise, with the waits for news that brought none */
    bool has_own_code;      /* it has been seen in the user's */
    struct {                /* its latest waits for a lock, with the older ones fading */
        name_id frame;
        cause_id cause;
        int64_t until_ns, waited_ns, span_ns;
    } locking;
    struct { /* waits in a row at one place that ended by the clock */
        name_id frame;
        place_id site;
        uint32_t count;
        bool sleeps; /* nothing but the clock could end them */
        int64_t since_ns, worked_ns;
        int64_t earlier_ns, latest_ns, ended_ns; /* the last two wakes; when `ended` last grew */
        node_id before;
        /* Threads that ended meanwhile; its own node, if the last try was taken to await them. */
        node_id ended, unlinked;
    } tries;
    struct { /* that its event loop last waited for */
        int64_t set_ns;
        node_id node;
        int64_t stirred_ns; /* when something other than a clock last ended a wait */
    } timer;
    /* For errands.h: */
    uint32_t starter, giver;
    int64_t given_ns;
    bool is_on_errand, has_mates; /* others were set to work at the same moment */
    node_id finished;
    ARRAY(uint32_t) given;
    ARRAY(struct ended_thread) ended;
    struct {                        /* for goroutines.h */
        name_id start;              /* of the goroutine that it was last seen to run */
        bool is_fresh;              /* it has not been sampled since it was idle */
        bool is_adrift, was_adrift; /* a timer set off its latest work; and the work before */
        node_id idle_from;          /* the end of the work before */
        node_id finished;           /* the end of the latest, until another thread has waited for it */
        bool has_ended;             /* the goroutine did, there */
        cause_id cause;             /* in which it was last seen */
        uint32_t woken;             /* the thread that it last woke */
        int64_t seen_ns, woken_ns, finished_ns;
        int64_t run_from_ns, alike_from_ns; /* since when it has been in that goroutine, and in that cause */
        node_id fell_asleep;                /* where the goroutine did whose sleep it waits out; or 0 */
        struct go_visits {                  /* the latest, in a ring */
            struct go_visit {
                name_id start;             /* 0 for a whole run between two blocks */
                int64_t from_ns, until_ns; /* its last sample in one cause, and the first sign of another */
            } all[32];
            uint32_t count;
        } visits;
        struct { /* that it dropped after a long run, until another thread is seen to go on with it */
            name_id start;
            int64_t seen_ns;
        } preempted;
    } go;
    /* For teams.h: */
    bool is_waiting, has_waited; /* by its samples */
    float busy;                  /* its share of the time, lately */
    int64_t busy_ns, active_ns;
    cause_id sampled_cause; /* of its last sample at work */
    int64_t sampled_cause_ns;
    uint32_t active_slot, partner;
    node_id spin_from;
};

static inline bool links_awaits_news(const struct thread_links *links)
{
    return (links->block.turn_flags & (TURN_HAS_WAKER | TURN_IS_LOCK)) == TURN_HAS_WAKER;
}

/* When the timer was set that its latest block waits for; 0 if there is none. */
static inline int64_t links_timer_set_ns(const struct thread_links *links)
{
    bool has_one = links->block.bytes && links->block.bytes <= (uint64_t)MAX(links->blocked_ns, 0);
    return has_one ? links->blocked_ns - (int64_t)links->block.bytes : 0;
}

struct stretch {
    uint64_t context; /* the process, the stack from which it went on, and whether it has been cut since */
    int64_t begin_ns;
    bool is_sampled;
};

struct host_thread {
    place_id place;     /* where it is now */
    uint32_t zone;      /* likewise */
    int64_t charged_ns; /* the time before this is in `node` or in `pending` */
    int64_t event_ns;   /* when it last began or ended something */
    pieces pending;
    node_id node;
    const struct thread_view *view; /* NULL while it has only been sampled */
    uint32_t tid;
    uint32_t outer_zone; /* the leading thread's, when that last set it to work */
    bool is_helper;      /* the leading thread is known to wait for it */
    bool makes_input;    /* the leading thread has waited for it in a zone of input */
    bool was_working;    /* a sample since its last event found it on a CPU */
    bool has_launched;
    fix_set compiling;       /* the fix that removes `pending`, if that is time in a compiler */
    int64_t stretch_ns;      /* since when it has neither launched nor waited */
    uint32_t close_launches; /* in a row */
    uint64_t last_stream;
    place_id sampled_place; /* where it was last found working, and when */
    int64_t sampled_ns;
    node_id awaited_work;
    node_id collective, polling; /* where each began */
    struct {
        size_t level; /* one more than its place in the stack; 0 outside a call */
        node_id begin;
        uint32_t correlation;
    } call;
    uint8_t spare; /* these two are as in a node */
    bool is_serial;
    struct stretch stretch;
    struct process_replay *replay;
    struct thread_links links;
};

struct go_stack {
    name_id start; /* the function in which its goroutine began, or 0 */
    bool is_main, is_searching, is_known;
};

struct charged_stack {
    cause_id function, counted_for;
    int64_t ns;
};

/* Work that the leading thread may turn out to have waited for. */
struct handoff {
    struct host_thread *thread; /* NULL once it is over */
    node_id from, end;
    int64_t begin_ns, end_ns;
    bool is_awaited, is_collective;
};

/* The latest kernels of a stream, as far as they could be one. */
struct kernel_chain {
    int64_t longest_ns;
    name_id kernel; /* the last */
    uint32_t length;
};

struct stream_tail {
    node_id begin, awaited; /* after both of which its latest work began */
    node_id end, earlier_end;
    struct kernel_chain chain;
};

struct process_replay {
    struct follower follower;
    struct rank_group *group;
    struct graph *graph;
    struct replay_totals *totals;
    uint32_t *matched_changes;
    fix_set (*further_fixes_of)(const struct place *place);
    int64_t from_ns, until_ns;
    int64_t idle_from_ns;    /* when the GPU work that has begun ends */
    int64_t closed_ns;       /* for which the capture window was closed, after it first opened */
    int64_t sampled_ns;      /* when any thread last was */
    bool has_begun, has_met; /* the other ranks */

    struct host_thread *lead;   /* the one that makes frames, else the one that launches, else the main one */
    struct host_thread *cached; /* the last one looked up */
    struct map threads;         /* of pointers, by tid */
    ARRAY(struct handoff) handoffs;
    struct { /* the latest long stretch that another thread spent in one zone */
        uint32_t thread;
        int64_t begin_ns, end_ns;
    } delivery;
    node_id supply; /* when a loader's workers, which were not recorded, last had a batch ready that was waited for */
    ARRAY(struct meaning) zones; /* by row */
    struct map zone_names;       /* of struct meaning, by name */
    struct map stack_changes;    /* the --what-if that apply, by frame or function */
    ARRAY(uint8_t) kernel_kinds; /* by name */
    struct stacks stacks;
    struct compiles compiles;
    ARRAY(struct charged_stack) charged_stacks; /* by frame */
    ARRAY(struct go_stack) go_stacks;           /* likewise */
    name_id go_main;                            /* the function in which the main goroutine began, once it is seen */
    ARRAY(uint32_t) retired_threads;            /* a ring of tids, whose threads others may still name */
    uint64_t retired_count;
    int cores;         /* that it may use; 0 if that is not known */
    uint64_t peers[2]; /* as in a message_call: the newer, and the older */
    uint64_t message_calls;
    struct map open_ranges; /* of node_id, for collectives */

    int64_t imported_ns; /* when Python's imports last ended the start-up, or 0 */
    uint64_t import_ns;  /* sampled in them since then */
    bool was_importing;
    node_id exit;         /* where that thread began to shut Python down */
    int64_t exit_lead_ns; /* by how much its samples of that outweigh the others since */
    size_t collectives_under_way;
    struct { /* the leading thread's last long silence while one was, if nothing else explained it */
        node_id begin, end;
    } pause;

    struct { /* the report tells of a frame before the event that makes it */
        bool ends, is_measured;
        uint64_t begins;
        int64_t ns;
    } frame;
    uint64_t frames_seen;
    int64_t counted_from_ns;
    struct map kernels_seen;
    node_id last_launch;

    struct queued_calls queued_calls;
    struct map queues;                     /* of struct queue, by the stream's handle */
    struct map events;                     /* of struct fence, by handle */
    struct map streams;                    /* of struct stream_tail, by context and stream */
    bool knows_a_launch, has_earlier_work; /* that was queued before the recording began */
    uint32_t first_correlation;            /* of any call */
};

/* The thread of that key; NULL if it is not known, or no longer. */
static inline struct host_thread *threads_by_key(const struct rank_group *group, uint32_t key)
{
    struct host_thread **slot = map_find(&group->threads, key);
    return slot ? *slot : NULL;
}

static inline uint32_t row_of(const struct process_replay *replay, struct span *span)
{
    return span ? zone_of(replay->follower.stats, notes_of(span)) : WHOLE_RUN;
}

static inline bool is_outside(const struct process_replay *replay, int64_t ns)
{
    return unlikely(ns < replay->from_ns || ns >= replay->until_ns);
}
