/* Starts the recorder in this process, as the preloaded library would, with its recording in the current directory. */
#pragma once

#include "core/read/timeline.h"
#include "core/settings.h"
#include "core/write/names.h"
#include "core/write/recorder.h"
#include "core/write/storage.h"
#include "core/write/window.h"

#define FIXTURE_PATH "./unit" RECORDING_ENDING

static inline bool fixture_is_open(void)
{
    return true;
}

static inline int fixture_take_name(void)
{
    return storage_take_name(FIXTURE_PATH, 0);
}

static inline int fixture_publish(void)
{
    return names_store(fixture_take_name);
}

static inline bool fixture_start(bool follows_requests)
{
    clock_init();
    recorder_init();
    static struct run run;
    run.start_ns = clock_origin().realtime_ns;
    setting_set(SETTING_CAPTURE, follows_requests ? "api" : "all");
    setting_set(SETTING_KEEP, "1");
    recorder_start(&(struct recorder_setup){.run = &run, .open_recording = fixture_is_open});
    return storage_create(FIXTURE_PATH, fixture_publish) == 0;
}

static inline void fixture_play(const char *path, struct sink *sink)
{
    struct recording *recording = recording_open(path);
    if (recording) {
        timeline_play(recording, (struct sink *const[]){sink, NULL}, NULL);
        recording_close(recording);
    }
}
