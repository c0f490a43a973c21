#include "core/import/import.h"

#include "core/files.h"
#include "core/import/document.h"
#include "core/import/pftrace.h"
#include "core/import/processes.h"
#include "core/import/xplane.h"
#include "core/log.h"
#include "core/progress.h"

struct task {
    struct import import;
    struct imports *imports;
    json_t **other;
};

enum trace_format import_format_of(const char *path)
{
    if (text_ends_with(path, ".json") || text_ends_with(path, ".json.gz"))
        return FORMAT_JSON;
    if (text_ends_with(path, ".xplane.pb") || text_ends_with(path, ".xplane.pb.gz"))
        return FORMAT_XPLANE;
    return text_ends_with(path, ".pftrace") ? FORMAT_PERFETTO : FORMAT_UNKNOWN;
}

/* Returns whether all went well. */
static int read_file(void *context)
{
    struct task *task = context;
    struct import *import = &task->import;
    import->header = memory_checked(json_object());
    enum trace_format format = import_format_of(import->path);
    bool is_trace = true;
    if (!(format == FORMAT_XPLANE     ? import_read_xplane(import)
          : format == FORMAT_PERFETTO ? import_read_pftrace(import, &is_trace)
                                      : import_read_json(import, task->imports->runs, &is_trace)))
        return false;
    if (is_trace)
        return import_write_recordings(import, task->imports);
    *task->other = format == FORMAT_PERFETTO ? json_null() : json_incref(import->header);
    return true;
}

bool import_file(const char *path, struct imports *imports, json_t **other)
{
    struct task task = {{.path = path}, imports, other};
    progress_begin("reading", path);
    int result = memory_guarded(read_file, &task);
    progress_end();
    if (result < 0) {
        log_warn("%s: there is not enough memory for its events, %u so far", path, task.import.event_count);
        return false; /* what was being built is in no state to be freed */
    }
    import_free(&task.import);
    return result;
}
