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
    for (size_t left = archive_count(archive, map->count); left && !archive->failed; left--) {
        uint64_t key = 0;
        if (!archive->loading) {
            value = map_next(map, value);
            key = map_key_of(value);
        }
        archive_value(archive, key);
        archive_bytes(archive, archive->loading ? map_add(map, key, value_size) : value, value_size);
    }
}
