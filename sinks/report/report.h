/* The sink that totals a run, and the report that it makes. */
#pragma once

#include "core/read/sink.h"

#include <jansson.h>

#define REPORT_FORMAT "zprof-report"
#define REPORT_VERSION 1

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
    bool is_brief;              /* zones may lack the fields that a table in its default order does not show */
    const struct what_if *what_if;
    size_t what_if_count;
};

struct table_options {
    const char *sort;           /* a zone field, such as "self_ns"; NULL is "total_ns" */
    const char *filter;         /* keeps rows whose name contains this, and their ancestors; NULL keeps all */
    int depth;                  /* of the zone tree; 0 is all */
    int top;                    /* rows at each level before the rest fold into one; 0 is the default */
    size_t width;               /* in columns; 0 is the default */
    bool flat;                  /* zones by name, without their paths */
    bool by_thread, by_process; /* lists them, even if they have only samples */
    bool markdown;
    bool color;
};

struct report;

/* `options` may be NULL. Any number of processes may be played into one report. */
struct report *report_new(const struct report_options *options);
struct sink *report_sink(struct report *report);
/* Whether it could not honour its options, and has said so. Its figures are then not those that were asked for. */
bool report_has_refused(const struct report *report);
json_t *report_to_json(struct report *report);
void report_free(struct report *report);
/* Folds the segments before `first_wanted` into the recording's checkpoint, as timeline_retire() does. */
int64_t report_retire(struct recording *recording, uint32_t first_wanted);

/* The table of a report document, which may come from a user's file. On the heap. */
char *report_format(const json_t *document, const struct table_options *options);
