/* The profile as fields of the report. */
#pragma once

#include "sinks/analyses/sample_profile.h"
#include "sinks/report/analysis.h"

void profile_describe(struct profile *profile, struct report *report, json_t *document);
/* {"name", "module", "language"} */
json_t *profile_describe_function(const struct catalog *catalog, uint32_t function);
/* Sets "cpu_ns", "wait_ns" and "runnable_ns", and returns the object. */
json_t *profile_describe_times(json_t *object, const struct state_times *times);
