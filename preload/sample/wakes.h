/* In a sampled process, notes each call that wakes a blocked thread. The hooks take no lock and make no system call. */
#pragma once

typedef long system_call(long number, long a, long b, long c, long d, long e, long f);

/* Once, at load. Returns what syscall() is to call from now on: `next`, or a hook that leads to it. */
system_call *wakes_start(system_call *next);
