/* Finds the rank that holds the others back. */
#include "sinks/report/tally.h"

#include "sinks/report/fields.h"

#define LEAST_EXCESS 0.05
#define LEAST_ZONE_SHARE 0.10 /* of the rank's time, by which it must lead in one zone */
#define LEAST_ZONE_EXCESS 0.25
#define ANY_PROCESS SIZE_MAX

struct rank_time {
    double ns;
    size_t process;
};

static int compare_times(const void *left, const void *right)
{
    return COMPARE(((const struct rank_time *)left)->ns, ((const struct rank_time *)right)->ns);
}

static uint64_t margin_of(const struct row *row)
{
    return row->lead.first_ns - row->lead.second_ns;
}

/* The zone in which the process leads all others by most; WHOLE_RUN if there is none. A zone that only one rank has
 * shows a different job, so it counts only when that rank is known to be slow. */
static uint32_t zone_of_widest_lead(const struct report *report, size_t process)
{
    const struct row *rows = report->totals.zones.rows.items;
    uint32_t widest = WHOLE_RUN;
    for (uint32_t zone = 1; zone < report->totals.zones.rows.count; zone++) {
        bool qualifies = process == ANY_PROCESS ? rows[zone].lead.second_ns != 0 : rows[zone].lead.process == process;
        if (qualifies && margin_of(&rows[zone]) > margin_of(&rows[widest]))
            widest = zone;
    }
    return widest;
}

static json_t *describe(const struct report *report, size_t process, double excess, const char *by, uint32_t zone)
{
    const json_t *item = json_array_get(report->processes, process);
    return json_pack("{sO? sO? sf ss so}", "rank", json_object_get(item, "rank"), "pid", json_object_get(item, "pid"),
                     "excess", excess, "by", by, "zone", zone ? json_zone_path(report, zone) : json_null());
}

/* Ranks that wait for each other take equally long. All but one then lead together in the zone where they wait. */
static json_t *find_by_zone(const struct report *report)
{
    uint32_t zone = zone_of_widest_lead(report, ANY_PROCESS);
    const struct row *row = &report->totals.zones.rows.items[zone];
    double margin = (double)margin_of(row), excess = margin / (double)MAX(row->lead.second_ns, 1);
    double rank_ns = field_amount(json_array_get(report->processes, row->lead.process), "zone_ns");
    bool stands_out = zone && excess > LEAST_ZONE_EXCESS && margin > LEAST_ZONE_SHARE * rank_ns;
    return stands_out ? describe(report, row->lead.process, excess, "zone", zone) : json_null();
}

json_t *straggler_find(const struct report *report)
{
    const char *key = report->frame_source ? "frame_mean_ns" : "zone_ns";
    ARRAY(struct rank_time) times = {0};
    size_t index;
    const json_t *process;
    json_array_foreach (report->processes, index, process) {
        if (field_number(process, "rank") >= 0 && field_number(process, key) > 0)
            *array_push(&times) = (struct rank_time){field_number(process, key), index};
    }
    array_sort(&times, compare_times);

    json_t *straggler = json_null();
    if (times.count >= 2) {
        struct rank_time slowest = times.items[times.count - 1];
        double excess = slowest.ns / times.items[(times.count - 1) / 2].ns - 1;
        if (excess > LEAST_EXCESS)
            straggler = describe(report, slowest.process, excess, report->frame_source ? "frame" : "zones",
                                 zone_of_widest_lead(report, slowest.process));
        else if (times.count >= 3)
            straggler = find_by_zone(report);
    }
    array_free(&times);
    return straggler;
}
