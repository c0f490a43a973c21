#include "core/format/store.h"

#include "core/files.h"
#include "core/format/encode.h"
#include "core/format/store_folder.h"
#include "core/samples.h"

struct store_stream {
    struct store *store;
    ARRAY(uint8_t) block; /* its header and records; it grows, since most threads fill little between flushes */
    uint32_t id, tid;
    uint32_t record_count;
    struct sample_loss samples; /* in the block */
    uint64_t sequence, time_base, last_tick;
};

struct store {
    struct name_table names;
    struct map streams; /* pointers, by tid */
    uint32_t last_stream_id;
    struct state *state;
    struct store_folder *folder; /* NULL in memory */
    int error;
    /* In memory only: */
    int64_t begin_ns;
    struct store_image image;
    bool is_spilling;
};

struct name_table *store_names(struct store *store)
{
    return &store->names;
}

void store_count_loss(struct store *store, enum loss loss, uint64_t count)
{
    store->state->losses[loss] += count;
}

void store_count_unstored_samples(struct store *store, struct sample_loss loss)
{
    sample_loss_add(&store->state->unstored_samples, loss);
}

void store_note_window(struct store *store, bool is_open, uint64_t tick)
{
    struct state *state = store->state;
    if (is_open && state->window_closed_tick)
        state->closed_ticks += tick - MIN(tick, state->window_closed_tick);
    if (is_open || !state->window_closed_tick)
        state->window_closed_tick = is_open ? 0 : tick;
}

/* In memory, ticks count from 1, since 0 stands for none. */
uint64_t store_tick(struct store *store, int64_t ns)
{
    return store->folder ? store_folder_tick(store->folder, ns) : (uint64_t)MAX(ns - store->begin_ns, 0) + 1;
}

struct store_stream *store_stream(struct store *store, uint32_t tid)
{
    struct store_stream **stream = map_add(&store->streams, tid, sizeof(void *));
    if (!*stream) {
        *stream = memory_new(sizeof **stream);
        **stream = (struct store_stream){.store = store, .id = ++store->last_stream_id, .tid = tid};
    }
    return *stream;
}

static int note_error(struct store *store, int error)
{
    if (!store->error)
        store->error = error;
    return error;
}

void store_spill(struct store *store, int fd)
{
    store->image.spill_fd = fd;
    store->is_spilling = fd >= 0;
}

static bool spill_block(struct store *store, struct block *block, size_t size)
{
    block_add_checksums(block);
    store->is_spilling = file_write(store->image.spill_fd, block, size) == 0;
    store->image.spill_size += store->is_spilling ? size : 0;
    return store->is_spilling;
}

static int keep_block(struct store *store, struct block *block)
{
    size_t size = sizeof *block + block->size;
    if (!store->folder) {
        if (!store->is_spilling || !spill_block(store, block, size))
            *array_push(&store->image.blocks) = memcpy(memory_checked(malloc(size)), block, size);
        return 0;
    }
    int error = store_folder_write_names(store->folder, &store->names);
    return note_error(store, error ? error : store_folder_append(store->folder, block));
}

/* A block that is refused leaves its sequence number to the next, so that a counted loss does not read as damage. */
static void finish_block(struct store_stream *stream)
{
    if (!stream->block.count)
        return;
    struct block *block = (struct block *)stream->block.items;
    block->magic = BLOCK_MAGIC;
    block->size = stream->block.count - sizeof *block;
    block->last_tick = stream->last_tick;
    if (keep_block(stream->store, block) == 0) {
        stream->sequence++;
    } else {
        store_count_loss(stream->store, LOSS_DROPPED, stream->record_count);
        store_count_unstored_samples(stream->store, stream->samples);
    }
    stream->block.count = stream->record_count = 0;
    stream->samples = (struct sample_loss){0};
}

/* Gives the place for a record of `size` bytes, which is the stream's last tick from now on. */
static uint8_t *take_room(struct store_stream *stream, uint64_t tick, size_t size)
{
    if (stream->block.count + size > BLOCK_BYTES)
        finish_block(stream);
    stream->last_tick = MAX(stream->last_tick, tick);
    array_reserve(&stream->block, MAX(stream->block.count, sizeof(struct block)) + size);
    if (!stream->block.count) {
        const struct store_folder *folder = stream->store->folder;
        *(struct block *)stream->block.items = encode_block_header(stream->id, stream->tid, stream->sequence,
                                                                   stream->last_tick, folder ? folder->ns_per_tick : 1);
        stream->block.count = sizeof(struct block);
        stream->time_base = stream->last_tick;
    }
    stream->record_count++;
    stream->block.count += size;
    return stream->block.items + stream->block.count - size;
}

void store_record(struct store_stream *stream, enum record_type type, uint8_t flags, uint64_t tick, const void *body,
                  size_t size)
{
    size = MIN(size, STORE_BODY_MAX);
    uint8_t *place = take_room(stream, tick, sizeof(struct record_header) + size);
    encode_record(place, type, flags, stream->last_tick, body, size);
}

void store_sample(struct store_stream *stream, uint64_t tick, const struct sample *sample)
{
    size_t size = sample->memory || sample->bytes ? sizeof *sample
                  : sample->key || sample->wait   ? offsetof(struct sample, memory)
                                                  : offsetof(struct sample, key);
    store_record(stream,
                 sample->memory ? RECORD_MEMORY
                 : sample->turn ? RECORD_TURN
                                : RECORD_SAMPLE,
                 0, tick, sample, size);
    sample_loss_add(&stream->samples, sample_loss_of(sample));
}

static uint8_t *take_short_room(struct store_stream *stream, uint64_t tick, size_t size)
{
    if (stream->block.count && MAX(tick, stream->last_tick) - stream->time_base >= SHORT_OFFSET_LIMIT) {
        store_record(stream, RECORD_TIME_BASE, 0, tick, NULL, 0);
        stream->record_count--;
        stream->time_base = stream->last_tick;
    }
    return take_room(stream, tick, size);
}

void store_begin_zone(struct store_stream *stream, uint64_t tick, name_id name)
{
    uint8_t *place = take_short_room(stream, tick, SHORT_BEGIN_BYTES);
    uint64_t record = encode_short_begin(name, stream->last_tick - stream->time_base);
    memcpy(place, &record, SHORT_BEGIN_BYTES);
}

void store_end_zone(struct store_stream *stream, uint64_t tick)
{
    uint8_t *place = take_short_room(stream, tick, SHORT_END_BYTES);
    uint32_t record = encode_short_end(stream->last_tick - stream->time_base);
    memcpy(place, &record, SHORT_END_BYTES);
}

static void end_stream(struct store_stream *stream)
{
    finish_block(stream);
    array_free(&stream->block);
    free(stream);
}

void store_end_stream(struct store *store, uint32_t tid)
{
    struct store_stream **stream = map_find(&store->streams, tid);
    if (!stream)
        return;
    end_stream(*stream);
    map_remove(&store->streams, tid);
}

static void end_streams(struct store *store)
{
    struct store_stream **stream;
    map_each (stream, &store->streams)
        end_stream(*stream);
    map_free(&store->streams);
}

static void count_lost_names(struct store *store)
{
    store_count_loss(store, LOSS_NAMES_CUT, store->names.cut);
    store_count_loss(store, LOSS_NAMES_UNSTORED, store->names.unstored);
    store->names.cut = store->names.unstored = 0;
}

struct store *store_in_memory(uint32_t pid, int64_t begin_ns, int64_t epoch_ns)
{
    struct store *store = memory_new(sizeof *store);
    struct state *state = memory_new(sizeof *state);
    *store = (struct store){.state = state, .begin_ns = begin_ns, .image = {state, .spill_fd = -1}};
    struct clock_sample start = {store_tick(store, begin_ns), 0, epoch_ns + begin_ns};
    state->identity = (struct state_identity){.pid = pid, .start = start};
    state_identity_seal(&state->identity);
    state->samples[0] = clock_sample_seal(start);
    state->samples[1] = clock_sample_seal((struct clock_sample){start.tick + 1, 1, start.realtime_ns + 1});
    return store;
}

struct store_image store_take_image(struct store *store, int64_t end_ns)
{
    end_streams(store);
    count_lost_names(store);
    store->state->end_tick = store_tick(store, end_ns);
    struct store_image image = store->image;
    image.names = store->names.bytes.items;
    image.names_size = store->names.bytes.count;
    store->names.bytes.items = NULL;
    name_table_free(&store->names);
    free(store);
    return image;
}

struct store *store_create(const char *path, const struct store_options *options, int *error)
{
    struct store_folder *folder = memory_new(sizeof *folder);
    struct state_identity identity = {.pid = options->pid, .parent_pid = options->parent_pid};
    *error = store_folder_create(folder, path, identity, options->begin_ns, options->max_bytes);
    if (*error) {
        free(folder);
        return NULL;
    }
    struct store *store = memory_new(sizeof *store);
    *store = (struct store){.state = folder->state, .folder = folder};
    return store;
}

int store_flush(struct store *store)
{
    struct store_stream **stream;
    map_each (stream, &store->streams)
        finish_block(*stream);
    note_error(store, store_folder_write_names(store->folder, &store->names));
    store_folder_sample_clock(store->folder);
    count_lost_names(store);
    int error = store->error;
    store->error = 0;
    return error;
}

uint32_t store_first_wanted(const struct store *store)
{
    const struct store_folder *folder = store->folder;
    /* Each retirement rewrites the checkpoint, so segments go two at a time. */
    bool is_over = folder->newest - folder->oldest >= folder->most_segments;
    return is_over ? folder->newest - folder->most_segments + 2 : 0;
}

void store_delete_before(struct store *store, uint32_t number)
{
    store_folder_delete_before(store->folder, number);
}

int store_close(struct store *store, int64_t end_ns)
{
    end_streams(store);
    int error = store_flush(store);
    store_folder_close(store->folder, end_ns);
    name_table_free(&store->names);
    free(store->folder);
    free(store);
    return error;
}
