/* Writes the outputs of open recordings: for `run`, for `export` and for a host's jobs. */
#pragma once

#include "scripts/cli/inputs.h"

struct views {
    const char *trace;             /* its ending picks the format; NULL for none */
    const char *report;            /* JSON or a page; NULL for none */
    int64_t from_ns, until_ns;     /* the part to keep, from the start of the run; `until_ns` 0 has no end */
    const char *source;            /* what a part may be cut from later, or NULL */
    LIST(struct report_data) runs; /* for the report's field of that name */
    bool owns_recordings;          /* they are of a run that is ours, and will stay if an output fails */
    bool keeps_recordings;         /* they outlast the outputs, and perhaps the binaries that name their call sites */
    bool is_quiet;                 /* does not say where the files are */
    bool prints_table;
    bool has_printed_table; /* and does not print the same one again; these two are kept up to date */
    int64_t events_in_table;
};

/* Returns 0 if the outputs hold all that the inputs do. Otherwise says why not, and returns a negative errno. */
int views_write(struct views *views, struct inputs *inputs);
/* Writes a finished report, as JSON or as a page. */
int views_write_report(const struct views *views, const char *path, const struct report_data *report);
/* Writes a finished report and the events of the inputs to `trace`, as SQLite's tables. */
int views_write_database(const struct views *views, struct inputs *inputs, const struct report_data *report);
