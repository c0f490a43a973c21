/* Turns the messages that sinks/trace/perfetto.c writes back into events. Faults are NULL, or words for the user. */
#pragma once

#include "core/import/model.h"
#include "core/import/wire.h"

#define PFTRACE_MAX_VALUES 128
#define PFTRACE_TABLES 4

struct pftrace_events {
    struct import *import;
    bool is_foreign;
    struct map tables[PFTRACE_TABLES]; /* interned texts on the heap, by iid */
    struct map tracks;                 /* by uuid */
    /* The event being put together. zprof writes a slice's end right after its begin and its arrow. */
    struct event event;
    uint64_t open_uuid; /* 0 unless that is a slice that awaits its end */
    struct value pid, tid, id, values[PFTRACE_MAX_VALUES];
    ARRAY(char *) texts; /* its own, on the heap */
};

void pftrace_forget_texts(struct pftrace_events *events);
void pftrace_read_texts(struct pftrace_events *events, struct wire interned);
const char *pftrace_read_track(struct pftrace_events *events, struct wire descriptor);
const char *pftrace_read_event(struct pftrace_events *events, struct wire message, uint64_t ns);
void pftrace_events_free(struct pftrace_events *events);
