/* Turns Perfetto's track events into those of a Chrome trace. Faults are NULL, or words for the user. */
#pragma once

#include "core/import/model.h"
#include "core/import/wire.h"

#define PFTRACE_MAX_VALUES 128
#define PFTRACE_TABLES 4

/* What one writer's packets rely on. */
struct pftrace_sequence {
    uint32_t id, clock;
    uint64_t track;                    /* of events that name none */
    struct map tables[PFTRACE_TABLES]; /* interned texts on the heap, by iid */
};

struct pftrace_events {
    struct import *import;
    bool is_foreign;                   /* surely so; zprof's own trace says that it is only at its end */
    struct map sequences;              /* pointers, by id */
    struct pftrace_sequence *sequence; /* of the packet at hand */
    struct map tracks;                 /* by uuid */
    uint32_t last_pid;                 /* for tracks that name no process */
    /* The event being put together. A begin waits for the next event: zprof and rocprofv3 write its end at once, and
     * their slices out of order. */
    struct event event;
    uint64_t uuid;
    bool awaits_end;
    struct value pid, tid, id, values[PFTRACE_MAX_VALUES];
    ARRAY(char *) texts; /* its own, on the heap */
};

/* Comes first for each packet. */
const char *pftrace_enter_sequence(struct pftrace_events *events, uint32_t id, bool is_cleared);
void pftrace_read_texts(struct pftrace_events *events, struct wire interned);
const char *pftrace_read_track(struct pftrace_events *events, struct wire descriptor);
const char *pftrace_read_event(struct pftrace_events *events, struct wire message, uint64_t ns);
/* Delivers a begin that still waits for its end. */
const char *pftrace_flush(struct pftrace_events *events);
void pftrace_events_free(struct pftrace_events *events);
