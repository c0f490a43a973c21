#include "core/read/companions.h"

#include "core/files.h"

#include <dirent.h>
#include <libgen.h>

/* In ticks. */
struct life {
    uint64_t first, last;
};

static struct life life_of(const struct recording *recording)
{
    const struct clock_sample *samples = recording->timebase.samples.items;
    struct life life = {samples[0].tick, samples[recording->timebase.samples.count - 1].tick};
    if (recording->end_tick != UINT64_MAX) /* a companion's clock is read again when it is closed, some time later */
        life.last = recording->end_tick;
    array_each (extent, &recording->extents)
        life.last = MAX(life.last, MAX(extent->first_tick, extent->last_tick));
    return life;
}

bool recordings_share_pids(struct recording *one, struct recording *other)
{
    const char *a = dictionary_fact(&one->dictionary, FACT_RUN, RUN_PID_NAMESPACE);
    const char *b = dictionary_fact(&other->dictionary, FACT_RUN, RUN_PID_NAMESPACE);
    return !a || !b || strcmp(a, b) == 0;
}

static uint64_t shared_ticks(const struct recording *host, const struct recording *companion)
{
    struct life a = life_of(host), b = life_of(companion);
    uint64_t first = MAX(a.first, b.first), last = MIN(a.last, b.last);
    bool shares_clock = !memcmp(host->identity.boot_id, companion->identity.boot_id, sizeof host->identity.boot_id) &&
                        host->identity.uses_counter == companion->identity.uses_counter;
    return shares_clock && last > first ? last - first : 0;
}

static char *folder_of(const char *path)
{
    char *copy = text_copy(path), *folder = text_copy(dirname(copy));
    free(copy);
    return folder;
}

/* A pid has several companions after an exec, or when it is used again. */
static void attach_companion(struct recording *host)
{
    char *folder = folder_of(host->path);
    uint64_t most = 0;
    for (unsigned number = 0;; number++) {
        char *path = text_format("%s/" COMPANION_NAME, folder, host->identity.pid, number);
        struct recording *companion = recording_exists(path) ? recording_open_alone(path) : NULL;
        free(path);
        if (!companion)
            break;
        uint64_t shared = recording_is_companion(companion) && recordings_share_pids(host, companion)
                              ? shared_ticks(host, companion)
                              : 0;
        struct recording *loser = companion;
        if (shared > most) {
            most = shared;
            loser = host->companion;
            host->companion = companion;
        }
        if (loser)
            recording_close(loser);
    }
    free(folder);
}

struct recording *recording_open(const char *path)
{
    struct recording *recording = recording_open_alone(path);
    if (recording && !recording_is_companion(recording))
        attach_companion(recording);
    return recording;
}

static bool is_same(const struct recording *a, const struct recording *b)
{
    return a && b && memcmp(&a->identity, &b->identity, sizeof a->identity) == 0;
}

static bool has_pid(const char *path, uint32_t pid)
{
    char *state = text_format("%s/" STATE_FILE, path), bytes[sizeof(struct state_identity) + 1] = "";
    file_read_text(state, bytes, sizeof bytes);
    free(state);
    return memcmp(bytes + offsetof(struct state_identity, pid), &pid, sizeof pid) == 0;
}

struct recording *companion_open_host(struct recording *companion)
{
    char *folder = folder_of(companion->path);
    DIR *listing = opendir(folder);
    struct recording *host = NULL;
    for (const struct dirent *entry; listing && !host && (entry = readdir(listing));) {
        char *path = text_format("%s/%s", folder, entry->d_name);
        if (text_ends_with(path, RECORDING_ENDING) && has_pid(path, companion->identity.pid))
            host = recording_open(path);
        if (host && !is_same(host->companion, companion)) {
            recording_close(host);
            host = NULL;
        }
        free(path);
    }
    if (listing)
        closedir(listing);
    free(folder);
    return host;
}

static uint64_t key_of(const struct recording *recording)
{
    return key_of_pair(recording->identity.pid, recording->identity.checksum);
}

size_t companions_drop_paired(struct recording **recordings, size_t count)
{
    struct map paired = {0};
    for (size_t index = 0; index < count; index++) {
        struct recording *host = recordings[index];
        if (host->is_in_memory) /* a trace says whose its samples are */
            continue;
        if (host->companion && map_find(&paired, key_of(host->companion))) {
            recording_close(host->companion); /* or its samples would count twice */
            host->companion = NULL;
        } else if (host->companion) {
            (void)map_add(&paired, key_of(host->companion), 0);
        }
    }
    size_t kept = 0;
    for (size_t index = 0; index < count; index++) {
        if (map_find(&paired, key_of(recordings[index])))
            recording_close(recordings[index]);
        else
            recordings[kept++] = recordings[index];
    }
    map_free(&paired);
    return kept;
}
