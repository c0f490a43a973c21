/* What a zone's name and arguments say about an NCCL collective, as NCCL's own ranges or Kineto's events give them. */
#pragma once

#include "core/read/sink.h"

/* On disk, in checkpoints. */
enum collective {
    COLLECTIVE_REDUCE_SCATTER,
    COLLECTIVE_ALL_REDUCE,
    COLLECTIVE_ALL_GATHER,
    COLLECTIVE_ALL_TO_ALL,
    COLLECTIVE_BROADCAST,
    COLLECTIVE_REDUCE,
    COLLECTIVE_GATHER,
    COLLECTIVE_SCATTER,
    COLLECTIVE_SEND,
    COLLECTIVE_RECEIVE,
    COLLECTIVE_KINDS
};

struct collective_call {
    enum collective kind;
    uint64_t bytes;
    double bus_bytes; /* that each rank's links carry, by the convention of nccl-tests; 0 if the ranks are not known */
};

const char *collective_name(enum collective kind);
/* Whether the dictionary has the words of any. */
bool collectives_may_occur(const struct dictionary *dictionary);
/* Adds to `ranks`, a map of uint64_t, if the arguments are those of a new communicator. */
void collective_note_communicator(const struct arguments *arguments, struct dictionary *dictionary, struct map *ranks);
bool collective_read(const struct span *span, struct dictionary *dictionary, const struct map *ranks,
                     struct collective_call *call);
