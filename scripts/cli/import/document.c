/* Reads a trace's outer object or array, and hands its events on one at a time. */
#include "core/log.h"
#include "scripts/cli/import/model.h"
#include "scripts/cli/json_file.h"
#include "scripts/cli/progress.h"

#include <string.h>

#define EVENTS_PER_PROGRESS 4096

static bool read_event(struct import *import, struct json_file *file)
{
    json_t *fields = json_file_value(file);
    if (!fields)
        return false;
    const char *fault = import_event(import, fields);
    json_decref(fields);
    if (++import->event_count % EVENTS_PER_PROGRESS == 0)
        progress_show(json_file_share_read(file));
    return !fault || json_file_reject_value(file, fault);
}

/* The format lets a bare array end without its bracket, so that a tool may be stopped at any event. */
static bool read_events(struct import *import, struct json_file *file, bool may_stay_open)
{
    if (!json_file_accept(file, '['))
        return json_file_fail_expecting(file, "a list of events");
    for (bool may_have_event = true;; may_have_event = json_file_accept(file, ',')) {
        if (json_file_accept(file, ']'))
            return true;
        if (may_stay_open && json_file_peek(file) == EOF)
            return !json_file_has_failed(file);
        if (!may_have_event)
            return json_file_fail_expecting(file, "',' or ']'");
        if (!read_event(import, file))
            return false;
    }
}

static bool read_member(struct import *import, struct json_file *file, bool *is_trace)
{
    if (json_file_peek(file) != '"')
        return json_file_fail_expecting(file, "a key in double quotes");
    json_t *key = json_file_value(file);
    bool is_read = key && (json_file_accept(file, ':') || json_file_fail_expecting(file, "':'"));
    if (is_read && strcmp(json_string_value(key), "traceEvents") == 0) {
        *is_trace = true;
        is_read = read_events(import, file, false);
    } else if (is_read) {
        is_read = json_object_set_new(import->header, json_string_value(key), json_file_value(file)) == 0;
    }
    json_decref(key);
    return is_read;
}

static bool read_object(struct import *import, struct json_file *file, bool *is_trace)
{
    if (json_file_accept(file, '}'))
        return true;
    do {
        if (!read_member(import, file, is_trace))
            return false;
    } while (json_file_accept(file, ','));
    return json_file_accept(file, '}') || json_file_fail_expecting(file, "',' or '}'");
}

static bool read_document(struct import *import, struct json_file *file, bool *is_trace)
{
    *is_trace = json_file_peek(file) == '[';
    if (*is_trace)
        read_events(import, file, true);
    else if (json_file_accept(file, '{'))
        read_object(import, file, is_trace);
    else
        json_file_fail(file, "this is not JSON from zprof or another profiler: it starts with neither '{' nor '['");
    if (json_file_peek(file) != EOF)
        json_file_fail_expecting(file, "the end of the file");
    return !json_file_has_failed(file);
}

static void free_process(struct imported_process *process)
{
    array_each (thread, &process->threads) {
        array_free(&(*thread)->items);
        free(*thread);
    }
    array_free(&process->threads);
    map_free(&process->threads_by_key);
    array_free(&process->range_edges);
    array_free(&process->gpu_work);
    array_free(&process->gpu_memory);
    map_free(&process->allocations);
    free(process);
}

static void free_import(struct import *import)
{
    array_each (process, &import->processes)
        free_process(*process);
    array_free(&import->processes);
    map_free(&import->processes_by_key);
    array_free(&import->calls);
    array_free(&import->payloads);
    map_free(&import->categories);
    name_table_free(&import->names);
    json_decref(import->header);
}

bool import_file(const char *path, recording_list *recordings, json_t **other)
{
    struct json_file *file = json_file_open(path, IMPORT_MAX_BYTES);
    if (!file)
        return false;
    struct import import = {.path = path, .header = memory_checked(json_object())};
    bool is_trace;
    progress_begin("reading", path);
    bool is_sound = read_document(&import, file, &is_trace);
    json_file_close(file);
    if (is_sound && is_trace)
        is_sound = import_write_recordings(&import, recordings);
    else if (is_sound)
        *other = json_incref(import.header);
    progress_end();
    free_import(&import);
    return is_sound;
}
