#include "scripts/cli/jobs/export_job.h"

#include "core/files.h"
#include "core/read/companions.h"
#include "scripts/cli/run/folder.h"
#include "scripts/cli/views.h"
#include "sinks/trace.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

static void remove_unless_being_read(const char *path)
{
    int directory = open(path, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    if (directory < 0)
        return;
    if (flock(directory, LOCK_EX | LOCK_NB) == 0 || errno != EWOULDBLOCK)
        folder_remove(path);
    close(directory);
}

static bool add_recording(struct inputs *inputs, const char *path)
{
    struct recording *recording = recording_open(path);
    if (recording)
        *array_push(&inputs->recordings) = recording;
    return recording != NULL;
}

static bool add_recordings_in(struct inputs *inputs, const char *folder)
{
    struct dirent **entries = NULL;
    int count = scandir(folder, &entries, NULL, versionsort);
    bool has_all = count >= 0;
    for (int index = 0; index < count; index++) {
        char *path = text_format("%s/%s", folder, entries[index]->d_name);
        has_all &= !text_ends_with(path, RECORDING_ENDING) || add_recording(inputs, path);
        free(path);
        free(entries[index]);
    }
    free(entries);
    return has_all;
}

static int open_inputs(const struct job *job, struct inputs *inputs)
{
    if (job->options.is_of_run && job->options.is_last && job->options.kind != JOB_SAMPLE)
        folder_end(job->recording);
    if (job->options.is_of_run && folder_look(job->recording) == FOLDER_IS_EMPTY) {
        if (job->options.is_last)
            folder_remove(job->recording);
        return -ENODATA;
    }
    if (!(job->options.is_of_run ? add_recordings_in : add_recording)(inputs, job->recording)) {
        inputs_close(inputs);
        return -ENOENT;
    }
    inputs_arrange(inputs);
    return 0;
}

struct job_reply export_job_perform(const struct job *job, bool has_exited)
{
    const struct job_options *options = &job->options;
    struct inputs inputs = {0};
    int error = open_inputs(job, &inputs);
    if (error)
        return (struct job_reply){.error = error, .events_in_table = options->events_in_table};
    array_each (recording, &inputs.recordings) {
        if (has_exited && (*recording)->identity.pid == (uint32_t)options->host)
            (*recording)->ending = ENDING_EXITED;
    }
    struct views views = {.trace = *job->trace ? job->trace : NULL,
                          .report = *job->report ? job->report : NULL,
                          .source = options->keeps ? job->recording : NULL,
                          .owns_recordings = true,
                          .keeps_recordings = options->keeps,
                          .is_quiet = !options->announces,
                          .prints_table = options->prints_table,
                          .has_printed_table = options->events_in_table >= 0,
                          .events_in_table = options->events_in_table};
    error = views_write(&views, &inputs);
    if (options->is_last)
        losses_announce(inputs.losses);
    inputs_close(&inputs);
    if (options->is_last && !options->keeps && !error)
        remove_unless_being_read(job->recording);
    return (struct job_reply){.error = error, .events_in_table = views.events_in_table};
}
