/* The writing thread: it puts sightings in order, names them, and writes each process's companion. */
#pragma once

#include "core/control.h"
#include "scripts/cli/sample/news.h"

struct scribe;

struct scribe_options {
    const char *folder;
    const char *counters;          /* the value of ZPROF_COUNTERS */
    const struct control *control; /* NULL if the window is always open */
    const char *method;
    int hz;     /* 0 if no samples are taken */
    char *note; /* on the heap, or NULL */
};

/* NULL if its thread cannot be started. */
struct scribe *scribe_start(struct scribe_options options);
/* Takes what the news holds. */
void scribe_tell(struct scribe *scribe, struct news *news);
/* Writes the rest, and frees the scribe. Returns 0, or the errno of a loss that no recording tells of. */
int scribe_stop(struct scribe *scribe, bool was_killed);
