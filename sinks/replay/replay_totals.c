#include "sinks/replay/replay_totals.h"

#include <string.h>

void totals_move(struct replay_totals *totals, enum phase first, enum phase into)
{
    struct map old = totals->places;
    totals->places = (struct map){0};
    const struct place_sums *sums;
    map_each (sums, &old) {
        enum phase phase = totals_phase_of(sums) >= first ? into : totals_phase_of(sums);
        sums_add(place_sums_type(), totals_at(totals, totals_place_of(sums), phase, totals_fixes_of(sums)), sums);
    }
    map_free(&old);
}

void totals_restart(struct replay_totals *totals)
{
    totals_move(totals, PHASE_STEADY, PHASE_STARTUP);

    struct phase_sums *startup = &totals->sums.phases[PHASE_STARTUP], *steady = &totals->sums.phases[PHASE_STEADY];
    for (int fix = 0; fix < REPLAYS; fix++)
        startup->length.ns[fix] += steady->length.ns[fix];
    startup->launches += steady->launches;
    *steady = (struct phase_sums){0};
    memset(totals->sums.steady_state_ns, 0, sizeof totals->sums.steady_state_ns);
    totals->sums.has_started = false;
    totals->steady_interval_ns = totals->steady_from_ns = NEVER;
}

void totals_clear(struct replay_totals *totals)
{
    totals->sums = (struct run_sums){.has_frames = totals->sums.has_frames};
    totals->retired = (struct run_sums){0};
    totals->steady_interval_ns = totals->steady_from_ns = NEVER;
    map_free(&totals->places);
    array_free(&totals->waiting);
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

void totals_free(struct replay_totals *totals)
{
    totals_clear(totals);
    array_free(&totals->intervals);
    array_free(&totals->delays);
    array_free(&totals->tracing.steps);
    free(totals);
}
