/* Keeps zprof's memory from counting against a host that locks its own. */
#pragma once

/* Does what `lock_all(flags)`, libc's mlockall, would do without zprof in the process. */
int memory_lock_host(int (*lock_all)(int flags), int flags);
