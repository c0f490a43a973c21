/* Stack samples in the graph. A thread's time between two events goes to the functions that it was sampled in. */
#pragma once

#include "sinks/replay/actor.h"

void sampled_add(struct actor *actor, const struct observation *observed, struct sample sample);
