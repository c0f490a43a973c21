#include "core/read/recording.h"

#include "core/files.h"
#include "core/job_guard.h"
#include "core/log.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>
#include <unistd.h>

#define NAMES_MAX_BYTES (2 * DICTIONARY_MAX_BYTES)
#define LOCK_ATTEMPTS 200
#define LOCK_PAUSE_NS (5 * NS_PER_MS)

void recording_note_damage(struct recording *recording, const char *what)
{
    if (!recording->damage)
        recording->damage = what;
}

static void note_read_error(struct recording *recording, int error)
{
    if (!recording->read_error && error != ENOENT && error != ELOOP && error != ENXIO)
        recording->read_error = error;
}

int recording_read_error(const struct recording *recording)
{
    return -(recording->read_error || !recording->companion ? recording->read_error : recording->companion->read_error);
}

void recording_close_file(int fd)
{
    close(job_release_descriptor(fd));
}

int recording_open_file(struct recording *recording, const char *name)
{
    if (recording->is_in_memory)
        return strstr(name, SEGMENT_PREFIX) ? fcntl(recording->spill_fd, F_DUPFD_CLOEXEC, 0) : -1;
    char *path = recording->directory < 0 ? text_format("%s/%s", recording->path, name) : NULL;
    int fd = openat(path ? AT_FDCWD : recording->directory, path ? path : name, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    if (fd < 0)
        note_read_error(recording, errno);
    free(path);
    struct stat status;
    if (fd >= 0 && (fstat(fd, &status) != 0 || !S_ISREG(status.st_mode))) {
        close(fd);
        return -1;
    }
    return job_guard_descriptor(fd);
}

static bool has_file(const char *directory, const char *name)
{
    char path[PATH_MAX];
    return snprintf(path, sizeof path, "%s/%s", directory, name) < PATH_MAX &&
           faccessat(AT_FDCWD, path, F_OK, AT_EACCESS) == 0;
}

bool recording_exists(const char *path)
{
    return has_file(path, STATE_FILE) || (has_file(path, NAMES_FILE) && has_file(path, RING_PREFIX "0"));
}

static bool shares_our_clock(const struct state_identity *identity)
{
    char boot_id[sizeof identity->boot_id] = "";
    clock_read_boot_id(boot_id, sizeof boot_id);
    return memcmp(boot_id, identity->boot_id, sizeof boot_id) == 0 && identity->uses_counter == clock_uses_counter;
}

static void take_state(struct recording *recording, const struct state *state, bool is_live)
{
    recording->identity = state->identity;
    memcpy(recording->losses, state->losses, sizeof state->losses);
    recording->unstored_samples = state->unstored_samples;
    recording->drained_bytes = state->drained_bytes;
    recording->window_closed_tick = state->window_closed_tick;
    recording->closed_ticks = state->closed_ticks;
    recording->ending = state->end_tick ? ENDING_EXITED : is_live ? ENDING_RUNNING : ENDING_DIED;
    recording->end_tick = state->end_tick ? state->end_tick : UINT64_MAX;

    size_t first_bad = CLOCK_SAMPLES_MAX;
    for (size_t index = 0; index < CLOCK_SAMPLES_MAX; index++) {
        if (clock_sample_seal(state->samples[index].sample).checksum != state->samples[index].checksum) {
            first_bad = MIN(first_bad, index);
            continue;
        }
        if (first_bad < index)
            recording_note_damage(recording, "a clock sample is unreadable");
        timebase_add(&recording->timebase, state->samples[index].sample);
    }
    /* A running process is cut at this moment, before any ring is read, so that all threads end together. */
    if (recording->ending == ENDING_RUNNING && shares_our_clock(&state->identity)) {
        struct clock_sample now = clock_take_sample();
        timebase_add(&recording->timebase, now);
        recording->end_tick = now.tick;
    }
}

static bool load_state(struct recording *recording)
{
    struct state *state = memory_new(sizeof *state);
    int fd = recording_open_file(recording, STATE_FILE);
    bool is_live = fd >= 0 && flock(fd, LOCK_SH | LOCK_NB) != 0 && errno == EWOULDBLOCK;
    size_t size = file_read_at(fd, state, sizeof *state, 0);
    if (fd >= 0)
        recording_close_file(fd);

    const struct state_identity *identity = &state->identity;
    bool is_newer = memcmp(identity->magic, STATE_MAGIC, sizeof identity->magic) == 0 &&
                    identity->version > RECORDING_VERSION &&
                    (identity->version_inverted == ~identity->version || state_identity_is_intact(identity));
    if (is_newer) {
        log_warn("%s has format version %u, and this zprof reads up to %d: use a newer zprof", recording->path,
                 identity->version, RECORDING_VERSION);
    } else {
        if (size < sizeof *state || !state_identity_is_intact(identity))
            recording_note_damage(recording, "its state file is cut or unreadable");
        if (!state_identity_is_intact(identity))
            state->identity = (struct state_identity){.pid = 1};
        take_state(recording, state, is_live);
    }
    free(state);
    return !is_newer;
}

__attribute__((nonnull)) static void add_block(struct recording *recording, const struct block *block,
                                               struct extent place)
{
    struct extent *last = recording->extents.count ? &recording->extents.items[recording->extents.count - 1] : NULL;
    if (last && !last->copy && !place.copy && last->stream == block->stream && last->segment == place.segment &&
        last->offset + last->size == place.offset && last->sequence + last->block_count == block->sequence) {
        last->block_count++;
        last->size += place.size;
        last->last_tick = MAX(last->last_tick, block->last_tick);
        return;
    }
    place.stream = block->stream;
    place.tid = block->tid;
    place.sequence = block->sequence;
    place.first_tick = block->first_tick;
    place.last_tick = block->last_tick;
    place.block_count = 1;
    *array_push(&recording->extents) = place;
    if (recording->timebase.samples.count < 2 && block->ns_per_tick > 1e-3F && block->ns_per_tick < 1e3F)
        recording->timebase.ns_per_tick = block->ns_per_tick;
}

static bool read_header(int fd, uint64_t offset, struct block *header)
{
    return file_read_at(fd, header, sizeof *header, offset) == sizeof *header;
}

static bool is_same_ring_block(const struct block *a, const struct block *b)
{
    return b->magic == BLOCK_MAGIC && a->stream == b->stream && a->sequence == b->sequence;
}

/* The writer may be filling, finishing or reusing the block. If it has reused it, a segment has the old one. */
static void copy_ring_block(struct recording *recording, int fd, uint64_t offset)
{
    struct block before, header, after;
    if (!read_header(fd, offset, &before) || !before.magic)
        return;
    if (!read_header(fd, offset, &header) || !is_same_ring_block(&before, &header) || header.size > BLOCK_CAPACITY) {
        if (recording->ending == ENDING_DIED)
            recording_note_damage(recording, "a block in a ring is unreadable");
        return;
    }
    struct block *copy = memory_new(sizeof *copy + header.size);
    *copy = header;
    copy->last_tick = before.last_tick; /* read before the size, so that a finished block has its final size */
    copy->size = file_read_at(fd, copy->records, header.size, offset + sizeof header);
    if (read_header(fd, offset, &after) && is_same_ring_block(&before, &after))
        add_block(recording, copy, (struct extent){.copy = copy, .segment = UINT32_MAX});
    else
        free(copy);
}

static void copy_ring(struct recording *recording, int fd, const char *name, uint64_t size)
{
    (void)name;
    if (size % BLOCK_BYTES && recording->ending != ENDING_RUNNING)
        recording_note_damage(recording, "a ring is cut short");
    for (uint64_t offset = 0; offset < size; offset += BLOCK_BYTES)
        copy_ring_block(recording, fd, offset);
}

static uint64_t find_next_magic(int fd, uint64_t offset, uint64_t size)
{
    const uint32_t magic = BLOCK_MAGIC;
    char window[4 * KIB];
    for (size_t got; (got = file_read_at(fd, window, sizeof window, offset)) >= sizeof magic;) {
        const char *found = memmem(window, got, &magic, sizeof magic);
        if (found)
            return offset + (found - window);
        offset += got - (sizeof magic - 1);
    }
    return size;
}

static uint32_t segment_number(const char *name)
{
    return strtoul(name + strlen(SEGMENT_PREFIX), NULL, 10);
}

/* What is unreadable here shows later, as fewer bytes than the state says were drained. A block torn by a kill does
 * not, and is still in its ring. */
static void index_segment(struct recording *recording, int fd, const char *name, uint64_t size)
{
    uint32_t number = segment_number(name);
    struct block header;
    for (uint64_t offset = 0; offset < size && read_header(fd, offset, &header);) {
        uint64_t block_size = sizeof header + header.size;
        if (block_header_is_intact(&header) && offset + block_size <= size) {
            add_block(recording, &header, (struct extent){.segment = number, .offset = offset, .size = block_size});
            offset += block_size;
        } else {
            offset = find_next_magic(fd, offset + 1, size);
        }
    }
}

typedef void file_visitor(struct recording *, int fd, const char *name, uint64_t size);

static void visit_file(struct recording *recording, const char *name, file_visitor *visit)
{
    int fd = recording_open_file(recording, name);
    if (fd < 0)
        return;
    struct stat status;
    if (fstat(fd, &status) == 0)
        visit(recording, fd, name, status.st_size);
    recording_close_file(fd);
}

static void visit_files(struct recording *recording, const char *prefix, file_visitor *visit)
{
    struct dirent **entries;
    int count = scandirat(recording->directory, ".", &entries, NULL, NULL);
    if (count < 0) {
        note_read_error(recording, errno);
        recording_note_damage(recording, "its files cannot be listed");
        return;
    }
    for (int index = 0; index < count; index++) {
        if (strncmp(entries[index]->d_name, prefix, strlen(prefix)) == 0)
            visit_file(recording, entries[index]->d_name, visit);
        free(entries[index]);
    }
    free(entries);
}

/* Of two copies of a block, the segment's comes first: it is finished and has a checksum. */
static int compare_extents(const void *left, const void *right)
{
    const struct extent *a = left, *b = right;
    if (a->stream != b->stream)
        return COMPARE(a->stream, b->stream);
    return a->sequence != b->sequence ? COMPARE(a->sequence, b->sequence) : COMPARE(a->segment, b->segment);
}

static void replace_lost_clock(struct recording *recording)
{
    if (recording->timebase.samples.count < 2)
        recording_note_damage(recording, "its clock samples are lost");
    uint64_t first_tick = INT64_MAX;
    array_each (extent, &recording->extents)
        first_tick = MIN(first_tick, extent->first_tick);
    if (!recording->timebase.samples.count)
        timebase_add(&recording->timebase, (struct clock_sample){.tick = first_tick});
}

/* While the lock is held, the process neither retires segments nor removes the recording. Whoever has it alone for
 * longer than a moment is stopped, and so does neither. */
static void share_lock(int directory)
{
    for (int attempt = 0; attempt < LOCK_ATTEMPTS && flock(directory, LOCK_SH | LOCK_NB) != 0 && errno == EWOULDBLOCK;
         attempt++)
        clock_sleep(LOCK_PAUSE_NS);
}

bool recording_hold(struct recording *recording)
{
    if (recording->directory >= 0)
        return true;
    recording->directory = job_guard_descriptor(open(recording->path, O_RDONLY | O_DIRECTORY | O_CLOEXEC));
    if (recording->directory >= 0)
        share_lock(recording->directory);
    return recording->directory >= 0;
}

static void release(struct recording *recording)
{
    if (recording->directory < 0)
        return;
    flock(recording->directory, LOCK_UN); /* a child forked meanwhile would keep the lock */
    recording_close_file(recording->directory);
    recording->directory = -1;
}

static struct recording *recording_new(const char *path)
{
    struct recording *recording = memory_new(sizeof *recording);
    *recording = (struct recording){
        .path = text_copy(path), .directory = -1, .spill_fd = -1, .open_segment_fd = -1, .timebase.ns_per_tick = 1};
    return recording;
}

static void add_names(struct recording *recording, int fd, const char *name, uint64_t size)
{
    const char *dot = strrchr(name, '.');
    size =
        MIN(dot ? MIN(size, strtoull(dot + 1, NULL, 10)) : size, NAMES_MAX_BYTES - recording->dictionary.bytes.count) &
        ~3UL;
    array_reserve(&recording->dictionary.bytes, recording->dictionary.bytes.count + size);
    file_read_at(fd, recording->dictionary.bytes.items + recording->dictionary.bytes.count, size, 0);
    recording->dictionary.bytes.count += size;
}

static void load_names(struct recording *recording)
{
    recording->dictionary.folder = recording->path;
    visit_files(recording, MORE_NAMES_PREFIX, add_names);
    visit_file(recording, NAMES_FILE, add_names);
    dictionary_index(&recording->dictionary);
}

static bool load_files(struct recording *recording)
{
    if (!load_state(recording))
        return false;
    /* Against the flow of the data: a block leaves a ring only for a segment, and its names were stored before it. */
    visit_files(recording, RING_PREFIX, copy_ring);
    visit_files(recording, SEGMENT_PREFIX, index_segment);
    array_sort(&recording->extents, compare_extents);
    load_names(recording);
    replace_lost_clock(recording);
    return true;
}

struct recording *recording_open_alone(const char *path)
{
    struct recording *recording = recording_new(path);
    bool is_held = recording_hold(recording), is_recording = is_held && recording_exists(path);
    if (!is_recording)
        log_warn("cannot read %s: %s", path,
                 is_held || errno == ENOTDIR ? "it is not a recording (a directory named *" RECORDING_ENDING ")"
                                             : error_text(errno));
    if (!is_recording || !load_files(recording)) {
        recording_close(recording);
        return NULL;
    }
    if (recording->ending != ENDING_RUNNING)
        release(recording);
    return recording;
}

struct recording *recording_adopt(const char *label, struct store_image image)
{
    struct recording *recording = recording_new(label);
    recording->is_in_memory = true;
    take_state(recording, image.state, false);
    free(image.state);
    recording->spill_fd = image.spill_fd;
    index_segment(recording, recording->spill_fd, SEGMENT_PREFIX "0", image.spill_size);
    array_each (block, &image.blocks)
        add_block(recording, *block, (struct extent){.copy = *block, .segment = UINT32_MAX});
    array_free(&image.blocks);
    array_sort(&recording->extents, compare_extents);
    recording->dictionary.bytes.items = image.names;
    recording->dictionary.bytes.count = recording->dictionary.bytes.capacity = image.names_size;
    dictionary_index(&recording->dictionary);
    replace_lost_clock(recording);
    return recording;
}

void recording_rest(struct recording *recording)
{
    if (recording->open_segment_fd >= 0) {
        recording_close_file(recording->open_segment_fd);
        recording->open_segment_fd = -1;
    }
}

// NOLINTNEXTLINE(misc-no-recursion): a companion has none
void recording_close(struct recording *recording)
{
    if (recording->companion)
        recording_close(recording->companion);
    array_each (extent, &recording->extents)
        free(extent->copy);
    array_free(&recording->extents);
    array_free(&recording->timebase.samples);
    dictionary_free(&recording->dictionary);
    if (recording->open_segment_fd >= 0)
        recording_close_file(recording->open_segment_fd);
    if (recording->spill_fd >= 0)
        close(recording->spill_fd);
    release(recording);
    free(recording->path);
    free(recording);
}

void recording_delete_segments_before(struct recording *recording, uint32_t number)
{
    struct dirent **entries = NULL;
    int count = scandirat(recording->directory, ".", &entries, NULL, NULL);
    for (int index = 0; index < count; index++) {
        const char *name = entries[index]->d_name;
        if (!strncmp(name, SEGMENT_PREFIX, strlen(SEGMENT_PREFIX)) && segment_number(name) < number)
            unlinkat(recording->directory, name, 0);
        free(entries[index]);
    }
    free(entries);
}

size_t recording_read_block(struct recording *recording, uint32_t segment, uint64_t offset, struct block *block,
                            bool *intact)
{
    if (recording->open_segment_fd < 0 || recording->open_segment != segment) {
        char name[32];
        snprintf(name, sizeof name, SEGMENT_FILE, segment);
        if (recording->open_segment_fd >= 0)
            recording_close_file(recording->open_segment_fd);
        recording->open_segment = segment;
        recording->open_segment_fd = recording_open_file(recording, name);
    }
    int fd = recording->open_segment_fd;
    *intact = false;
    if (!read_header(fd, offset, block) || !block_header_is_intact(block))
        return 0;
    *intact = file_read_at(fd, block->records, block->size, offset + sizeof *block) == block->size &&
              checksum(block->records, block->size) == block->records_checksum;
    return sizeof *block + block->size;
}

bool recording_has_lost_writer(struct recording *recording)
{
    int fd = recording->ending == ENDING_EXITED ? -1 : recording_open_file(recording, STATE_FILE);
    bool is_unlocked = fd >= 0 && flock(fd, LOCK_SH | LOCK_NB) == 0;
    if (fd >= 0)
        recording_close_file(fd);
    return is_unlocked;
}

bool recording_is_companion(struct recording *recording)
{
    return dictionary_fact(&recording->dictionary, FACT_RUN, RUN_OBSERVER) != NULL;
}

int64_t recording_begin_ns(struct recording *recording)
{
    return timebase_ns(&recording->timebase, recording->timebase.samples.items[0].tick);
}
