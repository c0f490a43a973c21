/* The replay builds a graph of what waited for what, traces the critical path through it, and plays it again under each
 * fix and under --what-if. docs/design.md describes the model. */
#pragma once

#include "sinks/replay/places.h"
#include "sinks/report/analysis.h"

/* Its state is a struct run_replay. The function says which fixes remove a place's time, beyond those that the replay
 * marks itself. */
struct follower *replay_follow(fix_set (*further_fixes_of)(const struct place *place));
