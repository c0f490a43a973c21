/* The sink that writes a trace. The path's ending picks the format: .pftrace, .json.gz, or else Chrome JSON. */
#pragma once

#include "core/read/sink.h"

struct trace_options {
    const char *path;
    int64_t base_ns; /* time zero; no later than the first process's begin */
    /* The part to keep, from base_ns on. Both 0 keeps all; `until_ns` 0 has no end. */
    int64_t from_ns, until_ns;
};

struct trace_summary {
    uint64_t written; /* slices, ranges, marks and counter values */
    uint64_t retired;
    uint64_t losses[LOSS_KINDS];
    int64_t length_ns;
};

struct trace;

/* Returns NULL and sets `error` (see output_error_text) if the file cannot be started. */
struct trace *trace_open(const struct trace_options *options, int *error);
struct sink *trace_sink(struct trace *trace);
/* Puts the file in place and frees the trace. Returns 0 or an error. */
int trace_close(struct trace *trace, struct trace_summary *summary);
/* Says where the file is and how to open it. If it is too big for a browser, says how to cut it from `recording`, or
 * how to keep the recording if that is NULL. */
void trace_announce(const char *path, const struct trace_summary *summary, const char *recording);
/* Warns in one line of every kind of loss that happened. */
void losses_announce(const uint64_t losses[LOSS_KINDS]);
