/* Starts the recorder in this process, as the preloaded library would, with its recording in the current directory. */
#pragma once

#include "core/read/timeline.h"
#include "core/write/names.h"
#include "core/write/recorder.h"
#include "core/write/storage.h"
#include "core/write/window.h"

#define FIXTURE_PATH "./unit" RECORDING_ENDING

static inline bool fixture_is_open(void)
{
    return true;
}

static inline bool fixture_start(bool follows_requests)
{
    clock_init();
    recorder_init();
    streams_configure(fixture_is_open, false);
    window_configure(follows_requests, 0, 0);
    return storage_create(FIXTURE_PATH, 0) == 0 && names_store() == 0;
}

static inline void fixture_play(const char *path, struct sink *sink)
{
    struct recording *recording = recording_open(path);
    if (recording) {
        timeline_play(recording, (struct sink *const[]){sink, NULL}, NULL);
        recording_close(recording);
    }
}
