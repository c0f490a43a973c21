/* Takes the samples that a host's signal handler has left in its ring. */
#pragma once

#include "core/sample/watch.h"

void signal_ring_drain(struct watch *watch, struct watched_process *process);
