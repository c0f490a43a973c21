/* Who waits for whom among threads, and the two ways in which a wait enters the graph.
 *
 * A wait for news *follows* its waker: it ends no sooner than that has done all it did before. That would be wrong
 * for most locks, whose takers need not keep their order, and ruinous for a bad guess, which would tie the run to an
 * unrelated thread's clock. Such a wait only *borrows*: it is made of what the other thread did meanwhile. */
#pragma once

#include "sinks/replay/process_replay.h"

#define FEW_NEWS 3
#define BRIEF_NS 250000

/* Whether it is a runtime's or a library's, and nearly always idle, as a JIT's compiler is. Such a thread serves all,
 * and so its past is that of whoever came last. To tie others to it would tie them to each other. */
bool links_is_housekeeper(const struct host_thread *thread, int64_t ns);
/* The node that the thread had done by `ns`. */
node_id links_node_at(struct host_thread *thread, int64_t ns);
/* Counts a wait at `site`, for the chains that the report tells. NULL past a limit. */
struct wait_sum *links_count(struct host_thread *waiter, const struct host_thread *other, place_id site, name_id frame,
                             int64_t ns, bool is_guess);
/* The thread's wait, which began at `arrival`, ends at `ns` and no sooner than `awaited` is done. */
void links_follow(struct host_thread *thread, node_id arrival, node_id awaited, int64_t ns);
/* The waiter's time until `ns` goes to what `other` did then, and what that does not explain to `site`. */
void links_borrow(struct host_thread *waiter, struct host_thread *other, place_id site, int64_t ns);
/* The thread goes on from `ns` no sooner than the node is done. */
void links_hold_back(struct host_thread *thread, node_id awaited, int64_t ns);
