#include "scripts/cli/jobs/export_job.h"

#include "core/log.h"
#include "core/read/companions.h"
#include "scripts/cli/run/folder.h"
#include "scripts/cli/views.h"
#include "sinks/trace.h"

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

struct job_reply export_job_perform(const struct job *job, bool has_exited)
{
    const struct job_options *options = &job->options;
    struct recording *recording = recording_open(job->recording);
    if (!recording)
        return (struct job_reply){-ENOENT, options->events_in_table};
    if (has_exited)
        recording->ending = ENDING_EXITED;
    struct inputs inputs = {.begin_ns = recording_begin_ns(recording)};
    *array_push(&inputs.recordings) = recording;

    struct views views = {.trace = *job->trace ? job->trace : NULL,
                          .report = *job->report ? job->report : NULL,
                          .source = options->keeps ? job->recording : NULL,
                          .owns_recordings = true,
                          .keeps_recordings = options->keeps,
                          .is_quiet = !options->announces,
                          .prints_table = options->prints_table,
                          .has_printed_table = options->events_in_table >= 0,
                          .events_in_table = options->events_in_table};
    int error = views_write(&views, &inputs);
    if (options->is_last)
        losses_announce(inputs.losses);
    inputs_close(&inputs);
    if (options->is_last && !options->keeps && !error)
        remove_unless_being_read(job->recording);
    return (struct job_reply){error, views.events_in_table};
}
