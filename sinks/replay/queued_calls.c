#include "sinks/replay/queued_calls.h"

#define RING_CALLS 16384
#define CHAIN_BITS 10

static size_t chain_of(uint32_t correlation)
{
    return correlation * 0x9e3779b9U >> (32 - CHAIN_BITS);
}

void queued_calls_add(struct queued_calls *calls, struct queued_call call)
{
    if (unlikely(!calls->chains))
        calls->chains = memory_new(sizeof *calls->chains << CHAIN_BITS);
    uint64_t *newest = &calls->chains[chain_of(call.correlation)];
    call.older = *newest;
    *newest = ++calls->issued;
    *array_at(&calls->ring, calls->issued % RING_CALLS) = call;
}

struct queued_call *queued_calls_find(const struct queued_calls *calls, uint32_t correlation)
{
    uint64_t number = calls->chains && correlation ? calls->chains[chain_of(correlation)] : 0;
    while (number && calls->issued - number < RING_CALLS) {
        struct queued_call *call = &calls->ring.items[number % RING_CALLS];
        if (call->correlation == correlation)
            return call;
        number = call->older;
    }
    return NULL;
}

void queued_calls_free(struct queued_calls *calls)
{
    array_free(&calls->ring);
    free(calls->chains);
    calls->chains = NULL;
}
