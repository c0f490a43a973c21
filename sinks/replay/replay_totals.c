#include "sinks/replay/replay_totals.h"

#include "core/text.h"

#include <math.h>

static void add_place_sums(struct place_sums *into, const struct place_sums *from)
{
    into->path_ns += from->path_ns;
    into->idle_ns += from->idle_ns;
    into->total_ns += from->total_ns;
    into->calls += from->calls;
    into->aside_ns += from->aside_ns;
    into->self_ns += from->self_ns;
}

void totals_move(struct replay_totals *totals, enum phase first, enum phase into)
{
    struct map old = totals->places;
    totals->places = (struct map){0};
    const struct place_sums *sums;
    map_each (sums, &old) {
        enum phase phase = totals_phase_of(sums) >= first ? into : totals_phase_of(sums);
        add_place_sums(totals_at(totals, totals_place_of(sums), phase, totals_fixes_of(sums)), sums);
    }
    map_free(&old);
}

void totals_restart(struct replay_totals *totals)
{
    totals_move(totals, PHASE_STEADY, PHASE_STARTUP);

    struct phase_sums *startup = &totals->sums.phases[PHASE_STARTUP], *steady = &totals->sums.phases[PHASE_STEADY];
    for (int fix = 0; fix < FIXES; fix++)
        startup->length.ns[fix] += steady->length.ns[fix];
    startup->launches += steady->launches;
    *steady = (struct phase_sums){0};
    totals->sums.has_started = false;
    totals->steady_interval_ns = totals->steady_from_ns = NEVER;
}

void totals_clear(struct replay_totals *totals)
{
    totals->sums = (struct run_sums){.has_frames = totals->sums.has_frames};
    totals->retired = (struct run_sums){0};
    totals->steady_interval_ns = totals->steady_from_ns = NEVER;
    map_free(&totals->places);
    map_free(&totals->devices);
    map_free(&totals->idle_places);
    histogram_free(&totals->frame_lengths);
    array_free(&totals->slowest.steps);
    totals->slowest = (struct path){0};
    array_each (path, &totals->typical)
        array_free(&path->steps);
    array_free(&totals->typical);
}

const struct path *totals_typical_path(const struct replay_totals *totals)
{
    /* Of two frames, one is often a stub that the end of profiling left. */
    const struct path *first = totals->typical.items;
    if (totals->typical.count == 2 && first[1].total_ns < first->total_ns / 10)
        return first;
    array_each (path, &totals->typical) {
        size_t shorter = 0;
        array_each (other, &totals->typical)
            shorter += other->total_ns < path->total_ns || (other->total_ns == path->total_ns && other < path);
        if (shorter == (totals->typical.count - 1) / 2)
            return path;
    }
    return NULL;
}

/* --- Checkpoints. Places get new ids on loading, since other processes have places too. --- */

typedef ARRAY(place_id) renumbering;

static place_id renumber(const renumbering *ids, place_id saved)
{
    return saved < ids->count ? ids->items[saved] : 0;
}

static void hold_in_range(int64_t *ns)
{
    const int64_t decade_ns = NS_PER_SECOND * 3600 * 24 * 3650;
    *ns = MAX(0, MIN(*ns, decade_ns));
}

static void archive_places(struct replay_totals *totals, struct places *places, size_t zone_count,
                           struct archive *archive, renumbering *ids)
{
    size_t count = archive_count(archive, places->all.count);
    for (size_t index = 1; index < count && !archive->failed; index++) {
        struct place place = archive->loading ? (struct place){0} : places->all.items[index];
        char *name = place.name ? place.name : "";
        archive_struct(archive, place.key);
        archive_text(archive, &name);
        if (!archive->loading)
            continue;
        struct place_key *key = &place.key;
        key->owner = totals->index;
        archive->failed |= key->zone >= zone_count || key->within >= zone_count || key->kind >= STEP_KINDS ||
                           key->sampled > THREAD_STATES || key->fixes >> FIXES || key->changes;
        char *valid = text_copy_valid(name);
        if (!archive->failed)
            *array_at(ids, index) = places_add(places, *key, *valid ? valid : NULL, 1);
        free(valid);
        free(name);
    }
}

static void archive_path(struct path *path, struct archive *archive, const renumbering *ids)
{
    archive_value(archive, path->frame);
    archive_time(archive, &path->total_ns);
    archive_array(archive, &path->steps);
    array_each (step, &path->steps) {
        step->place = archive->loading ? renumber(ids, step->place) : step->place;
        hold_in_range(&step->ns);
    }
}

static void archive_sums_by_place(struct replay_totals *totals, struct archive *archive, const renumbering *ids)
{
    struct map places = {0}, idle_places = {0};
    archive_map(archive, archive->loading ? &places : &totals->places, sizeof(struct place_sums));
    archive_map(archive, archive->loading ? &idle_places : &totals->idle_places, sizeof(int64_t));
    struct place_sums *sums;
    map_each (sums, &places) {
        hold_in_range(&sums->path_ns);
        hold_in_range(&sums->idle_ns);
        hold_in_range(&sums->total_ns);
        hold_in_range(&sums->aside_ns);
        hold_in_range(&sums->self_ns);
        *totals_at(totals, renumber(ids, totals_place_of(sums)), totals_phase_of(sums) % PHASES,
                   totals_fixes_of(sums)) = *sums;
    }
    int64_t *ns;
    map_each (ns, &idle_places) {
        hold_in_range(ns);
        uint64_t key = map_key_of(ns);
        *(int64_t *)map_add(&totals->idle_places, key_of_pair(key >> 32, renumber(ids, key)), sizeof *ns) = *ns;
    }
    map_free(&places);
    map_free(&idle_places);
}

static bool is_sound(const struct replayed_times *length)
{
    for (int fix = 0; fix < FIXES; fix++) {
        if (!(fabs(length->ns[fix]) < 0x1p62))
            return false;
    }
    return true;
}

void totals_archive(struct replay_totals *totals, struct places *places, size_t zone_count, struct archive *archive)
{
    renumbering ids = {0};
    struct run_sums *sums = &totals->sums;
    archive_places(totals, places, zone_count, archive, &ids);
    archive_struct(archive, *sums);
    archive->failed |= !is_sound(&sums->phases[PHASE_STARTUP].length) ||
                       !is_sound(&sums->phases[PHASE_STEADY].length) || !is_sound(&sums->frames) ||
                       !is_sound(&sums->whole);
    archive_sums_by_place(totals, archive, &ids);
    archive_map(archive, &totals->devices, sizeof(struct device_time));
    struct device_time *device;
    map_each (device, &totals->devices)
        archive->failed |= (device->busy_until_ns | device->kernels_until_ns | device->compute_until_ns |
                            device->communication_until_ns) < 0;
    histogram_archive(&totals->frame_lengths, archive);
    archive_path(&totals->slowest, archive, &ids);
    size_t count = archive_count(archive, totals->typical.count);
    archive->failed |= count > TYPICAL_PATHS;
    for (size_t index = 0; index < count && !archive->failed; index++)
        archive_path(array_at(&totals->typical, index), archive, &ids);
    array_free(&ids);
}

void totals_free(struct replay_totals *totals)
{
    totals_clear(totals);
    json_decref(totals->device_items);
    array_free(&totals->intervals);
    array_free(&totals->delays);
    array_free(&totals->tracing.steps);
    free(totals);
}
