/* A report as text or as Markdown. */
#pragma once

#include "sinks/tables/report_data.h"

struct view_options {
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

/* The report may come from a user's file. `options` may be NULL. On the heap. */
char *report_format(const struct report_data *report, const struct view_options *options);
