/* Saves or loads state through one description of it, so that the two directions cannot drift apart. What is
 * archived is part of the recording's format. */
#pragma once

#include "core/containers.h"

struct archive {
    ARRAY(uint8_t) bytes;
    size_t offset;
    bool loading;
    bool failed; /* loading ran out of bytes, which then read as zeroes; a loader sets it for a value out of range */
};

void archive_bytes(struct archive *archive, void *bytes, size_t size);
#define archive_value(archive, lvalue) archive_bytes(archive, &(lvalue), sizeof(lvalue))
/* Saves `count`, or loads one that is no greater than the number of bytes left. */
size_t archive_count(struct archive *archive, size_t count);
void archive_flag(struct archive *archive, bool *flag);
/* A time, which is held within the timeline's limits on loading. */
void archive_time(struct archive *archive, int64_t *ns);
/* A string on the heap. */
void archive_text(struct archive *archive, char **text);
/* A map whose values hold no pointers. */
void archive_map(struct archive *archive, struct map *map, size_t value_size);
/* An ARRAY whose items hold no pointers. */
#define archive_array(archive, array)                                                    \
    do {                                                                                 \
        size_t archived_count = archive_count(archive, (array)->count);                  \
        array_reserve(array, archived_count);                                            \
        (array)->count = archived_count;                                                 \
        archive_bytes(archive, (array)->items, archived_count * sizeof *(array)->items); \
    } while (0)
