/* The marks are a stream of their own, with a ring of one block and a part of the dictionary that the process never
 * uses. So they are read like any others, and nobody writes where the process does. */
#include "scripts/cli/control_mark.h"

#include "core/containers.h"
#include "core/control.h"
#include "core/files.h"
#include "core/format/encode.h"
#include "core/write/names.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <unistd.h>

#define MARKS_RING RING_PREFIX "marks"
#define MARK_NAMES_BYTES 65536
#define MARK_NAMES MORE_NAMES_PREFIX "marks.65536"

_Static_assert((NAME_TABLE_FULL - FIRST_CONTROL_NAME) * (MARK_NAME_MAX_BYTES + 16) < MARK_NAMES_BYTES, "too small");

/* The mapping holds the lock, against a second command. */
static void *map_locked(int directory, const char *name, size_t size, int *error)
{
    struct stat owner;
    int fd = openat(directory, name, O_RDWR | O_CREAT | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC, 0600);
    if (fd < 0) {
        *error = -errno;
        return NULL;
    }
    if (!geteuid() && fstat(directory, &owner) == 0) /* or the process could not read what root has added */
        (void)!fchown(fd, owner.st_uid, -1);
    flock(fd, LOCK_EX);
    *error = file_reserve(fd, 0, size);
    void *mapping = *error ? NULL : pages_map(fd, 0, size);
    if (!mapping && !*error)
        *error = -errno;
    close(fd);
    return mapping;
}

static name_id store_name(char *entries, const char *name)
{
    for (name_id id = FIRST_CONTROL_NAME; id < NAME_TABLE_FULL; id++) {
        struct entry *entry = (struct entry *)entries;
        if (entry->id != id || entry->size > MARK_NAME_MAX_BYTES) {
            memset(entry, 0, entry_stride(strlen(name)));
            encode_entry(entry, id, ENTRY_TEXT, name, strlen(name));
        }
        if (strcmp(entry->bytes, name) == 0)
            return id;
        entries += entry_stride(entry->size);
    }
    return 0;
}

static bool store_mark(struct block *block, name_id name, uint64_t tick)
{
    if (block->magic != BLOCK_MAGIC) {
        *block = encode_block_header(UINT32_MAX, CONTROL_TID, 0, tick, 0);
        strcpy(block->thread_name, "zprof control");
        __atomic_store_n(&block->magic, BLOCK_MAGIC, __ATOMIC_RELEASE);
    }
    uint32_t used = block->size;
    if (!name || used > BLOCK_CAPACITY - sizeof(struct record_header) - sizeof name)
        return false;
    used += encode_record(block->records + used, RECORD_MARK, 0, tick, &name, sizeof name);
    __atomic_store_n(&block->size, used, __ATOMIC_RELEASE);
    return true;
}

int control_add_mark(const char *recording, const char *name, uint64_t tick)
{
    int directory = open(recording, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (directory < 0)
        return -errno;
    int error;
    char *entries = map_locked(directory, MARK_NAMES, MARK_NAMES_BYTES, &error);
    struct block *block = entries ? map_locked(directory, MARKS_RING, BLOCK_BYTES, &error) : NULL;
    if (block) {
        error = store_mark(block, store_name(entries, name), tick) ? 0 : -E2BIG;
        munmap(block, BLOCK_BYTES);
    }
    if (entries)
        munmap(entries, MARK_NAMES_BYTES);
    close(directory);
    return error;
}
