#include "sinks/replay/account.h"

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

void account_move(struct account *account, enum phase first, enum phase into)
{
    struct map old = account->places;
    account->places = (struct map){0};
    const struct place_sums *sums;
    map_each (sums, &old) {
        enum phase phase = account_phase_of(sums) >= first ? into : account_phase_of(sums);
        add_place_sums(account_sums_at(account, account_place_of(sums), phase, account_fixes_of(sums)), sums);
    }
    map_free(&old);
}

void account_restart(struct account *account)
{
    account_move(account, PHASE_STEADY, PHASE_STARTUP);

    struct phase_sums *startup = &account->sums.phases[PHASE_STARTUP], *steady = &account->sums.phases[PHASE_STEADY];
    for (int fix = 0; fix < FIXES; fix++)
        startup->length.ns[fix] += steady->length.ns[fix];
    startup->launches += steady->launches;
    *steady = (struct phase_sums){0};
    account->sums.has_started = false;
    account->steady_lap_ns = account->steady_from_ns = NEVER;
}

void account_clear(struct account *account)
{
    account->sums = (struct account_sums){.has_frames = account->sums.has_frames};
    account->retired = (struct account_sums){0};
    account->steady_lap_ns = account->steady_from_ns = NEVER;
    map_free(&account->places);
    map_free(&account->devices);
    map_free(&account->idle_places);
    histogram_free(&account->frame_lengths);
    array_free(&account->slowest.steps);
    account->slowest = (struct path){0};
    array_each (path, &account->typical)
        array_free(&path->steps);
    array_free(&account->typical);
}

const struct path *account_typical_path(const struct account *account)
{
    /* Of two frames, one is often a stub that the end of profiling left. */
    const struct path *first = account->typical.items;
    if (account->typical.count == 2 && first[1].total_ns < first->total_ns / 10)
        return first;
    array_each (path, &account->typical) {
        size_t shorter = 0;
        array_each (other, &account->typical)
            shorter += other->total_ns < path->total_ns || (other->total_ns == path->total_ns && other < path);
        if (shorter == (account->typical.count - 1) / 2)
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

static void archive_places(struct account *account, struct places *places, size_t zone_count, struct archive *archive,
                           renumbering *ids)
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
        key->owner = account->index;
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

static void archive_sums_by_place(struct account *account, struct archive *archive, const renumbering *ids)
{
    struct map places = {0}, idle_places = {0};
    archive_map(archive, archive->loading ? &places : &account->places, sizeof(struct place_sums));
    archive_map(archive, archive->loading ? &idle_places : &account->idle_places, sizeof(int64_t));
    struct place_sums *sums;
    map_each (sums, &places) {
        hold_in_range(&sums->path_ns);
        hold_in_range(&sums->idle_ns);
        hold_in_range(&sums->total_ns);
        hold_in_range(&sums->aside_ns);
        hold_in_range(&sums->self_ns);
        *account_sums_at(account, renumber(ids, account_place_of(sums)), account_phase_of(sums) % PHASES,
                         account_fixes_of(sums)) = *sums;
    }
    int64_t *ns;
    map_each (ns, &idle_places) {
        hold_in_range(ns);
        uint64_t key = map_key_of(ns);
        *(int64_t *)map_add(&account->idle_places, key_of_pair(key >> 32, renumber(ids, key)), sizeof *ns) = *ns;
    }
    map_free(&places);
    map_free(&idle_places);
}

static bool is_sound(const struct moment *length)
{
    for (int fix = 0; fix < FIXES; fix++) {
        if (!(fabs(length->ns[fix]) < 0x1p62))
            return false;
    }
    return true;
}

void account_archive(struct account *account, struct places *places, size_t zone_count, struct archive *archive)
{
    renumbering ids = {0};
    struct account_sums *sums = &account->sums;
    archive_places(account, places, zone_count, archive, &ids);
    archive_struct(archive, *sums);
    archive->failed |= !is_sound(&sums->phases[PHASE_STARTUP].length) ||
                       !is_sound(&sums->phases[PHASE_STEADY].length) || !is_sound(&sums->frames) ||
                       !is_sound(&sums->whole);
    archive_sums_by_place(account, archive, &ids);
    archive_map(archive, &account->devices, sizeof(struct device_time));
    struct device_time *device;
    map_each (device, &account->devices)
        archive->failed |= (device->busy_until_ns | device->kernels_until_ns | device->compute_until_ns |
                            device->communication_until_ns) < 0;
    histogram_archive(&account->frame_lengths, archive);
    archive_path(&account->slowest, archive, &ids);
    size_t count = archive_count(archive, account->typical.count);
    archive->failed |= count > TYPICAL_PATHS;
    for (size_t index = 0; index < count && !archive->failed; index++)
        archive_path(array_at(&account->typical, index), archive, &ids);
    array_free(&ids);
}

void account_free(struct account *account)
{
    account_clear(account);
    json_decref(account->device_items);
    array_free(&account->laps);
    array_free(&account->delays);
    array_free(&account->tracing.steps);
    free(account);
}
