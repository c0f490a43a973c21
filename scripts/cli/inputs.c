#include "scripts/cli/inputs.h"

#include "core/files.h"
#include "core/log.h"
#include "core/read/timeline.h"
#include "scripts/cli/json_file.h"
#include "scripts/cli/progress.h"

#include <dirent.h>
#include <errno.h>

#pragma weak report_new
#pragma weak report_sink
#pragma weak report_to_json
#pragma weak report_free

static bool add_recording(struct inputs *inputs, const char *path)
{
    struct recording *recording = recording_open(path);
    if (recording)
        *array_push(&inputs->recordings) = recording;
    return recording != NULL;
}

static bool add_report(struct inputs *inputs, const char *path, json_t *document)
{
    const char *format = json_string_value(json_object_get(document, "format"));
    json_int_t version = json_integer_value(json_object_get(document, "version"));
    if (!format || strcmp(format, REPORT_FORMAT) != 0)
        log_warn("%s:1:1: this is neither a Chrome trace (it has no \"traceEvents\") nor a zprof report", path);
    else if (version > REPORT_VERSION)
        log_warn("%s has report version %lld, and this zprof reads up to %d: use a newer zprof", path, version,
                 REPORT_VERSION);
    else if (version < 1 || !json_is_object(json_object_get(document, "run")) ||
             !json_is_array(json_object_get(document, "zones")))
        log_warn("%s:1:1: this report lacks its \"version\", \"run\" or \"zones\"", path);
    else
        inputs->report = json_incref(document);
    return inputs->report != NULL;
}

static bool add_file(struct inputs *inputs, const char *path)
{
    json_t *document = json_file_load(path);
    bool added = document && add_report(inputs, path, document);
    json_decref(document);
    return added;
}

static bool add_folder(struct inputs *inputs, const char *path)
{
    struct dirent **entries;
    int count = scandir(path, &entries, NULL, versionsort);
    if (count < 0) {
        log_warn("cannot read %s: %s", path, error_text(errno));
        return false;
    }
    bool is_sound = true;
    size_t before = inputs->recordings.count;
    for (int index = 0; index < count; index++) {
        char *inner = text_format("%s/%s", path, entries[index]->d_name);
        if (is_sound && entries[index]->d_name[0] != '.' && recording_exists(inner))
            is_sound = add_recording(inputs, inner);
        else if (is_sound && text_ends_with(inner, RECORDING_ENDING))
            is_sound = add_folder(inputs, inner);
        free(inner);
        free(entries[index]);
    }
    free(entries);
    if (is_sound && inputs->recordings.count == before)
        log_warn("cannot read %s: it is not a recording, and holds none", path);
    return is_sound && inputs->recordings.count > before;
}

static bool add_path(struct inputs *inputs, const char *path)
{
    struct stat status;
    if (stat(path, &status) != 0 || !S_ISDIR(status.st_mode))
        return add_file(inputs, path);
    return recording_exists(path) ? add_recording(inputs, path) : add_folder(inputs, path);
}

bool inputs_open(struct inputs *inputs, char *const *paths, size_t count)
{
    *inputs = (struct inputs){.begin_ns = INT64_MAX};
    for (size_t index = 0; index < count; index++) {
        bool added = add_path(inputs, paths[index]);
        if (added && inputs->report && count > 1)
            log_warn("%s is a report, which cannot be merged with other inputs", paths[index]);
        if (!added || (inputs->report && count > 1)) {
            inputs_close(inputs);
            return false;
        }
    }
    array_each (recording, &inputs->recordings)
        inputs->begin_ns = MIN(inputs->begin_ns, recording_begin_ns(*recording));
    return true;
}

struct loss_counter {
    struct sink sink;
    uint64_t *losses;
};

static void count_losses(struct sink *sink, const struct process *process)
{
    for (int loss = 0; loss < LOSS_KINDS; loss++)
        ((struct loss_counter *)sink)->losses[loss] += process->losses[loss];
}

void inputs_play(struct inputs *inputs, struct sink *const *sinks)
{
    struct loss_counter counter = {{.process_end = count_losses}, memset(inputs->losses, 0, sizeof inputs->losses)};
    struct sink *const all[] = {&counter.sink, sinks[0], sinks[0] ? sinks[1] : NULL, NULL};
    array_each (recording, &inputs->recordings) {
        progress_begin("processing", (*recording)->path);
        timeline_play(*recording, all, progress_show);
        progress_end();
    }
}

void inputs_close(struct inputs *inputs)
{
    array_each (recording, &inputs->recordings)
        recording_close(*recording);
    array_free(&inputs->recordings);
    json_decref(inputs->report);
    inputs->report = NULL;
}

json_t *inputs_load_report(char *const *paths, size_t count, const struct report_options *options)
{
    struct inputs inputs;
    if (!inputs_open(&inputs, paths, count))
        return NULL;
    json_t *document = json_incref(inputs.report);
    if (!document) {
        struct report *report = report_new(options);
        inputs_play(&inputs, (struct sink *const[]){report_sink(report), NULL});
        document = report_to_json(report);
        report_free(report);
    }
    inputs_close(&inputs);
    return document;
}
