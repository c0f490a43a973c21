/* What a thread waits for, by the system call that it is in. */
#pragma once

#include "core/sample/procfs.h"
#include "core/stacks/interpreter.h"

struct call_meaning {
    enum thread_state state;
    bool awaits_event; /* as a thread does that has nothing to do */
};

struct call_meaning system_call_meaning(const struct task_call *call, const struct interpreter *interpreter);
