/* A key names one end of a channel. A wait needs some keys, a descriptor gives some, and a process that holds a
 * descriptor which gives a needed key can end the wait. */
#pragma once

#include "core/base.h"

enum key_kind {
    KEY_ANYONE = 1, /* the other end cannot be told */
    KEY_PROCESS,    /* by its pid */
    KEY_CHILD_OF,
    KEY_EVENT,
    KEY_CONNECTION, /* TCP, by the addresses of that end and of its peer */
    KEY_LISTENER,   /* by port or name, as is the next */
    KEY_CLIENT,
    KEY_UDP_PORT,
    KEY_UDP_SENDER, /* by the port that it is connected to, or 0 */
    /* These are passed on by fork, and often closed in order to end a wait. */
    KEY_READ_END,
    KEY_WRITE_END,
    KEY_UNIX_SOCKET,
};

#define KEY_VALUE_BITS 56

static inline uint64_t channel_key(enum key_kind kind, uint64_t value)
{
    return (uint64_t)kind << KEY_VALUE_BITS | (value & ((UINT64_C(1) << KEY_VALUE_BITS) - 1));
}

static inline enum key_kind channel_key_kind(uint64_t key)
{
    return (enum key_kind)(key >> KEY_VALUE_BITS);
}

/* Places that are not used hold 0. */
struct channel_end {
    uint64_t needs[2], gives[2];
    bool is_socket, is_listening, is_accepted;
};

/* Keeps work to a fiftieth of the time, with some to spend in a burst. A zeroed one is full. */
struct time_budget {
    int64_t paid_until_ns;
};

#define BUDGET_REST 50

static inline bool budget_allows(const struct time_budget *budget, int64_t now_ns, int64_t burst_ns)
{
    return budget->paid_until_ns - now_ns < BUDGET_REST * burst_ns;
}

static inline void budget_spend(struct time_budget *budget, int64_t now_ns, int64_t cost_ns)
{
    budget->paid_until_ns = MAX(budget->paid_until_ns, now_ns) + BUDGET_REST * cost_ns;
}
