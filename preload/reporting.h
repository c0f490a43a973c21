/* The report inside the profiled process: its file, its table, and the retiring that keeps a long run small. */
#pragma once

#include "preload/outputs.h"
#include "sinks/report.h"

/* For drain_set_retirer(). */
bool reporting_retire(unsigned first_wanted);

/* These three belong to an export, under its lock. */
/* Whether the table is to be printed on this occasion, although the files may hold everything. */
bool reporting_owes_table(enum occasion occasion);
/* NULL if this export needs no report. */
struct report *reporting_begin(enum occasion occasion);
/* Writes the file, prints the table if it is due, and frees the report. Returns 0 or a negative errno. */
int reporting_finish(struct report *report, enum occasion occasion);

void reporting_after_fork(void);
