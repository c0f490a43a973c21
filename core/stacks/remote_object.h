/* An object file in a process's memory, into which its compiler has written where it put each section. */
#pragma once

#include "core/containers.h"

#include <elf.h>
#include <sys/types.h>

#define OBJECT_BASE 4096 /* where a copy's code starts. libdw takes 0 for no address */

struct remote_object {
    uint64_t address, size;
};

typedef ARRAY(Elf64_Phdr) segment_list;

/* Its bytes on the heap, or NULL. */
char *remote_object_read(pid_t pid, struct remote_object object);
/* Where all of its code lies. Returns false if it has none. */
bool remote_object_find_code(pid_t pid, struct remote_object object, uint64_t *start, uint64_t *end);
/* As remote_object_read(), but with the code and the unwind rules as they were linked, at addresses from
 * OBJECT_BASE on. Such a file has no segments, so one is added to the list for each section of code. */
char *remote_object_as_loaded(pid_t pid, struct remote_object object, segment_list *segments);
