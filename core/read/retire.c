/* Folds a recording's oldest segments into its checkpoint. */
#include "core/read/timeline.h"

#include "core/clock.h"
#include "core/read/checkpoint.h"
#include "core/read/companions.h"
#include "core/read/playback.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>

/* Giving up lets the recording grow, which makes the next reader slower. Waiting for longer would stall the host. */
#define LOCK_ATTEMPTS 100
#define LOCK_PAUSE_NS (5 * NS_PER_MS)

/* Readers share this lock. It is held alone only for moments, so that a retiring process which is stopped rarely has
 * it. */
static bool set_lock(const struct recording *recording, int operation)
{
    if (recording->companion && flock(recording->companion->directory, operation | LOCK_NB) != 0 &&
        errno == EWOULDBLOCK)
        return false;
    return flock(recording->directory, operation | LOCK_NB) == 0 || errno != EWOULDBLOCK;
}

/* Differs once a checkpoint has been saved in either folder. */
static uint64_t checkpoint_stamp(const struct recording *recording)
{
    uint64_t stamp = 0;
    for (struct stat status; recording; recording = recording->companion) {
        if (fstatat(recording->directory, CHECKPOINT_FILE, &status, AT_SYMLINK_NOFOLLOW) == 0)
            stamp = hash_bytes(&status.st_ctim, sizeof status.st_ctim, stamp + status.st_ino);
    }
    return stamp;
}

/* A refusal gives up the shared lock too, so another process may retire meanwhile. What was read is then stale. */
static bool lock_out_readers(const struct recording *recording)
{
    uint64_t stamp = checkpoint_stamp(recording);
    for (int attempt = 0; attempt < LOCK_ATTEMPTS; attempt++) {
        if (set_lock(recording, LOCK_EX))
            return checkpoint_stamp(recording) == stamp;
        set_lock(recording, LOCK_UN);
        clock_sleep(LOCK_PAUSE_NS);
    }
    return false;
}

/* Notes how many of the source's segments are now played, up to `limit`. */
static void settle(struct source *source, uint32_t limit)
{
    if (!source->recording)
        return;
    uint32_t newest = source->first_segment; /* which is still being written */
    array_each (extent, &source->recording->extents)
        newest = extent->copy ? newest : MAX(newest, extent->segment);
    uint32_t first_needed = limit == UINT32_MAX ? newest : limit;
    array_each (stream, &source->streams)
        first_needed = MIN(first_needed, cursor_oldest_segment(&stream->cursor));
    source->retired_bytes += source_bytes_before(source, first_needed);
    source->first_segment = MAX(source->first_segment, first_needed);
}

/* `full` is the process's recording, or its companion. */
static int64_t retire_pair(struct recording *recording, struct recording *full, struct sink *sink,
                           uint32_t first_wanted)
{
    if (!recording_hold(recording) || (recording->companion && !recording_hold(recording->companion)))
        return -errno;
    if (!lock_out_readers(recording) || !set_lock(recording, LOCK_SH))
        return -EWOULDBLOCK;

    struct player player;
    playback_start(&player, recording, (struct sink *const[]){sink, NULL},
                   (struct run_extent){.begin_ns = recording_begin_ns(recording)});
    uint64_t horizon = 0;
    array_each (extent, &full->extents)
        horizon = extent->segment < first_wanted ? MAX(horizon, extent->last_tick) : horizon;
    playback_advance(&player, horizon);

    bool is_own = player.own.recording == full;
    settle(&player.own, is_own ? first_wanted : UINT32_MAX);
    settle(&player.companion, is_own ? UINT32_MAX : first_wanted);
    player.process.retired_until_ns = MAX(player.process.retired_until_ns, timebase_ns(&recording->timebase, horizon));
    player.last_launcher_id = player.last_launcher ? player.last_launcher->id : 0;

    int error = recording_read_error(recording);
    /* A job may outlive its host by a moment, and those who read a dead host's recording hold no lock. */
    if (!error)
        error = !lock_out_readers(recording)      ? -EWOULDBLOCK
                : recording_has_lost_writer(full) ? -ESRCH
                                                  : checkpoint_save(&player);
    if (!error && player.own.recording)
        recording_delete_segments_before(player.own.recording, player.own.first_segment);
    if (!error && player.companion.recording)
        recording_delete_segments_before(player.companion.recording, player.companion.first_segment);
    int64_t first_needed = (is_own ? player.own : player.companion).first_segment;
    playback_free(&player);
    return error ? error : first_needed;
}

int64_t timeline_retire(struct recording *recording, struct sink *sink, uint32_t first_wanted)
{
    struct recording *host = recording_is_companion(recording) ? companion_open_host(recording) : NULL;
    if (!host)
        return retire_pair(recording, recording, sink, first_wanted);
    flock(recording->directory, LOCK_UN); /* the host has opened it again */
    int64_t result = retire_pair(host, host->companion, sink, first_wanted);
    recording_close(host);
    return result;
}
