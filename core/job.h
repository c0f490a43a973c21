/* The work that a host hands to another process, since reading allocates and may crash. The library is that process's
 * program too: preload/process/ starts it, and scripts/cli/jobs/ is its main. */
#pragma once

#include "core/base.h"

#include <sys/types.h>

/* The loader's status for a program that it cannot load, and a job's for a request from another build. */
#define JOB_NOT_STARTED 127
/* Where a job that outlives its host finds a pidfd of it, if the kernel has those. */
#define JOB_HOST_FD 3

#define JOB_NAME "zprof-job"
/* The other processes of zprof itself, which a sampler leaves alone too. */
#define SAMPLER_NAME "zprof-sampler"
#define KEEPER_NAME "program-keeper"

/* Tells a sampler that it may read the host now, and its reaper that it may end. */
#define JOB_GO_SIGNAL SIGUSR1

enum job_kind {
    JOB_EXPORT,
    JOB_RETIRE,
    JOB_REPORT_JSON,
    JOB_REPORT_TABLE,
    JOB_WATCH,  /* exports once the host has left without doing so */
    JOB_SAMPLE, /* leaves a sampler, and a watcher, for the host and its descendants */
    JOB_NOTHING,
};

struct job_options {
    uint8_t kind;
    uint8_t log_level;
    bool prints_table;
    bool announces;             /* says where the files are */
    bool is_last;               /* losses are told, and the recording goes if the outputs hold all of it */
    bool is_of_run;             /* `recording` is the folder of a sampled run */
    bool keeps;                 /* ZPROF_KEEP */
    bool report_name_is_shared; /* other processes of the run may write a report to the same path */
    pid_t host;
    uint32_t first_wanted;   /* of the segments, for retiring */
    int64_t events_in_table; /* that was printed before, which is not repeated; negative if none was */
    int64_t run_start_ns;
};

struct job {
    const char *recording, *trace, *report; /* paths; "" for none */
    struct job_options options;
};

struct job_reply {
    int error; /* 0 or a negative errno; -ENODATA if a run has nothing to export */
    pid_t pid; /* of a sampler */
    int64_t events_in_table;
};

/* A job as the arguments of its process, after the program's name. */
#define JOB_WORDS 4
struct job_words {
    char options[2 * sizeof(struct job_options) + 1];
    const char *words[JOB_WORDS];
};

void job_to_words(const struct job *job, struct job_words *words);
bool job_from_words(struct job *job, int count, char *const *words);

/* Does the job in this process: for the job's own, and for a host that may start none. A report's text is on the heap.
 */
struct job_reply job_perform(const struct job *job, char **text);
