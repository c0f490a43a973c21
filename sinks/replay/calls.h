/* CUDA calls in the graph: those that queue work, those that order it, and those that wait for it. */
#pragma once

#include "sinks/replay/actor.h"

/* The thread has been charged up to the call's begin. */
void calls_begin(struct actor *actor, struct host_thread *thread, const struct span *call);
void calls_end(struct actor *actor, struct host_thread *thread, const struct span *call);
void calls_free(struct actor *actor);
