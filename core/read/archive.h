/* Saves or loads state through one description of it, so that the two directions cannot drift apart. What is
 * archived is part of the recording's format. Structs and items are stored with their size, so a field may be added
 * at the end: it loads as zero from an older file. Any other change needs a new version of the section. */
#pragma once

#include "core/containers.h"

#define SECTION_TAG_BYTES 4

struct archive {
    ARRAY(uint8_t) bytes;
    size_t offset;
    uint32_t version; /* of the section, as it was saved */
    bool loading;
    bool failed; /* loading ran out of bytes, which then read as zeroes; a loader sets it for a value out of range */
};

enum section_result { SECTION_DONE, SECTION_ABSENT /* or newer than `version` */, SECTION_DAMAGED };

/* Saves or loads the section with this tag of four letters, through `describe`. Sections load in any order, and those
 * that nobody asks for are skipped. */
enum section_result archive_section(struct archive *archive, const char *tag, uint32_t version,
                                    void (*describe)(void *state, struct archive *), void *state);

void archive_bytes(struct archive *archive, void *bytes, size_t size);
/* For a number, whose size never changes. */
#define archive_value(archive, lvalue) archive_bytes(archive, &(lvalue), sizeof(lvalue))
void archive_items(struct archive *archive, void *items, size_t count, size_t item_size);
/* For a struct that holds no pointers. */
#define archive_struct(archive, lvalue) archive_items(archive, &(lvalue), 1, sizeof(lvalue))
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
#define archive_array(archive, array)                                                   \
    do {                                                                                \
        size_t archived_count = archive_count(archive, (array)->count);                 \
        array_reserve(array, archived_count);                                           \
        (array)->count = archived_count;                                                \
        archive_items(archive, (array)->items, archived_count, sizeof *(array)->items); \
    } while (0)
