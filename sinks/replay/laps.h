/* Follows a process's laps: tells start-up from the steady state, and adds up how long each takes in every replay. */
#pragma once

#include "sinks/replay/account.h"

/* NULL if none is open. */
static inline struct lap *laps_open(const struct account *account)
{
    struct lap *last = account->laps.count ? &account->laps.items[account->laps.count - 1] : NULL;
    return last && last->end_ns == NEVER ? last : NULL;
}

/* What a node carries to name the lap. */
static inline uint32_t laps_tag(const struct account *account, const struct lap *lap)
{
    return lap ? account->laps_before + (lap - account->laps.items) + 1 : 0;
}

/* NULL if it has left the list. */
static inline struct lap *laps_find(const struct account *account, uint32_t tag)
{
    uint32_t index = tag - 1 - (uint32_t)account->laps_before;
    return tag && index < account->laps.count ? &account->laps.items[index] : NULL;
}

void laps_begin(struct account *account, uint64_t frame, int64_t ns, node_id node);
void laps_end(struct account *account, int64_t ns, node_id node, bool is_measured);
/* For a run without frames: all before this moment was start-up. */
void laps_end_startup(struct account *account, int64_t ns, node_id node);
/* Sets the bounds of the steady state, as far as the laps so far show them. */
void laps_find_phases(struct account *account, bool is_final);
/* Takes the replayed times of the nodes up to `last`, and adds up the laps that no GPU work can still be due for. */
void laps_add_up(struct account *account, struct graph *graph, node_id last, bool is_final);
