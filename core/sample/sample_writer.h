/* The writing thread: it puts raw samples in order, names them, and writes each process's companion. */
#pragma once

#include "core/control.h"
#include "core/read/recording.h"
#include "core/sample/batch.h"

struct sample_writer;

struct sample_writer_options {
    const char *folder;
    const char *counters;          /* the value of ZPROF_COUNTERS */
    const struct control *control; /* NULL if the window is always open */
    recording_retirer *retire;
    int64_t *moved_ns;
    const char *method;
    int hz;     /* 0 if no samples are taken */
    char *note; /* on the heap, or NULL */
};

/* NULL if its thread cannot be started. */
struct sample_writer *sample_writer_start(struct sample_writer_options options);
/* Takes what the batch holds. */
void sample_writer_tell(struct sample_writer *writer, struct batch *batch);
/* Writes the rest, and frees the writer. Returns 0, or the errno of a loss that no recording tells of. */
int sample_writer_stop(struct sample_writer *writer, bool was_killed);
