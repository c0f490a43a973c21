/* The replay builds a graph of what waited for what, traces the critical path through it, and plays it again under each
 * fix and under --what-if. docs/analysis.md describes the model. */
#pragma once

#include "sinks/report/analysis.h"

/* Its state is a struct run_replay. */
struct follower *replay_follow(const struct process_stats *stats);
