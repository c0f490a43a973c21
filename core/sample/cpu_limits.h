/* What holds a job back from the CPUs: the cores that each process may use, and its cgroup's quota. */
#pragma once

#include "core/sample/watch.h"

/* After each round of polls. It tells the report what has changed. */
void cpu_limits_look(struct watch *watch);
