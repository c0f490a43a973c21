#include "sinks/replay/results.h"

#define IDLE_PLACES_LISTED 10

void results_note_process(struct replay_totals *totals, struct graph *graph, const struct process_stats *stats)
{
    array_each (place, &graph->places.all) {
        if (place->key.owner == totals->index) {
            place->key.zone = stats->report_zones[place->key.zone];
            place->key.within = stats->report_zones[place->key.within];
        }
    }
    const struct report_data *data = stats->report->data;
    totals->process = data->processes.count - 1;
    totals->first_device = stats->first_device;
    totals->devices_end = data->devices.count;
}

text_list results_zone_path(struct report *report, const struct place *place)
{
    text_list path = report_zone_path(report, place->key.within), inner = report_zone_path(report, place->key.zone);
    if (!path.count)
        return inner;
    list_each (name, &inner)
        list_add(report->arena, &path, name);
    return path;
}

static void describe_idle_places(struct report *report, const struct rank_group *group,
                                 const struct replay_totals *totals, struct report_device *device)
{
    pieces places = {0};
    const int64_t *ns;
    map_each (ns, &totals->idle_places) {
        if (map_key_of(ns) >> 32 == (uint64_t)device->id)
            *array_push(&places) = (struct piece){(place_id)map_key_of(ns), *ns};
    }
    pieces_sort(&places);
    list_begin(report->arena, &device->idle_places);
    for (size_t index = 0; index < MIN(places.count, IDLE_PLACES_LISTED); index++) {
        const struct place *place = graph_place(&group->graph, places.items[index].place);
        *list_add_new(report->arena, &device->idle_places, report_idle_place) =
            (struct report_idle_place){true, results_zone_path(report, place), arena_text(report->arena, place->name),
                                       (double)places.items[index].ns};
    }
    array_free(&places);
}

static void describe_device_time(struct report *report, const struct rank_group *group,
                                 const struct replay_totals *totals, struct report_device *row)
{
    static const struct device_time unused;
    const struct device_time *device = map_find(&totals->devices, (uint64_t)row->id) ?: &unused;
    if (totals->lacks_history || isnan(row->busy_ns))
        return;
    /* Records that come out of order leave some of the idle time without a cause. */
    double left_ns = row->idle_ns;
    row->idle_causes.exists = true;
    for (int cause = 0; cause < IDLE_CAUSES; cause++) {
        double ns = cause == IDLE_OTHER ? left_ns : fmin((double)device->idle_ns[cause], left_ns);
        *row_number_at(report_idle_causes_type(), &row->idle_causes, cause) = ns;
        left_ns -= ns;
    }
    row->compute_ns = (double)device->compute_ns;
    row->communication_ns = (double)device->communication_ns;
    row->overlap_ns = fmax(row->compute_ns + row->communication_ns - (double)device->kernels_ns, 0);
    row->transfer_ns = fmax(row->busy_ns - (double)device->kernels_ns, 0);
    describe_idle_places(report, group, totals, row);
}

const struct replay_totals *results_subject(const struct run_replay *run)
{
    return subject_of(run->told, true);
}

void results_take_group(struct run_replay *run, struct report *report)
{
    struct rank_group *group = run->playing;
    run->playing = NULL;
    array_each (each, &group->ranks) {
        const struct replay_totals *totals = *each;
        const struct run_sums *sums = &totals->sums;
        for (size_t index = totals->first_device; index < totals->devices_end; index++)
            describe_device_time(report, group, totals, report->data->devices.items[index]);
        if (sums->collectives || sums->waited_ns || sums->caused_ns)
            *list_add_new(report->arena, &report->data->rank_waits, report_rank_waits) =
                (struct report_rank_waits){true,
                                           measured(totals->rank >= 0, totals->rank),
                                           totals->pid,
                                           (double)sums->collectives,
                                           (double)sums->came_last,
                                           (double)sums->waited_ns,
                                           (double)sums->caused_ns};
    }
    const struct replay_totals *subject = subject_of(group, true), *rival = subject_of(run->told, true);
    bool is_kept = subject && (!rival || subject_matters_more(subject, rival));
    rank_group_free(is_kept ? run->told : group);
    run->told = is_kept ? group : run->told;
}

void results_free(void *state)
{
    struct run_replay *run = state;
    rank_group_free(run->told);
}
