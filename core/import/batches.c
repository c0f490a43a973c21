#include "core/import/batches.h"

#include "core/import/input_file.h"
#include "core/import/samples.h"
#include "core/import/streams.h"

#include <unistd.h>

/* A call takes its kernel's name and its stream from its GPU work, so one batch is always held back. The driver's
 * queues hold far fewer launches. */
#define BATCH_EVENTS 100000

static void begin_writing(struct import *import, struct imported_process *process, int64_t epoch_ns)
{
    if (import_has_companion(process))
        import_finish_samples(import, process); /* they may begin earlier */
    process->first_ns--;
    import_open_store(import, process, epoch_ns);
    char *path;
    int fd = temporary_file_make(&path);
    if (fd >= 0)
        unlink(path);
    free(path);
    store_spill(process->store, fd);
}

static void drop_unused_details(struct import *import)
{
    __auto_type old = import->details;
    import->details = (typeof(old)){0};
    array_each (process, &import->processes) {
        array_each (thread, &(*process)->threads) {
            array_each (item, &(*thread)->items) {
                if (item->detail)
                    item->detail = import_keep_detail(import, &old.items[item->detail], old.items[item->detail - 1]);
            }
        }
    }
    array_free(&old);
}

bool batches_advance(struct batches *batches, struct import *import, int64_t ns)
{
    if (likely(++batches->count < BATCH_EVENTS))
        return false;
    array_each (each, &import->processes) {
        struct imported_process *process = *each;
        if (!process->has_events || batches->mark_ns == INT64_MIN)
            continue;
        if (!process->store)
            begin_writing(import, process, batches->epoch_ns);
        import_write_streams(import, process, batches->mark_ns);
    }
    drop_unused_details(import);
    *batches = (struct batches){batches->epoch_ns, .mark_ns = ns, .written_ns = batches->mark_ns};
    return true;
}
