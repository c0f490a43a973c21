#include "core/write/gpu_stream.h"

#include "core/write/stream.h"

#include <pthread.h>

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct stream stream = {.tid = GPU_STREAM_TID};

static void write_record(enum record_type type, const void *body, size_t body_size)
{
    pthread_mutex_lock(&lock);
    uint64_t tick = clock_ticks();
    if (stream_make_room(&stream, tick, body_size)) {
        stream_put(&stream, type, 0, tick, body, body_size);
        stream.events++;
    } else {
        stream_count_dropped(&stream, 1);
    }
    pthread_mutex_unlock(&lock);
}

void gpu_stream_write_work(const struct gpu_work *work)
{
    write_record(RECORD_GPU_WORK, work, work->kind == GPU_KERNEL ? sizeof *work : offsetof(struct gpu_work, kernel));
}

void gpu_stream_write_memory(const struct gpu_memory *memory)
{
    write_record(RECORD_GPU_MEMORY, memory, sizeof *memory);
}

void gpu_stream_after_fork(void)
{
    lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
    stream = (struct stream){.tid = GPU_STREAM_TID};
}
