/* The sink that totals a run, and the report that it makes. */
#pragma once

#include "core/read/sink.h"
#include "sinks/tables/report_data.h"

struct what_if {
    const char *name;
    double factor;
};

struct report_options {
    /* Each of these overrides the setting that the recording holds. */
    const char *root;           /* NULL keeps the recording's */
    const char *frame;          /* likewise */
    int64_t warmup;             /* negative keeps the recording's */
    int64_t from_ns, until_ns;  /* the part to report on, from the start of the run; `until_ns` 0 has no end */
    bool by_thread, by_process; /* gives each item of "threads", or of "processes", its own "zones" */
    const struct what_if *what_if;
    size_t what_if_count;
};

struct report;

/* `options` may be NULL. Any number of processes may be played into one report. */
struct report *report_new(const struct report_options *options);
struct sink *report_sink(struct report *report);
/* Whether it could not honour its options, and has said so. Its figures are then not those that were asked for. */
bool report_has_refused(const struct report *report);
/* Once, after the last process. The caller frees the result, which outlasts the report. */
struct report_data *report_finish(struct report *report);
void report_free(struct report *report);
/* Folds the segments before `first_wanted` into the recording's checkpoint, as timeline_retire() does. */
int64_t report_retire(struct recording *recording, uint32_t first_wanted);
