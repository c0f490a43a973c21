#include "sinks/replay/checkpoint.h"

#include "core/text.h"

#include <math.h>
#include <string.h>

#define FIX_NAME(name) #name " "
#define FIX_NAMES FIX_ROWS(FIX_NAME)

/* Version 1 stored neither these names nor this count. */
#define FIXES_OF_VERSION_1                                                                                      \
    "NOTHING WHAT_IF HOST_WORK INPUT LAUNCHES TINY_COPIES PAGEABLE SYNCS ALLOCATIONS SLOW_CALLS COMMUNICATION " \
    "LATE_RANK "
#define STATES_OF_VERSION_1 12
#define FIX_BITS_OF_VERSION_1 16

/* How what is stored maps to what this process has. Saving maps each thing to itself. */
struct checkpoint {
    struct archive *archive;
    ARRAY(int) fixes;       /* negative for one that no longer exists */
    ARRAY(place_id) places; /* they get new ids, since other processes have places too */
};

static void archive_fix_names(struct checkpoint *stored)
{
    char *names = FIX_NAMES, *loaded = NULL;
    if (stored->archive->version == 1) {
        names = FIXES_OF_VERSION_1;
    } else {
        archive_text(stored->archive, &names);
        loaded = stored->archive->loading ? names : NULL;
    }
    for (const char *name = names, *end; (end = strchr(name, ' ')) && stored->fixes.count < FIX_BITS; name = end + 1) {
        int fix = 0;
        const char *own = FIX_NAMES;
        for (; *own && strncmp(own, name, end + 1 - name) != 0; own = strchr(own, ' ') + 1)
            fix++;
        *array_push(&stored->fixes) = *own ? fix : -1;
    }
    stored->archive->failed |= !stored->fixes.count || stored->fixes.items[0] != FIX_NOTHING;
    free(loaded);
}

static fix_set own_fixes(const struct checkpoint *stored, fix_set saved)
{
    fix_set own = 0;
    for (size_t bit = 0; bit < stored->fixes.count; bit++)
        own |= saved >> bit & 1 && stored->fixes.items[bit] >= 0 ? (fix_set)1 << stored->fixes.items[bit] : 0;
    return own;
}

static place_id own_place(const struct checkpoint *stored, place_id saved)
{
    return saved < stored->places.count ? stored->places.items[saved] : 0;
}

static void archive_times(const struct checkpoint *stored, struct replayed_times *times)
{
    array_each (fix, &stored->fixes) {
        double ns = *fix >= 0 ? times->ns[*fix] : 0;
        archive_value(stored->archive, ns);
        stored->archive->failed |= !(fabs(ns) < 0x1p62);
        for (int each = 0; stored->archive->loading && each < REPLAYS; each++)
            times->ns[each] = each == *fix || *fix == FIX_NOTHING ? ns : times->ns[each];
    }
}

static void archive_states(struct archive *archive, uint64_t ns[THREAD_STATES])
{
    size_t count = archive->version == 1 ? STATES_OF_VERSION_1 : archive_count(archive, THREAD_STATES);
    uint64_t unknown = 0;
    for (size_t state = 0; state < count; state++)
        archive_bytes(archive, state < THREAD_STATES ? &ns[state] : &unknown, sizeof unknown);
}

static void archive_sums(const struct checkpoint *stored, struct run_sums *sums)
{
    struct archive *archive = stored->archive;
    if (archive->version == 1)
        (void)archive_count(archive, 0); /* their size */
    for (int phase = PHASE_STARTUP; phase <= PHASE_STEADY; phase++) {
        archive_times(stored, &sums->phases[phase].length);
        archive_value(archive, sums->phases[phase].launches);
        archive_value(archive, sums->phases[phase].frames);
    }
    archive_times(stored, &sums->frames);
    archive_times(stored, &sums->whole);
    archive_value(archive, sums->frames_wall_ns);
    archive_value(archive, sums->collectives);
    archive_value(archive, sums->came_last);
    archive_value(archive, sums->waited_ns);
    archive_value(archive, sums->caused_ns);
    archive_states(archive, sums->state_ns);
    archive_value(archive, sums->lead_ns);
    archive_value(archive, sums->gpu_operations);
    archive_value(archive, sums->zones);
    archive_value(archive, sums->path_stride);
    archive_value(archive, sums->steady_paths);
    archive_value(archive, sums->has_frames);
    archive_value(archive, sums->has_started);
    archive_value(archive, sums->is_partial);
    if (archive->version == 1)
        memcpy(sums->steady_state_ns, sums->state_ns, sizeof sums->state_ns);
    else
        archive_states(archive, sums->steady_state_ns);
}

struct stored_place {
    uint32_t owner, zone, within, name, changes;
    uint16_t low_fixes;
    uint8_t kind, sampled;
    uint32_t high_fixes;
};

static void archive_places(struct checkpoint *stored, uint32_t owner, struct places *places, size_t zone_count)
{
    struct archive *archive = stored->archive;
    size_t count = archive_count(archive, places->all.count);
    for (size_t index = 1; index < count && !archive->failed; index++) {
        struct place place = archive->loading ? (struct place){0} : places->all.items[index];
        const struct place_key *key = &place.key;
        struct stored_place saved = {key->owner, key->zone, key->within,  key->name,       0,
                                     key->fixes, key->kind, key->sampled, key->fixes >> 16};
        char *name = place.name ?: "";
        archive_struct(archive, saved);
        archive_text(archive, &name);
        if (!archive->loading)
            continue;
        archive->failed |= saved.zone >= zone_count || saved.within >= zone_count || saved.kind >= STEP_KINDS ||
                           saved.sampled > THREAD_STATES || saved.changes;
        place.key = (struct place_key){owner,
                                       saved.zone,
                                       saved.within,
                                       saved.name,
                                       0,
                                       own_fixes(stored, saved.high_fixes << 16 | saved.low_fixes),
                                       saved.kind,
                                       .sampled = saved.sampled};
        char *valid = text_copy_valid(name);
        if (!archive->failed)
            *array_at(&stored->places, index) = places_add(places, place.key, *valid ? valid : NULL, 1);
        free(valid);
        free(name);
    }
}

static void hold_in_range(int64_t *ns)
{
    const int64_t decade_ns = NS_PER_SECOND * 3600 * 24 * 3650;
    *ns = MAX(0, MIN(*ns, decade_ns));
}

static void archive_path(const struct checkpoint *stored, struct path *path)
{
    struct archive *archive = stored->archive;
    archive_value(archive, path->frame);
    archive_time(archive, &path->total_ns);
    archive_array(archive, &path->steps);
    array_each (step, &path->steps) {
        step->place = archive->loading ? own_place(stored, step->place) : step->place;
        hold_in_range(&step->ns);
    }
}

static void archive_sums_by_place(const struct checkpoint *stored, struct replay_totals *totals)
{
    struct archive *archive = stored->archive;
    struct map places = {0}, idle_places = {0};
    sums_archive(archive, archive->loading ? &places : &totals->places, place_sums_type(),
                 "path_ns idle_ns total_ns calls aside_ns self_ns");
    archive_map(archive, archive->loading ? &idle_places : &totals->idle_places, sizeof(int64_t));
    unsigned fix_bits = archive->version == 1 ? FIX_BITS_OF_VERSION_1 : FIX_BITS;
    const struct place_sums *sums;
    map_each (sums, &places) {
        uint32_t rest = map_key_of(sums);
        sums_add(place_sums_type(),
                 totals_at(totals, own_place(stored, totals_place_of(sums)), (rest >> fix_bits) % PHASES,
                           own_fixes(stored, rest & ((1U << fix_bits) - 1))),
                 sums);
    }
    int64_t *ns;
    map_each (ns, &idle_places) {
        hold_in_range(ns);
        uint64_t key = map_key_of(ns);
        *(int64_t *)map_add(&totals->idle_places, key_of_pair(key >> 32, own_place(stored, key)), sizeof *ns) = *ns;
    }
    map_free(&places);
    map_free(&idle_places);
}

void totals_archive(struct replay_totals *totals, struct places *places, size_t zone_count, struct archive *archive)
{
    struct checkpoint stored = {.archive = archive};
    archive_fix_names(&stored);
    archive_places(&stored, totals->index, places, zone_count);
    archive_sums(&stored, &totals->sums);
    archive_sums_by_place(&stored, totals);
    archive_map(archive, &totals->devices, sizeof(struct device_time));
    struct device_time *device;
    map_each (device, &totals->devices)
        archive->failed |= (device->busy_until_ns | device->kernels_until_ns | device->compute_until_ns |
                            device->communication_until_ns) < 0;
    histogram_archive(&totals->frame_lengths, archive);
    archive_path(&stored, &totals->slowest);
    size_t count = archive_count(archive, totals->typical.count);
    archive->failed |= count > TYPICAL_PATHS;
    for (size_t index = 0; index < count && !archive->failed; index++)
        archive_path(&stored, array_at(&totals->typical, index));
    array_free(&stored.fixes);
    array_free(&stored.places);
}
