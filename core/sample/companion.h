/* One process's companion recording. */
#pragma once

#include "core/control.h"
#include "core/format/store.h"
#include "core/read/recording.h"
#include "core/sample/device_watch.h"
#include "core/sample/symbolize.h"

struct companion {
    pid_t pid, parent_pid;
    int64_t begin_ns, end_ns; /* the end is 0 while it runs */
    pid_t shown_pid;          /* in the recording */
    struct store *store;      /* NULL until it is opened */
    char *path;
    int error;                  /* of the last try to open it. Its samples are dropped until one succeeds */
    struct sample_loss dropped; /* and not yet stored as that */
    bool window_is_closed;
    int64_t window_known_ns;
    ARRAY(struct notice) facts; /* kept until it is opened */
    struct map function_ids, frame_ids;
    struct map held; /* sampled memory, by address */
    struct generated_code generated;
    struct device_watch *devices; /* NULL until it uses a GPU */
};

/* Stores its facts too. A failure gives a warning, and leaves `store` NULL. */
void companion_open(struct companion *companion, const char *folder);
void companion_count_dropped(struct companion *companion, struct sample_loss loss);
void companion_write(struct companion *companion, const struct raw_sample *raw, const named_stack *stack);
/* Writes what its GPUs' counters have read. `control` may be NULL. */
void companion_write_counters(struct companion *companion, const struct control *control);
/* Notes how the capture window has opened and closed, up to that time. */
void companion_follow_window(struct companion *companion, const struct control *control, int64_t until_ns);
/* Makes what is written safe, and retires what is past the cap. */
void companion_flush(struct companion *companion, recording_retirer *retire);
/* Frees it, open or not. */
void companion_close(struct companion *companion);
