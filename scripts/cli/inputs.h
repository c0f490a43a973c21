/* What the user names on the command line: recordings, folders, Chrome traces and reports. */
#pragma once

#include "core/import/import.h"
#include "sinks/report/report.h"

struct inputs {
    recording_list recordings;   /* by rank and then by start, on one time axis */
    json_t *report;              /* if the input was a report; there are then no recordings */
    int64_t begin_ns;            /* of the earliest process */
    uint64_t losses[LOSS_KINDS]; /* of all processes, once they are played */
    struct map by_events;        /* the importer's */
    size_t found_count;          /* recordings and traces in folders, repeated ones too */
    struct run_taker *runs;      /* or NULL */
};

/* Returns false after a one-line message, leaving nothing to close. */
bool inputs_open(struct inputs *inputs, char *const *paths, size_t count);
/* The same. If the path is a report of repeated runs, they go to `runs`, and its own list is empty. */
bool inputs_open_with_runs(struct inputs *inputs, char *const *paths, size_t count, struct run_taker *runs);
/* For recordings that the caller has opened itself: what inputs_open() does once it has all. It needs no importer. */
void inputs_arrange(struct inputs *inputs);
/* Delivers every recording to `sink`, and to `also` unless that is NULL. */
void inputs_play(struct inputs *inputs, struct sink *sink, struct sink *also);
void inputs_close(struct inputs *inputs);
