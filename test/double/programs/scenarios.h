/* The scenarios that use the runtime API. README.md gives their exact counts. */
#pragma once

#include "test/double/programs/kernels.h"

/* Launches `count` saxpy kernels of 100 us on the default stream inside a range, then waits for them outside it. */
void launch_batch(const char *range, int count);

/* workloads.c */
void scenario_basic(const char *), scenario_launches(const char *), scenario_copies(const char *);
void scenario_events(const char *), scenario_threads(const char *), scenario_graph(const char *);
void scenario_capture(const char *), scenario_backward(const char *), scenario_memory(const char *);
void scenario_overlap(const char *), scenario_errors(const char *), scenario_many(const char *);
void scenario_wasteful(const char *), scenario_clean(const char *);

/* lifetimes.c */
void scenario_pending(const char *), scenario_reset(const char *), scenario_fork(const char *);
void scenario_sleep(const char *), scenario_late(const char *), scenario_profiler_api(const char *);
void scenario_clock_step(const char *), scenario_quick_exit(const char *);
