/* A cause is something that the user can make faster: a function of theirs, a command, a zone, a kernel or a call. It
 * gathers places from all threads and processes. Those with most time on the critical path each get a replay in which
 * they take half as long. */
#pragma once

#include "core/containers.h"

typedef uint32_t cause_id; /* 0 is none */

enum cause_kind { CAUSE_FUNCTION, CAUSE_ZONE, CAUSE_KERNEL, CAUSE_CALL, CAUSE_COMMAND };
enum cause_how {
    HOW_COMPUTING,
    HOW_SYSTEM_CALLS,
    HOW_PAGE_FAULTS,
    HOW_COMPILING,
    HOW_SLEEPING,
    HOW_IO,
    HOW_GPU,
    HOW_WAITING,
    HOWS
};
enum cause_detail { DETAIL_LINE, DETAIL_CALLEE, DETAIL_CALLER, DETAILS };

/* A thread that has lately been found working in a cause. */
struct member {
    uint32_t key, samples;
};

struct cause {
    enum cause_kind kind;
    char *name, *file; /* the file may be NULL */
    uint32_t line;
    bool hides_calls; /* as FUNCTION_HIDES_CALLS says */
    int replay;       /* its place among the replayed times; 0 if it has none */
    double path_ns;   /* on any process's path */
    /* By samples, on the path or not: */
    int64_t how_ns[HOWS];
    uint64_t shared_samples; /* taken while its team had several threads */
    uint64_t side_by_side;   /* samples at which several of those worked in it */
    int64_t side_by_side_ns; /* the latest of those */
    ARRAY(struct member) team;
    struct { /* by a majority vote: where another thread waits until this is done */
        uint32_t waiter, site, line;
        int64_t lead_ns;
    } awaited;
};

/* One of the values that a cause's detail has had. */
struct cause_part {
    cause_id cause;
    enum cause_detail detail;
    char *text;
    uint32_t line;
    int64_t ns;
};

struct causes {
    ARRAY(struct cause) all;
    struct map index, parts;
};

/* Finds or adds it. Only a script's top level has a `line`. Past a limit there are no new ones. */
cause_id causes_add(struct causes *causes, enum cause_kind kind, const char *name, const char *file, uint32_t line);
void causes_add_part(struct causes *causes, struct cause_part part);
/* The part with most time, or NULL. */
const struct cause_part *causes_main_part(const struct causes *causes, cause_id cause, enum cause_detail detail);
void causes_free(struct causes *causes);
