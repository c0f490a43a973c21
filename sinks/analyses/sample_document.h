/* The profile as fields of the report. */
#pragma once

#include "sinks/analyses/sample_profile.h"
#include "sinks/report/analysis.h"

void profile_describe(struct profile *profile, struct report *report);
struct report_function_name profile_name_function(struct arena *arena, const struct catalog *catalog,
                                                  uint32_t function);
struct report_thread_times profile_describe_times(const struct state_times *times);
/* The heaviest part of the catalog's tree. */
void profile_describe_stacks(struct arena *arena, const struct catalog *catalog, bool are_bytes,
                             report_stack_node_list *stacks);
