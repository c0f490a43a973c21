#include "core/write/gpu_stream.h"

#include "core/write/stream.h"

#include <pthread.h>

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct stream stream = {.tid = GPU_STREAM_TID};

static void put(enum record_type type, uint64_t tick, const void *body, size_t body_size, bool is_event)
{
    if (stream_make_room(&stream, tick, body_size)) {
        stream_put(&stream, type, 0, tick, body, body_size);
        stream.events += is_event;
    } else {
        stream_count_dropped(&stream, 1);
    }
}

static void write_record(enum record_type type, const void *body, size_t body_size, bool is_event)
{
    pthread_mutex_lock(&lock);
    put(type, clock_ticks(), body, body_size, is_event);
    pthread_mutex_unlock(&lock);
}

void gpu_stream_write_works(const struct gpu_work *works, size_t count)
{
    pthread_mutex_lock(&lock);
    uint64_t tick = clock_ticks();
    for (const struct gpu_work *work = works; work < works + count; work++) {
        size_t size =
            work->kind == GPU_KERNEL ? offsetof(struct gpu_work, graph_node) : offsetof(struct gpu_work, kernel);
        put(RECORD_GPU_WORK, tick, work, work->graph_node ? sizeof *work : size, true);
    }
    pthread_mutex_unlock(&lock);
}

void gpu_stream_write_memory(const struct gpu_memory *memory)
{
    write_record(RECORD_GPU_MEMORY, memory, sizeof *memory, true);
}

void gpu_stream_write(enum record_type type, const void *body, size_t body_size)
{
    write_record(type, body, body_size, false);
}

void gpu_stream_after_fork(void)
{
    lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
    stream = (struct stream){.tid = GPU_STREAM_TID};
}
