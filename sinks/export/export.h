/* The outputs for scripts and other tools. Only the command has them; docs/scripts.md describes them. */
#pragma once

#include "sinks/tables/report_data.h"
#include "sinks/trace.h"

#define DATABASE_ENDING ".sqlite"
#define PPROF_ENDING ".pprof"

/* Plays the recordings to the sink, and to no other: an export uses the spans' notes, as the report does. */
struct export_source {
    void (*play)(void *context, struct sink *sink);
    void *context;
};

/* Each returns 0 or an error (see output_error_text). They are weak, so that the library's jobs do not link them. */
__attribute__((weak)) int sqlite_file_write(const struct trace_options *options, struct export_source source,
                                            const struct report_data *report);
__attribute__((weak)) int pprof_write(const struct trace_options *options, struct export_source source);

/* Whether any of the time between the two, which are Unix times, lies in the part to keep. */
static inline bool export_keeps(const struct trace_options *options, int64_t begin_ns, int64_t end_ns)
{
    return end_ns - options->base_ns >= options->from_ns &&
           (!options->until_ns || begin_ns - options->base_ns <= options->until_ns);
}
