/* File and memory primitives that never allocate from the host's heap. Errors are negative errno values. */
#pragma once

#include "core/base.h"

#include <sys/stat.h>

int file_write(int fd, const void *bytes, size_t size);
/* Returns how many bytes there were, which is fewer than `size` at the end of the file or on an error. */
size_t file_read_at(int fd, void *bytes, size_t size, uint64_t offset);
/* Reads a small file into `text` and terminates it. Returns its length, 0 if it cannot be read. */
size_t file_read_text(const char *path, char *text, size_t size);
/* Claims disk space now, so that a later store through a mapping cannot raise SIGBUS. */
int file_reserve(int fd, uint64_t offset, uint64_t size);
/* Calls `visit` for each entry of a directory that was just opened, until it returns false. */
void directory_visit(int directory, bool (*visit)(int directory, const char *name, void *context), void *context);
/* Deletes a directory that holds only files. */
void directory_remove(const char *path);
/* Zeroed memory straight from the kernel, or NULL. */
void *pages_allocate(size_t size);
/* Maps part of a file, shared and writable. NULL, with errno set, on failure. */
void *pages_map(int fd, uint64_t offset, size_t size);
/* Keeps later pages out of the host's mlockall(). */
void pages_stay_unlocked(void);

static inline bool file_is_same(const struct stat *a, const struct stat *b)
{
    return a->st_dev == b->st_dev && a->st_ino == b->st_ino;
}

bool text_ends_with(const char *text, const char *ending);
