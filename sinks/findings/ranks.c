/* Finds the rank that holds the others back. */
#include "sinks/findings/findings.h"

#include "core/zone_names.h"

#define LEAST_EXCESS 0.05
#define LEAST_ZONE_SHARE 0.10 /* of the rank's time, by which it must lead in one zone */
#define LEAST_ZONE_EXCESS 0.25
#define ANY_PROCESS SIZE_MAX

struct rank_time {
    double ns;
    size_t process;
    double frames;
};

typedef ARRAY(struct rank_time) rank_times;

static int compare_times(const void *left, const void *right)
{
    return COMPARE(((const struct rank_time *)left)->ns, ((const struct rank_time *)right)->ns);
}

static const struct row *row_at(const struct report *report, uint32_t zone)
{
    return &report->tables.zones.rows.items[zone];
}

static uint64_t margin_of(const struct report *report, uint32_t zone)
{
    return zone ? row_at(report, zone)->lead.first_ns - row_at(report, zone)->lead.second_ns : 0;
}

static bool names_a_wait(const struct report *report, uint32_t zone)
{
    static const char *const patterns[] = {"*wait*",       "*barrier*", "*allreduce*", "*all?reduce*", "*allgather*",
                                           "*all?gather*", "MPI_*",     "gloo:*",      "nccl*",        "*synchroni*"};
    const char *name = json_string_value(json_array_get(report->names, row_at(report, zone)->name));
    bool fits = false;
    for (size_t index = 0; name && index < COUNT_OF(patterns); index++)
        fits |= pattern_matches(patterns[index], strlen(patterns[index]), name);
    return fits;
}

/* The zone in which the process leads all others by most; WHOLE_RUN if there is none. A zone that only one rank has
 * shows a different job, so it counts only when that rank is known to be slow. */
static uint32_t zone_of_widest_lead(const struct report *report, size_t process, bool among_waits)
{
    uint32_t widest = WHOLE_RUN;
    double rank = field_number(json_array_get(report->processes, process), "rank");
    for (uint32_t zone = 1; zone < report->tables.zones.rows.count; zone++) {
        const struct lead *lead = &row_at(report, zone)->lead;
        bool qualifies = process == ANY_PROCESS ? lead->second_ns != 0 : lead->rank == rank;
        if (qualifies && margin_of(report, zone) > margin_of(report, widest) &&
            names_a_wait(report, zone) == among_waits)
            widest = zone;
    }
    return widest;
}

static double excess_in(const struct report *report, uint32_t zone)
{
    return (double)margin_of(report, zone) / (double)MAX(row_at(report, zone)->lead.second_ns, 1);
}

static bool stands_out(const struct report *report, uint32_t zone)
{
    double rank_ns = field_amount(json_array_get(report->processes, row_at(report, zone)->lead.process), "zone_ns");
    return excess_in(report, zone) > LEAST_ZONE_EXCESS && (double)margin_of(report, zone) > LEAST_ZONE_SHARE * rank_ns;
}

static json_t *describe(const struct report *report, size_t process, double excess, const char *by, uint32_t zone)
{
    const json_t *item = json_array_get(report->processes, process);
    json_t *path = zone ? json_zone_path(report, zone) : json_null();
    char *name = path_text(path), *where = zone ? text_format(", most of all in \"%s\"", name) : text_copy("");
    struct scaled scaled = scaled_share(excess);
    const char *share = scaled.text;
    char *how =
        strcmp(by, "zone") == 0 ? text_format("it spends %s longer in \"%s\" than any other", share, name)
        : strcmp(by, "collective") == 0
            ? text_format("the others wait for it in collectives for %s of their time%s%s%s", share,
                          zone ? ", and it spends longer in \"" : "", zone ? name : "", zone ? "\"" : "")
            : text_format("its %s take %s longer than the others'%s", *by == 'f' ? "frames" : "zones", share, where);
    json_t *straggler = json_pack("{sO? sO? sf ss so so}", "rank", json_object_get(item, "rank"), "pid",
                                  json_object_get(item, "pid"), "excess", excess, "by", by, "zone", path, "message",
                                  json_sprintf("The straggler is rank %lld: %s.", field_id(item, "rank"), how));
    free(name);
    free(where);
    free(how);
    return straggler;
}

/* Ranks that wait for each other take equally long. All but one then lead together in the zone where they wait. Of
 * two ranks each leads somewhere, and only the zones' names can tell which of them waits. */
static json_t *find_by_zone(const struct report *report, size_t ranks, bool *are_even)
{
    uint32_t zone = zone_of_widest_lead(report, ANY_PROCESS, false),
             wait = zone_of_widest_lead(report, ANY_PROCESS, true);
    size_t process = row_at(report, zone)->lead.process;
    bool other_waits = stands_out(report, wait) && row_at(report, wait)->lead.process != process;
    *are_even = !stands_out(report, zone) && !stands_out(report, wait);
    if (stands_out(report, zone) && (ranks > 2 || other_waits))
        return describe(report, process, excess_in(report, zone), "zone", zone);
    return NULL;
}

static json_t *find_by_totals(const struct report *report, bool *are_even)
{
    const char *key = report->frame_source ? "frame_mean_ns" : "zone_ns";
    rank_times times = {0};
    struct map places = {0};
    size_t index;
    const json_t *process;
    json_array_foreach (report->processes, index, process) {
        double rank = field_number(process, "rank"), ns = field_number(process, key);
        if (!(rank >= 0 && ns > 0))
            continue;
        /* A rank may come as several processes, such as the cycles of PyTorch's profiler. */
        size_t *place = map_add(&places, (uint64_t)rank, sizeof *place);
        if (!*place) {
            array_push(&times)->process = index;
            *place = times.count;
        }
        struct rank_time *time = &times.items[*place - 1];
        double frames = field_amount(process, "frames");
        time->frames += frames;
        time->ns = frames ? time->ns + (ns - time->ns) * frames / time->frames : fmax(time->ns, ns);
    }
    map_free(&places);
    array_sort(&times, compare_times);
    json_t *straggler = NULL;
    if (times.count >= 2) {
        struct rank_time slowest = times.items[times.count - 1];
        double excess = slowest.ns / times.items[(times.count - 1) / 2].ns - 1;
        straggler = excess > LEAST_EXCESS
                        ? describe(report, slowest.process, excess, report->frame_source ? "frame" : "zones",
                                   zone_of_widest_lead(report, slowest.process, false))
                        : find_by_zone(report, times.count, are_even);
    }
    array_free(&times);
    return straggler;
}

/* Left to run without waiting for each other, the others gain this much more than the late one does. */
static double saving_if_on_time(const struct finding_context *context, const struct replay_totals *late)
{
    rank_times gains = {0};
    array_each (totals, &context->group->ranks) {
        if (*totals != late && (late->rank < 0 || (*totals)->rank != late->rank) && (*totals)->sums.collectives)
            array_push(&gains)->ns = times_saving(&(*totals)->sums.phases[PHASE_STEADY].length, FIX_LATE_RANK);
    }
    array_sort(&gains, compare_times);
    double gain_ns = gains.count ? gains.items[(gains.count - 1) / 2].ns : 0;
    array_free(&gains);
    return gain_ns - times_saving(&late->sums.phases[PHASE_STEADY].length, FIX_LATE_RANK);
}

static json_t *find_late_rank(const struct finding_context *context)
{
    const struct report *report = context->report;
    const struct replay_totals *late = results_late_rank(context->group);
    if (!late)
        return NULL;
    size_t process = 0;
    field_each (item, context->document, "processes") {
        if (field_number(item, "pid") == late->pid && field_number(item, "rank") == late->rank)
            process = item_index;
    }
    double caused_ns = (double)late->sums.caused_ns, saving_ns = saving_if_on_time(context, late);
    uint32_t zone = zone_of_widest_lead(report, process, false);
    zone = (double)margin_of(report, zone) > caused_ns / 4 ? zone : WHOLE_RUN;
    if (context_is_worth(context, PHASE_STEADY, saving_ns, LEAST_SHARE)) {
        json_t *evidence = json_array();
        if (zone)
            json_array_append_new(evidence, evidence_item(json_zone_path(report, zone), NULL, NULL, NAN,
                                                          (double)margin_of(report, zone)));
        char *where = place_text(json_array_get(evidence, 0));
        context_add(context, (struct finding){"late_rank",
                                              "Even out the ranks' work, or look at that rank's input, host and GPU.",
                                              text_format("Rank %d comes last to %s of %s collectives.", late->rank,
                                                          scaled_count((double)late->sums.came_last).text,
                                                          scaled_count((double)late->sums.collectives).text),
                                              text_format("%s%srank %d", where, zone ? " on " : "", late->rank),
                                              evidence, caused_ns, saving_ns, PHASE_STEADY});
        free(where);
    }
    return describe(report, process, fmin(caused_ns / fmax(totals_length(late, PHASE_STEADY), 1), 1), "collective",
                    zone);
}

void ranks_find(const struct finding_context *context)
{
    bool are_even = false;
    json_t *straggler = context->group ? find_late_rank(context) : NULL;
    straggler = straggler ? straggler : find_by_totals(context->report, &are_even);
    json_object_set_new(context->document, "straggler", straggler ? straggler : json_null());
    json_object_set_new(context->document, "ranks_are_even", json_boolean(are_even && !straggler));
}
