#include "core/format/store_folder.h"

#include "core/files.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <unistd.h>

#define LARGEST_SEGMENT (32 * MIB)
#define FEWEST_SEGMENTS 8

static int open_file(const char *folder, const char *name, int flags)
{
    char path[PATH_MAX];
    if (snprintf(path, sizeof path, "%s/%s", folder, name) >= (int)sizeof path)
        return -ENAMETOOLONG;
    int fd = open(path, flags | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0600);
    return fd < 0 ? -errno : fd;
}

/* Writes all of the bytes, or leaves the file at `offset` bytes. */
static int append_to_file(const struct store_folder *folder, const char *name, uint64_t offset, const void *bytes,
                          size_t size)
{
    int fd = open_file(folder->path, name, O_WRONLY);
    if (fd < 0)
        return fd;
    int error = lseek(fd, offset, SEEK_SET) < 0 ? -errno : file_write(fd, bytes, size);
    if (error)
        (void)!ftruncate(fd, offset);
    close(fd);
    return error;
}

static int map_state(struct store_folder *folder, const char *path)
{
    int fd = open_file(path, STATE_FILE, O_RDWR);
    if (fd < 0)
        return fd;
    int error = file_reserve(fd, 0, sizeof *folder->state);
    void *mapping = error ? MAP_FAILED : mmap(NULL, sizeof *folder->state, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    if (mapping != MAP_FAILED) {
        folder->state = mapping;
        flock(fd, LOCK_EX | LOCK_NB);
        madvise(mapping, sizeof *folder->state, MADV_DONTFORK); /* a child must not keep the lock */
    } else if (!error) {
        error = -errno;
    }
    close(fd);
    return error;
}

static struct clock_sample sample_moved_to(struct clock_sample sample, int64_t monotonic_ns, double ns_per_tick)
{
    int64_t by_ns = monotonic_ns - sample.monotonic_ns;
    int64_t tick = (int64_t)sample.tick + (int64_t)((double)by_ns / ns_per_tick);
    return (struct clock_sample){MAX(tick, 1), monotonic_ns, sample.realtime_ns + by_ns};
}

/* At doubling intervals, then each second, then more rarely, so that the table lasts for years. */
static void add_clock_sample(struct store_folder *folder, struct clock_sample now)
{
    folder->ns_per_tick = clock_ns_per_tick(&now);
    folder->state->samples[folder->sample_count++] = clock_sample_seal(now);
    int64_t elapsed_ns = now.monotonic_ns - clock_origin().monotonic_ns;
    int64_t interval_ns = MAX(MIN(elapsed_ns, NS_PER_SECOND), elapsed_ns / 128);
    folder->next_sample_ns = folder->sample_count < CLOCK_SAMPLES_MAX ? now.monotonic_ns + interval_ns : INT64_MAX;
}

void store_folder_sample_clock(struct store_folder *folder)
{
    if (clock_ns(CLOCK_MONOTONIC) >= folder->next_sample_ns)
        add_clock_sample(folder, clock_take_sample());
}

uint64_t store_folder_tick(struct store_folder *folder, int64_t monotonic_ns)
{
    if (monotonic_ns >= folder->next_sample_ns)
        store_folder_sample_clock(folder);
    /* Between two samples, this is the inverse of what a reader does. */
    const struct stored_sample *first = folder->state->samples, *from = first + folder->sample_count - 1;
    double rate = folder->ns_per_tick;
    for (; from > first && from->sample.monotonic_ns > monotonic_ns; from--) {
        rate = (double)(from->sample.monotonic_ns - from[-1].sample.monotonic_ns) /
               (double)MAX(from->sample.tick - from[-1].sample.tick, 1);
    }
    return sample_moved_to(from->sample, monotonic_ns, rate).tick;
}

static void describe_process(struct store_folder *folder, struct state_identity identity, int64_t begin_ns)
{
    struct clock_sample now = clock_take_sample();
    begin_ns = MIN(begin_ns ? begin_ns : INT64_MAX, now.monotonic_ns - 1000);
    identity.start = sample_moved_to(now, begin_ns, clock_ns_per_tick(&now));
    identity.uses_counter = clock_uses_counter;
    clock_read_boot_id(identity.boot_id, sizeof identity.boot_id);
    state_identity_seal(&identity);
    folder->state->identity = identity;
    folder->state->samples[folder->sample_count++] = clock_sample_seal(identity.start);
    add_clock_sample(folder, now);
}

int store_folder_create(struct store_folder *folder, const char *path, struct state_identity identity, int64_t begin_ns,
                        uint64_t max_bytes)
{
    /* Built under a hidden name and renamed, so that nobody sees a recording without its lock and its clock. */
    const char *slash = strrchr(path, '/');
    char *scratch = text_format("%.*s.zprof-XXXXXX", slash ? (int)(slash - path + 1) : 0, path);
    int error = mkdtemp(scratch) ? map_state(folder, scratch) : -errno;
    if (!error) {
        describe_process(folder, identity, begin_ns);
        if (rename(scratch, path) != 0)
            error = errno == ENOTEMPTY || errno == ENOTDIR ? -EEXIST : -errno;
    }
    if (error) {
        if (folder->state)
            munmap(folder->state, sizeof *folder->state);
        directory_remove(scratch);
    } else {
        folder->path = text_copy(path);
        folder->segment_size = max_bytes ? MIN(LARGEST_SEGMENT, max_bytes / FEWEST_SEGMENTS) : LARGEST_SEGMENT;
        folder->segment_size = MAX(folder->segment_size, BLOCK_BYTES);
        folder->most_segments = max_bytes ? MAX(MIN(max_bytes / folder->segment_size, UINT32_MAX), 2) : UINT32_MAX;
    }
    free(scratch);
    return error;
}

int store_folder_write_names(struct store_folder *folder, const struct name_table *names)
{
    if (folder->names_size == names->bytes.count)
        return 0;
    int error = append_to_file(folder, NAMES_FILE, folder->names_size, names->bytes.items + folder->names_size,
                               names->bytes.count - folder->names_size);
    if (!error)
        folder->names_size = names->bytes.count;
    return error;
}

static int append_to_segment(struct store_folder *folder, bool starts_another, const struct block *block, size_t size)
{
    if (starts_another) {
        folder->newest++;
        folder->newest_size = 0;
    }
    char name[32];
    snprintf(name, sizeof name, SEGMENT_FILE, folder->newest);
    return append_to_file(folder, name, folder->newest_size, block, size);
}

int store_folder_append(struct store_folder *folder, struct block *block)
{
    size_t size = sizeof *block + block->size;
    block_add_checksums(block);
    int error = append_to_segment(folder, folder->newest_size + size > folder->segment_size, block, size);
    if (error == -EFBIG && folder->newest_size) /* a limit on one file's size need not end the recording */
        error = append_to_segment(folder, true, block, size);
    if (!error) {
        folder->newest_size += size;
        folder->state->drained_bytes += size;
    }
    return error;
}

void store_folder_delete_before(struct store_folder *folder, uint32_t number)
{
    for (; folder->oldest < MIN(number, folder->newest); folder->oldest++) {
        char *path = text_format("%s/" SEGMENT_FILE, folder->path, folder->oldest);
        unlink(path);
        free(path);
    }
}

void store_folder_close(struct store_folder *folder, int64_t end_ns)
{
    if (folder->sample_count < CLOCK_SAMPLES_MAX)
        add_clock_sample(folder, clock_take_sample());
    folder->state->end_tick = store_folder_tick(folder, end_ns);
    munmap(folder->state, sizeof *folder->state);
    free(folder->path);
}
