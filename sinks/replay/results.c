#include "sinks/replay/results.h"

#include "sinks/describe.h"
#include "sinks/report/fields.h"

#define IDLE_PLACES_LISTED 10
#define LATE_SHARE 0.05 /* of its time, that the others must have waited for a rank */

void results_note_process(struct account *account, struct graph *graph, const struct process_stats *stats)
{
    array_each (place, &graph->places.all) {
        if (place->key.owner == account->index) {
            place->key.zone = stats->report_zones ? stats->report_zones[place->key.zone] : WHOLE_RUN;
            place->key.within = stats->report_zones ? stats->report_zones[place->key.within] : WHOLE_RUN;
        }
    }
    account->device_items = json_array();
    for (size_t index = json_array_size(stats->report->devices); index--;) {
        json_t *device = json_array_get(stats->report->devices, index);
        if (json_object_get(device, "compute_ns"))
            break;
        json_object_set_new(device, "compute_ns", json_null());
        json_array_append(account->device_items, device);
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

static json_t *describe_idle_places(const struct report *report, const struct cast *cast, const struct account *account,
                                    uint32_t device)
{
    pieces places = {0};
    const int64_t *ns;
    map_each (ns, &account->idle_places) {
        if (map_key_of(ns) >> 32 == device)
            *array_push(&places) = (struct piece){(place_id)map_key_of(ns), *ns};
    }
    array_sort(&places, compare_pieces);
    json_t *list = json_array();
    for (size_t index = 0; index < MIN(places.count, IDLE_PLACES_LISTED); index++) {
        const struct place *place = graph_place(&cast->graph, places.items[index].place);
        json_array_append_new(list, json_pack("{so ss? so}", "zone", results_zone_path(report, place), "name",
                                              place->name, "total_ns", json_count(places.items[index].ns)));
    }
    array_free(&places);
    return list;
}

static void describe_device_time(const struct report *report, const struct cast *cast, const struct account *account,
                                 json_t *item)
{
    static const char *const causes[IDLE_CAUSES] = {"host", "launch", "stream", "gaps", "other"};
    static const struct device_time unused;
    uint32_t id = field_id(item, "id");
    const struct device_time *device = map_find(&account->devices, id);
    device = device ? device : &unused;
    bool is_known = !account->lacks_history && json_is_integer(json_object_get(item, "busy_ns"));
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
                        "idle_places", is_known ? describe_idle_places(report, cast, account, id) : json_null()));
}

const struct account *results_late_rank(const struct cast *cast)
{
    if (cast->accounts.count < 2)
        return NULL;
    const struct account *late = cast->accounts.items[0];
    array_each (account, &cast->accounts)
        late = (*account)->sums.caused_ns > late->sums.caused_ns ? *account : late;
    array_each (account, &cast->accounts) {
        bool is_rival = *account != late && (late->rank < 0 || (*account)->rank != late->rank);
        if (is_rival && (*account)->sums.caused_ns > late->sums.caused_ns / 2)
            return NULL;
    }
    return (double)late->sums.caused_ns > LATE_SHARE * account_length(late, PHASE_STEADY) ? late : NULL;
}

/* A process that uses a GPU or has frames is the program; launchers and helpers have neither, and do less. */
static bool matters_more(const struct account *one, const struct account *other)
{
    const struct account *both[] = {one, other};
    double weights[2];
    int classes[2];
    for (int index = 0; index < 2; index++) {
        const struct account_sums *sums = &both[index]->sums;
        classes[index] = 4 * (sums->gpu_operations != 0) + 2 * (sums->has_frames != 0) + (sums->zones != 0);
        weights[index] = classes[index] > 1 || !sums->lead_ns ? account_length(both[index], PHASE_STEADY)
                                                              : (double)sums->lead_ns + account_work_ns(sums);
        classes[index] = 2 * classes[index] + (!classes[index] && sums->lead_ns);
    }
    return classes[0] != classes[1] ? classes[0] > classes[1] : weights[0] > 1.02 * weights[1];
}

static const struct account *subject_of(const struct cast *cast)
{
    const struct account *subject = cast ? results_late_rank(cast) : NULL;
    if (subject || !cast)
        return subject;
    for (size_t index = 0; index < cast->accounts.count; index++) {
        const struct account *account = cast->accounts.items[index];
        if (account->has_ended && (!subject || matters_more(account, subject)))
            subject = account;
    }
    return subject;
}

const struct account *results_subject(const struct replay *replay)
{
    return subject_of(replay->told);
}

void results_take_cast(struct replay *replay, const struct report *report)
{
    struct cast *cast = replay->playing;
    replay->playing = NULL;
    array_each (each, &cast->accounts) {
        const struct account *account = *each;
        const struct account_sums *sums = &account->sums;
        for (size_t index = 0; index < json_array_size(account->device_items); index++)
            describe_device_time(report, cast, account, json_array_get(account->device_items, index));
        replay->work_ns += account_work_ns(sums);
        if (!sums->collectives)
            continue;
        replay->rank_waits = replay->rank_waits ? replay->rank_waits : json_array();
        json_array_append_new(replay->rank_waits,
                              json_pack("{si sI so so so so}", "rank", account->rank, "pid", (json_int_t)account->pid,
                                        "collectives", json_count(sums->collectives), "last",
                                        json_count(sums->came_last), "waited_ns", json_count(sums->waited_ns),
                                        "caused_ns", json_count(sums->caused_ns)));
    }
    const struct account *subject = subject_of(cast), *rival = subject_of(replay->told);
    bool is_kept = subject && (!rival || matters_more(subject, rival));
    cast_free(is_kept ? replay->told : cast);
    replay->told = is_kept ? cast : replay->told;
}

void results_free(void *state)
{
    struct replay *replay = state;
    cast_free(replay->told);
    json_decref(replay->rank_waits);
}
