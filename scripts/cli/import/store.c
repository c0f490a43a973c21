#include "scripts/cli/import/store.h"

#include "core/files.h"
#include "core/log.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

struct store {
    char *path;
    sigset_t signal_mask; /* as it was: an interruption waits until the directory is gone */
    int directory, segment;
    int error;
    int64_t begin_ns;
    const struct name_table *names;
    ARRAY(bool) is_stored; /* by id */
    ARRAY(char) dictionary;
    struct block *block;
    uint64_t segment_bytes;
};

static void warn_of_failure(const char *path, int error)
{
    log_warn("cannot write the temporary folder %s: %s; set TMPDIR to a place with room", path, error_text(error));
}

static int create_file(struct store *store, const char *name)
{
    int fd = openat(store->directory, name, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (fd < 0 && !store->error)
        store->error = -errno;
    return fd;
}

static void write_bytes(struct store *store, int fd, const void *bytes, size_t size)
{
    if (!store->error)
        store->error = file_write(fd, bytes, size);
}

static void write_file(struct store *store, const char *name, const void *bytes, size_t size)
{
    int fd = create_file(store, name);
    write_bytes(store, fd, bytes, size);
    if (fd >= 0)
        close(fd);
}

struct store *store_open(const struct name_table *names, int64_t begin_ns)
{
    const char *parent = getenv("TMPDIR");
    char *path = text_format("%s/zprof-XXXXXX", parent && *parent ? parent : P_tmpdir);
    if (!mkdtemp(path)) {
        warn_of_failure(path, errno);
        free(path);
        return NULL;
    }
    struct store *store = memory_new(sizeof *store);
    *store = (struct store){.path = path, .begin_ns = begin_ns, .names = names, .block = memory_new(BLOCK_BYTES)};
    sigset_t all;
    sigfillset(&all);
    sigprocmask(SIG_BLOCK, &all, &store->signal_mask);

    char name[32];
    snprintf(name, sizeof name, SEGMENT_FILE, 0);
    store->directory = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    store->error = store->directory < 0 ? -errno : 0;
    store->segment = create_file(store, name);
    return store;
}

// NOLINTNEXTLINE(misc-no-recursion): labels and facts refer only to texts
name_id store_name(struct store *store, name_id id)
{
    const struct entry *entry = name_table_entry(store->names, id);
    if (!entry || *array_at(&store->is_stored, id))
        return id;
    store->is_stored.items[id] = true;
    size_t size = entry_stride(entry->size);
    array_reserve(&store->dictionary, store->dictionary.count + size);
    memcpy(store->dictionary.items + store->dictionary.count, entry, size);
    store->dictionary.count += size;

    if (entry->kind == ENTRY_LABEL) {
        struct label label;
        memcpy(&label, entry->bytes, sizeof label);
        store_name(store, label.text);
        store_name(store, label.domain);
    } else if (entry->kind == ENTRY_FACT) {
        struct fact fact;
        memcpy(&fact, entry->bytes, sizeof fact);
        store_name(store, fact.value);
    }
    return id;
}

static void finish_block(struct store *store)
{
    struct block *block = store->block;
    if (!block->size)
        return;
    block_add_checksums(block);
    write_bytes(store, store->segment, block, sizeof *block + block->size);
    store->segment_bytes += sizeof *block + block->size;
    block->sequence++;
    block->size = 0;
}

void store_begin_stream(struct store *store, uint32_t tid)
{
    finish_block(store);
    *store->block =
        (struct block){.magic = BLOCK_MAGIC, .stream = store->block->stream + 1, .tid = tid, .ns_per_tick = 1};
}

/* A tick is a nanosecond. They count from 1, since 0 stands for none. */
uint64_t store_tick(const struct store *store, int64_t ns)
{
    return MAX(ns - store->begin_ns, 0) + 1;
}

void store_record(struct store *store, enum record_type type, uint8_t flags, int64_t ns, const void *body, size_t size)
{
    struct block *block = store->block;
    struct record_header header = {type << FORM_BITS | FORM_LONG, flags, size, store_tick(store, ns)};
    if (block->size + sizeof header + size > BLOCK_CAPACITY)
        finish_block(store);
    if (!block->size)
        block->first_tick = header.tick;
    block->last_tick = header.tick;
    memcpy(block->records + block->size, &header, sizeof header);
    if (size)
        memcpy(block->records + block->size + sizeof header, body, size);
    block->size += sizeof header + size;
}

static void write_state(struct store *store, const struct store_summary *summary)
{
    struct state *state = memory_new(sizeof *state);
    struct clock_sample start = {store_tick(store, store->begin_ns), 0, summary->epoch_ns + store->begin_ns};
    state->identity = (struct state_identity){.pid = summary->pid, .start = start};
    state_identity_seal(&state->identity);
    state->samples[0] = clock_sample_seal(start);
    state->samples[1] = clock_sample_seal((struct clock_sample){start.tick + 1, 1, start.realtime_ns + 1});
    memcpy(state->losses, summary->losses, sizeof state->losses);
    state->drained_bytes = store->segment_bytes;
    state->end_tick = store_tick(store, summary->end_ns);
    write_file(store, STATE_FILE, state, sizeof *state);
    free(state);
}

struct recording *store_finish(struct store *store, const struct store_summary *summary)
{
    finish_block(store);
    write_file(store, NAMES_FILE, store->dictionary.items, store->dictionary.count);
    write_state(store, summary);
    if (store->error)
        warn_of_failure(store->path, store->error);
    struct recording *recording = store->error ? NULL : recording_open(store->path);
    if (recording) {
        /* The reader keeps its current segment open, and there is no other. */
        recording->open_segment = 0;
        recording->open_segment_fd = store->segment;
    } else {
        close(store->segment);
    }
    close(store->directory);
    directory_remove(store->path);
    sigprocmask(SIG_SETMASK, &store->signal_mask, NULL);
    array_free(&store->is_stored);
    array_free(&store->dictionary);
    free(store->block);
    free(store->path);
    free(store);
    return recording;
}
