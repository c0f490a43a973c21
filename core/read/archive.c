#include "core/read/archive.h"

#include "core/read/timebase.h"

#include <string.h>

void archive_bytes(struct archive *archive, void *bytes, size_t size)
{
    if (!size)
        return;
    if (!archive->loading) {
        array_reserve(&archive->bytes, archive->bytes.count + size);
        memcpy(archive->bytes.items + archive->bytes.count, bytes, size);
        archive->bytes.count += size;
    } else if (!archive->failed && size <= archive->bytes.count - archive->offset) {
        memcpy(bytes, archive->bytes.items + archive->offset, size);
        archive->offset += size;
    } else {
        memset(bytes, 0, size);
        archive->failed = true;
    }
}

static void archive_item(struct archive *archive, void *item, size_t size, size_t stored_size)
{
    size_t shared = MIN(size, stored_size);
    archive_bytes(archive, item, shared);
    if (size > shared)
        memset((char *)item + shared, 0, size - shared);
    archive->failed |= stored_size - shared > archive->bytes.count - archive->offset;
    archive->offset += archive->failed ? 0 : stored_size - shared;
}

void archive_items(struct archive *archive, void *items, size_t count, size_t item_size)
{
    uint32_t stored_size = item_size;
    archive_value(archive, stored_size);
    if (stored_size == item_size) {
        archive_bytes(archive, items, count * item_size);
        return;
    }
    for (size_t index = 0; index < count; index++)
        archive_item(archive, (char *)items + index * item_size, item_size, stored_size);
}

size_t archive_count(struct archive *archive, size_t count)
{
    uint32_t stored = count;
    archive_value(archive, stored);
    archive->failed |= archive->loading && stored > archive->bytes.count - archive->offset;
    return archive->failed ? 0 : stored;
}

void archive_flag(struct archive *archive, bool *flag)
{
    uint8_t stored = *flag;
    archive_value(archive, stored);
    *flag = stored;
}

void archive_time(struct archive *archive, int64_t *ns)
{
    archive_value(archive, *ns);
    if (archive->loading)
        *ns = MAX(0, MIN(*ns, TIME_LIMIT_NS));
}

void archive_text(struct archive *archive, char **text)
{
    size_t size = archive_count(archive, archive->loading ? 0 : strlen(*text));
    if (archive->loading)
        *text = memory_new(size + 1);
    archive_bytes(archive, *text, size);
}

void archive_map(struct archive *archive, struct map *map, size_t value_size)
{
    void *value = NULL;
    size_t left = archive_count(archive, map->count);
    uint32_t stored_size = value_size;
    archive_value(archive, stored_size);
    if (!archive->loading) {
        map_each (value, map) {
            archive_bytes(archive, &(uint64_t){map_key_of(value)}, sizeof(uint64_t));
            archive_bytes(archive, value, value_size);
        }
        return;
    }
    for (uint64_t key; left && !archive->failed; left--) {
        archive_value(archive, key);
        archive_item(archive, map_add(map, key, value_size), value_size, stored_size);
    }
}

struct section_header {
    char tag[SECTION_TAG_BYTES];
    uint32_t version;
    uint64_t size;
};

static void save_section(struct archive *archive, struct section_header header,
                         void (*describe)(void *, struct archive *), void *state)
{
    size_t start = archive->bytes.count;
    archive_value(archive, header);
    archive->version = header.version;
    describe(state, archive);
    header.size = archive->bytes.count - start - sizeof header;
    memcpy(archive->bytes.items + start, &header, sizeof header);
}

enum section_result archive_section(struct archive *archive, const char *tag, uint32_t version,
                                    void (*describe)(void *state, struct archive *), void *state)
{
    struct section_header header = {.version = version};
    if (!archive->loading) {
        memcpy(header.tag, tag, sizeof header.tag);
        save_section(archive, header, describe, state);
        return SECTION_DONE;
    }
    for (size_t offset = archive->offset; archive->bytes.count - offset >= sizeof header; offset += header.size) {
        memcpy(&header, archive->bytes.items + offset, sizeof header);
        offset += sizeof header;
        if (header.size > archive->bytes.count - offset)
            return SECTION_DAMAGED;
        if (memcmp(header.tag, tag, sizeof header.tag) != 0 || header.version > version)
            continue;
        struct archive part = {
            {archive->bytes.items + offset, header.size, 0}, .version = header.version, .loading = true};
        describe(state, &part);
        return part.failed ? SECTION_DAMAGED : SECTION_DONE;
    }
    return SECTION_ABSENT;
}
