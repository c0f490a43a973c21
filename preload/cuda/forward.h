/* Finds the cudart or CUPTI function that a hook stands in for. A process may hold several copies of cudart, each with
 * its own state, as wheels ship them: so the answer depends on the object that the call came from. */
#pragma once

#include "core/base.h"

#define FORWARD_SLOTS 512
#define FORWARD_CUDART_SLOTS 480 /* the rest are for CUPTI's functions */

/* A symbol that a hook defines. */
struct hooked_symbol {
    char name[60], version[16]; /* in place, since a pointer costs every process a relocation */
    unsigned slot;
};

struct caller {
    uintptr_t start, size;
    struct caller *next;
    void *targets[FORWARD_SLOTS];
};

extern HIDDEN struct caller *known_callers;

void *forward_find_slowly(const struct hooked_symbol *symbol, const void *return_address);

/* NULL if no cudart has the function. */
HOT_INLINE void *forward_find(const struct hooked_symbol *symbol, const void *return_address)
{
    struct caller *caller = __atomic_load_n(&known_callers, __ATOMIC_ACQUIRE);
    while (caller && (uintptr_t)return_address - caller->start >= caller->size)
        caller = caller->next;
    void *target = caller ? __atomic_load_n(&caller->targets[symbol->slot], __ATOMIC_RELAXED) : NULL;
    return likely(target) ? target : forward_find_slowly(symbol, return_address);
}

/* Forgets all callers if an object has been unloaded, since another may have taken its place. */
void forward_notice_unloads(void);
