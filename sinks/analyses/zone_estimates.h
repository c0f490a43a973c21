/* Reconciles zones' sampled times with their measured ones. */
#pragma once

#include "sinks/analyses/sample_profile.h"
#include "sinks/report/row_tables.h"

struct zone_estimate {
    struct state_times times; /* with those of the zones inside it */
    double kept;              /* the share of its own samples' time that fits into it */
    double unexplained_ns;    /* of its own time */
    bool is_known;            /* a range has no thread, and so no samples */
};

/* One for each row, on the heap. */
struct zone_estimate *zone_estimates_make(const struct profile *profile, const struct row_table *zones);
