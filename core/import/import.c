#include "core/import/import.h"

#include "core/import/model.h"
#include "core/log.h"
#include "core/progress.h"

#include <errno.h>

#define ADDRESS_OF(name) &(name),
static const struct reader *const readers[] = {READERS(ADDRESS_OF)};

struct task {
    const struct reader *reader;
    struct input_file *file;
    struct imports *imports;
    struct import import;
};

static int read_file(void *context)
{
    struct task *task = context;
    task->import.header = memory_checked(json_object());
    enum reading reading = task->reader->read(&task->import, task->file);
    return reading != READ_TRACE || import_write_recordings(&task->import, task->imports) ? (int)reading : READ_FAILED;
}

enum reading import_with(const struct reader *reader, struct input_file *file, struct imports *imports, json_t **other)
{
    struct task task = {reader, file, imports, {.path = file->path, .is_in_folder = !other, .runs = imports->runs}};
    progress_begin("reading", file->path);
    int reading = memory_guarded(read_file, &task);
    progress_end();
    if (reading < 0) {
        log_warn("%s: there is not enough memory for its events, %u so far", file->path, task.import.event_count);
        return READ_FAILED; /* what was being built is in no state to be freed */
    }
    if (reading == READ_NO_TRACE && other)
        *other = json_incref(task.import.header);
    import_free(&task.import);
    return reading;
}

static enum match choose_reader(const struct input_file *file, const struct reader **reader)
{
    enum match match = MATCH_NONE;
    for (size_t index = 0; index < COUNT_OF(readers) && !match; index++) {
        *reader = readers[index];
        match = (*reader)->match(file->head, file->head_size);
    }
    return match;
}

static enum reading refuse(const char *path)
{
    char *names = text_copy(readers[0]->name);
    for (size_t index = 1; index < COUNT_OF(readers); index++) {
        char *longer = text_format("%s, %s", names, readers[index]->name);
        free(names);
        names = longer;
    }
    log_warn("%s: this is in no format that zprof reads (%s)", path, names);
    free(names);
    return READ_FAILED;
}

enum reading import_file(const char *path, struct imports *imports, json_t **other)
{
    struct input_file file;
    if (!input_file_open(&file, path)) {
        bool is_left_out = !other && errno == EACCES; /* a shared folder holds other people's files */
        log_warn("%s %s: %s", is_left_out ? "leaving out" : "cannot read", path, error_text(errno));
        return is_left_out ? READ_NO_TRACE : READ_FAILED;
    }
    path = file.path = imports->label ?: path;
    const struct reader *reader;
    const char *fault = file.head_size ? NULL : input_file_fault(&file);
    enum reading reading = READ_FAILED;
    if (fault)
        log_warn("%s: %s", path, fault);
    else if (choose_reader(&file, &reader) >= (other ? MATCH_SYNTAX : MATCH_TRACE))
        reading = import_with(reader, &file, imports, other);
    else
        reading = other ? refuse(path) : READ_NO_TRACE;
    input_file_close(&file);
    return reading;
}
