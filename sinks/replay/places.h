/* Where time goes: a zone, a sampled function, a CUDA call or a kernel, in one process. */
#pragma once

#include "core/containers.h"
#include "core/records.h"
#include "sinks/replay/causes.h"
#include "sinks/replay/fixes.h"

/* These numbers are in checkpoints. */
enum step_kind {
    STEP_CPU,
    STEP_WAITING,
    STEP_INPUT,
    STEP_LAUNCH,
    STEP_CALL,
    STEP_SYNC,
    STEP_KERNEL,
    STEP_COMMUNICATION,
    STEP_COPY,
    STEP_GAP,
    STEP_KINDS
};

typedef uint32_t place_id;

struct place_key {
    uint32_t owner;   /* the process, among those that are played together */
    uint32_t zone;    /* its row */
    uint32_t within;  /* the row in which another thread waits for this one */
    name_id name;     /* tells apart the places of one zone */
    uint32_t changes; /* a bit for each --what-if that applies */
    fix_set fixes;    /* those that remove its time, wherever that falls */
    uint16_t kind;
    uint16_t sampled; /* one more than the enum thread_state of a sampled function; 0 for the rest */
    cause_id cause;   /* that a sampled stack is charged to */
};

struct place {
    struct place_key key;
    char *name;   /* NULL for a zone's own time */
    char *caller; /* of a CUDA call, if samples showed one */
    double caller_lead_ns;
    double factor;
    double stack_factor; /* the part of that which its stack's functions give */
    cause_id cause;      /* 0 if its time is no fault of any, as in waiting for clients */
    bool is_own_code;    /* the cause is a function of the user's */
    bool is_idle;        /* it waits to be given work */
    uint32_t thread;     /* the key of the one that is mostly found there */
    int64_t thread_lead;
    fix_set further_fixes; /* that the findings' rules say remove its time */
    uint32_t slot;         /* a hint: where it last stood in a list that was being added up */
};

struct places {
    ARRAY(struct place) all; /* the first is for time that nothing explains */
    struct map index;
    fix_set (*further_fixes_of)(const struct place *place);
};

/* 0 if it is new. */
place_id places_find(const struct places *places, const struct place_key *key);
/* Past a limit, places keep only their owner, kind and fixes. `name` is copied. */
place_id places_add(struct places *places, struct place_key key, const char *name, double factor);
void places_free(struct places *places);

struct piece {
    place_id place;
    int64_t ns;
};

typedef ARRAY(struct piece) pieces;

/* The longest first. */
void pieces_sort(pieces *list);

/* Adds time to the place's piece, which goes at the end if there is none. */
static inline void pieces_add(pieces *list, struct places *places, place_id place, int64_t ns)
{
    uint32_t *slot = &places->all.items[place].slot;
    if (likely(*slot < list->count && list->items[*slot].place == place)) {
        list->items[*slot].ns += ns;
        return;
    }
    *slot = list->count;
    *array_push(list) = (struct piece){place, ns};
}
