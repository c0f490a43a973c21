/* The processes that are played together, which are one, a job's ranks or all that were sampled, and the graph that
 * they share. */
#pragma once

#include "sinks/replay/replay_totals.h"

/* One rank's part in a collective. */
struct rank_part {
    uint32_t owner;
    int64_t begin_ns, end_ns;
    node_id begin_node, end_node;
};

struct collective {
    uint64_t key;
    ARRAY(struct rank_part) ranks;
};

struct message_call {
    struct rank_part part;
    uint64_t peers; /* a bit for each rank that it has lately dealt with, modulo 64 */
};

/* One thread's waits for another. */
struct wait_sum {
    int64_t last_wake_ns, round_ns; /* between the last two */
    name_id news_frame;             /* where it last waited for some */
    int steps;                      /* recent wakes that came about that far apart, less those that did not */
    int64_t ns, guessed_ns;
    int64_t clear_ns;  /* for news, with little doubt of the waker */
    int64_t queued_ns; /* for its core, beside those */
    uint32_t clear_wakes;
    uint32_t owner, tid;
    place_id site; /* where it mostly waits */
    uint32_t line;
    int64_t site_lead_ns;
    bool is_lock, is_in_process;
    char other_name[54];
};

#define WAIT_SUMS_MAX 65536
#define MAIN_THREAD_WORDS "the main thread" /* as an `other_name`: that of the waiter's process */

/* Returns whether the site is now another, by a majority vote. */
static inline bool wait_sum_add(struct wait_sum *sum, place_id site, int64_t ns)
{
    sum->ns += ns;
    sum->site_lead_ns += sum->site == site ? ns : -ns;
    if (sum->site_lead_ns >= 0)
        return false;
    sum->site_lead_ns = -sum->site_lead_ns;
    sum->site = site;
    return true;
}

struct rank_group {
    struct graph graph;
    ARRAY(struct replay_totals *) ranks;
    ARRAY(struct collective) collectives;
    ARRAY(struct message_call) messages;
    struct map threads;     /* of pointers, by key */
    struct map wait_sums;   /* by the keys of the waiter and the other */
    struct map stretches;   /* see stretches.h */
    ARRAY(uint32_t) active; /* the keys of threads that have lately worked */
    uint64_t activities;
    uint32_t unkeyed_threads;
    cause_id team;   /* the one that threads have most often worked in side by side */
    node_id linked;  /* the latest that waited for another thread */
    node_id settled; /* nodes up to this one are in the totals */
    uint64_t settled_pieces;
    size_t playing;
    int rank_count; /* of the processes, those that have a rank */
};

struct replay_totals *rank_group_add(struct rank_group *group, int rank, int64_t begin_ns);
/* Adds a rank to the collective of this key that ended at about the same time on other ranks. If `is_exact`, no other
 * collective has the key. */
void rank_group_add_part(struct rank_group *group, uint64_t key, bool is_exact, struct rank_part part);
/* The node of a part that was under way at `ns`, or its first or last. A CUDA-aware MPI's calls have several. 0 if that
 * node is a CUDA call, or no longer kept. */
node_id rank_group_node_at(const struct rank_group *group, struct rank_part part, int64_t ns);
/* Makes a part wait for a node of another rank. */
void rank_group_await(struct rank_group *group, struct rank_part part, node_id awaited);
/* Counts, for finding the straggler, that one rank waited for another until `ns`. */
void rank_group_count_wait(const struct rank_group *group, struct replay_totals *waiter, struct replay_totals *late,
                           int64_t ns, int64_t waited_ns);
/* Counts, for the chains that the report tells, that one part waited for the other to begin. */
void rank_group_note_chain(struct rank_group *group, struct rank_part waiter, struct rank_part late);
void rank_group_free(struct rank_group *group);
