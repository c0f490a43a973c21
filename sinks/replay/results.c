#include "sinks/replay/results.h"

#include "core/read/describe.h"
#include "sinks/report/fields.h"

#define IDLE_PLACES_LISTED 10
#define LATE_SHARE 0.05 /* of its time, that the others must have waited for a rank */

void results_note_process(struct replay_totals *totals, struct graph *graph, const struct process_stats *stats)
{
    array_each (place, &graph->places.all) {
        if (place->key.owner == totals->index) {
            place->key.zone = stats->report_zones ? stats->report_zones[place->key.zone] : WHOLE_RUN;
            place->key.within = stats->report_zones ? stats->report_zones[place->key.within] : WHOLE_RUN;
        }
    }
    totals->device_items = json_array();
    for (size_t index = json_array_size(stats->report->devices); index--;) {
        json_t *device = json_array_get(stats->report->devices, index);
        if (json_object_get(device, "compute_ns"))
            break;
        json_object_set_new(device, "compute_ns", json_null());
        json_array_append(totals->device_items, device);
    }
}

json_t *results_zone_path(const struct report *report, const struct place *place)
{
    json_t *path = json_zone_path(report, place->key.within), *inner = json_zone_path(report, place->key.zone);
    json_array_extend(path, inner);
    json_decref(inner);
    return path;
}

static int compare_pieces(const void *left, const void *right)
{
    const struct piece *a = left, *b = right;
    return a->ns != b->ns ? COMPARE(b->ns, a->ns) : COMPARE(a->place, b->place);
}

static json_t *describe_idle_places(const struct report *report, const struct rank_group *group,
                                    const struct replay_totals *totals, uint32_t device)
{
    pieces places = {0};
    const int64_t *ns;
    map_each (ns, &totals->idle_places) {
        if (map_key_of(ns) >> 32 == device)
            *array_push(&places) = (struct piece){(place_id)map_key_of(ns), *ns};
    }
    array_sort(&places, compare_pieces);
    json_t *list = json_array();
    for (size_t index = 0; index < MIN(places.count, IDLE_PLACES_LISTED); index++) {
        const struct place *place = graph_place(&group->graph, places.items[index].place);
        json_array_append_new(list, json_pack("{so ss? so}", "zone", results_zone_path(report, place), "name",
                                              place->name, "total_ns", json_count(places.items[index].ns)));
    }
    array_free(&places);
    return list;
}

static void describe_device_time(const struct report *report, const struct rank_group *group,
                                 const struct replay_totals *totals, json_t *item)
{
    static const char *const causes[IDLE_CAUSES] = {"host", "launch", "stream", "gaps", "other"};
    static const struct device_time unused;
    uint32_t id = field_id(item, "id");
    const struct device_time *device = map_find(&totals->devices, id);
    device = device ? device : &unused;
    bool is_known = !totals->lacks_history && json_is_integer(json_object_get(item, "busy_ns"));
    uint64_t busy_ns = field_id(item, "busy_ns"), both_ns = device->compute_ns + device->communication_ns;
    json_t *idle = is_known ? json_object() : json_null();
    /* Records that come out of order leave some of the idle time without a cause. */
    uint64_t left_ns = field_id(item, "idle_ns");
    for (int cause = 0; is_known && cause < IDLE_CAUSES; cause++) {
        uint64_t ns = cause == IDLE_OTHER ? left_ns : MIN(device->idle_ns[cause], left_ns);
        json_object_set_new(idle, causes[cause], json_count(ns));
        left_ns -= ns;
    }
    json_object_update_new(
        item, json_pack("{so so so so so so}", "compute_ns", json_measured(is_known, device->compute_ns),
                        "communication_ns", json_measured(is_known, device->communication_ns), "overlap_ns",
                        json_measured(is_known, both_ns - MIN(both_ns, device->kernels_ns)), "transfer_ns",
                        json_measured(is_known, busy_ns - MIN(busy_ns, device->kernels_ns)), "idle_causes", idle,
                        "idle_places", is_known ? describe_idle_places(report, group, totals, id) : json_null()));
}

const struct replay_totals *results_late_rank(const struct rank_group *group)
{
    if (group->ranks.count < 2)
        return NULL;
    const struct replay_totals *late = group->ranks.items[0];
    array_each (totals, &group->ranks)
        late = (*totals)->sums.caused_ns > late->sums.caused_ns ? *totals : late;
    array_each (totals, &group->ranks) {
        bool is_rival = *totals != late && (late->rank < 0 || (*totals)->rank != late->rank);
        if (is_rival && (*totals)->sums.caused_ns > late->sums.caused_ns / 2)
            return NULL;
    }
    return (double)late->sums.caused_ns > LATE_SHARE * totals_length(late, PHASE_STEADY) ? late : NULL;
}

/* A process that uses a GPU or has frames is the program; launchers and helpers have neither, and do less. */
static bool matters_more(const struct replay_totals *one, const struct replay_totals *other)
{
    const struct replay_totals *both[] = {one, other};
    double weights[2];
    int classes[2];
    for (int index = 0; index < 2; index++) {
        const struct run_sums *sums = &both[index]->sums;
        classes[index] = 4 * (sums->gpu_operations != 0) + 2 * (sums->has_frames != 0) + (sums->zones != 0);
        weights[index] = classes[index] > 1 || !sums->lead_ns ? totals_length(both[index], PHASE_STEADY)
                                                              : (double)sums->lead_ns + totals_work_ns(sums);
        classes[index] = 2 * classes[index] + (!classes[index] && sums->lead_ns);
    }
    return classes[0] != classes[1] ? classes[0] > classes[1] : weights[0] > 1.02 * weights[1];
}

static const struct replay_totals *subject_of(const struct rank_group *group)
{
    const struct replay_totals *subject = group ? results_late_rank(group) : NULL;
    if (subject || !group)
        return subject;
    for (size_t index = 0; index < group->ranks.count; index++) {
        const struct replay_totals *totals = group->ranks.items[index];
        if (totals->has_ended && (!subject || matters_more(totals, subject)))
            subject = totals;
    }
    return subject;
}

const struct replay_totals *results_subject(const struct run_replay *run)
{
    return subject_of(run->told);
}

void results_take_group(struct run_replay *run, const struct report *report)
{
    struct rank_group *group = run->playing;
    run->playing = NULL;
    array_each (each, &group->ranks) {
        const struct replay_totals *totals = *each;
        const struct run_sums *sums = &totals->sums;
        for (size_t index = 0; index < json_array_size(totals->device_items); index++)
            describe_device_time(report, group, totals, json_array_get(totals->device_items, index));
        run->work_ns += totals_work_ns(sums);
        if (!sums->collectives)
            continue;
        run->rank_waits = run->rank_waits ? run->rank_waits : json_array();
        json_array_append_new(run->rank_waits,
                              json_pack("{si sI so so so so}", "rank", totals->rank, "pid", (json_int_t)totals->pid,
                                        "collectives", json_count(sums->collectives), "last",
                                        json_count(sums->came_last), "waited_ns", json_count(sums->waited_ns),
                                        "caused_ns", json_count(sums->caused_ns)));
    }
    const struct replay_totals *subject = subject_of(group), *rival = subject_of(run->told);
    bool is_kept = subject && (!rival || matters_more(subject, rival));
    rank_group_free(is_kept ? run->told : group);
    run->told = is_kept ? group : run->told;
}

void results_free(void *state)
{
    struct run_replay *run = state;
    rank_group_free(run->told);
    json_decref(run->rank_waits);
}
