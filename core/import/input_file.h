/* The bytes of a user's file or pipe, plain or gzip. The first can be looked at before any reader takes them. */
#pragma once

#include "core/base.h"

#include <zlib.h>

struct input_file {
    const char *path;     /* for messages */
    const char *location; /* the same, unless the file was made from that one */
    uint64_t size;        /* before unpacking; 0 for a pipe */
    const uint8_t *head;
    size_t head_size; /* up to 256 KiB */
    /* Private: */
    size_t head_taken;
    gzFile stream;
};

/* Returns false and sets errno if it cannot. */
bool input_file_open(struct input_file *file, const char *path);
void input_file_close(struct input_file *file);
/* Reads from the first byte on. It gives less than `size`, which is under 2 GiB, only at the end or at a fault. */
size_t input_file_read(struct input_file *file, void *into, size_t size);
/* Why reading has stopped early, in words for the user; NULL if it has not. */
const char *input_file_fault(const struct input_file *file);
bool input_file_is_packed(const struct input_file *file);
bool input_file_unpacks_too_far(const struct input_file *file);
/* From 0 to 1. */
double input_file_share_read(const struct input_file *file);

/* Creates an empty file in $TMPDIR, for the caller to unlink. Sets `path`, on the heap, even if it returns -1. */
int temporary_file_make(char **path);
