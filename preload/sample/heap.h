/* ZPROF_MEMORY=heap: puts hooks in the place of the allocator's functions and of mmap(). Without it, nothing is
 * touched. */
#pragma once

void heap_start(void);
