#include "sinks/findings/straggler.h"

#include "core/meanings.h"
#include "sinks/findings/rank_kernels.h"

#define LEAST_EXCESS 0.05
#define LEAST_ZONE_SHARE 0.10 /* of the rank's time, by which it must lead in one zone */
#define LEAST_ZONE_EXCESS 0.25
#define ANY_PROCESS SIZE_MAX

struct rank_time {
    double ns;
    size_t process;
    double frames;
};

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
    return name_meanings(report_name_text(report, row_at(report, zone)->name),
                         MEANING(WAIT) | MEANING(MPI) | MEANING(COMMUNICATION) | MEANING(NCCL) | MEANINGS_COLLECTIVE);
}

/* The zone in which the process leads all others by most; WHOLE_RUN if there is none. A zone that only one rank has
 * shows a different job, so it counts only when that rank is known to be slow. */
static uint32_t zone_of_widest_lead(const struct report *report, size_t process, bool among_waits)
{
    uint32_t widest = WHOLE_RUN;
    double rank = process == ANY_PROCESS ? NAN : report->data->processes.items[process]->own.rank;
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
    double rank_ns = report->data->processes.items[row_at(report, zone)->lead.process]->zone_ns;
    return excess_in(report, zone) > LEAST_ZONE_EXCESS && (double)margin_of(report, zone) > LEAST_ZONE_SHARE * rank_ns;
}

static void describe(struct report *report, size_t process, double excess, const char *by, uint32_t zone)
{
    struct arena *arena = report->arena;
    const struct report_identity *own = &report->data->processes.items[process]->own;
    text_list path = zone ? report_zone_path(report, zone) : (text_list){0};
    const char *name = path_words(arena, &path), *share = arena_text(arena, scaled_share(excess).text), *how;
    if (strcmp(by, "zone") == 0)
        how = arena_format(arena, "it spends %s longer in \"%s\" than any other", share, name);
    else if (strcmp(by, "collective") == 0)
        how = arena_format(arena, "the others wait for it for %s of their time%s", share,
                           zone ? arena_format(arena, ", and it spends longer in \"%s\"", name) : "");
    else
        how = arena_format(arena, "its %s take %s longer than the others'%s", *by == 'f' ? "frames" : "zones", share,
                           zone ? arena_format(arena, ", most of all in \"%s\"", name) : "");
    const char *message = arena_format(arena, "The straggler is rank %.0f: %s.", amount(own->rank), how);
    report->data->straggler = (struct report_straggler){true, own->rank, own->pid, excess, by, path, no_text, message};
}

static void describe_kernels(struct report *report, struct slow_kernels slow)
{
    const struct report_identity *own = &report->data->processes.items[slow.process]->own;
    const char *message =
        arena_format(report->arena, "The straggler is rank %d: the same kernels take %s on the others.", slow.rank,
                     rank_kernels_words(report->arena, slow));
    report->data->straggler = (struct report_straggler){
        true, own->rank, own->pid, slow.excess_ns / (slow.ns - slow.excess_ns), "kernel", {0}, slow.worst, message};
}

/* Ranks that wait for each other take equally long. All but one then lead together in the zone where they wait. Of
 * two ranks each leads somewhere, and only the zones' names can tell which of them waits. */
static void find_by_zone(struct report *report, size_t ranks)
{
    uint32_t zone = zone_of_widest_lead(report, ANY_PROCESS, false),
             wait = zone_of_widest_lead(report, ANY_PROCESS, true);
    size_t process = row_at(report, zone)->lead.process;
    bool other_waits = stands_out(report, wait) && row_at(report, wait)->lead.process != process;
    report->data->ranks_are_even = !stands_out(report, zone) && !stands_out(report, wait);
    if (stands_out(report, zone) && (ranks > 2 || other_waits))
        describe(report, process, excess_in(report, zone), "zone", zone);
}

static void find_by_totals(struct report *report)
{
    ARRAY(struct rank_time) times = {0};
    struct map places = {0};
    for (size_t index = 0; index < report->data->processes.count; index++) {
        const struct report_process *process = report->data->processes.items[index];
        double rank = process->own.rank, ns = report->frame_source ? process->frame_mean_ns : process->zone_ns;
        if (!(rank >= 0 && ns > 0))
            continue;
        /* A rank may come as several processes, such as the cycles of PyTorch's profiler. */
        size_t *place = map_add(&places, (uint64_t)rank, sizeof *place);
        if (!*place) {
            array_push(&times)->process = index;
            *place = times.count;
        }
        struct rank_time *time = &times.items[*place - 1];
        double frames = process->frames;
        time->frames += frames;
        time->ns = frames ? time->ns + (ns - time->ns) * frames / time->frames : fmax(time->ns, ns);
    }
    map_free(&places);
    array_sort(&times, compare_times);
    if (times.count >= 2) {
        struct rank_time slowest = times.items[times.count - 1];
        double excess = slowest.ns / times.items[(times.count - 1) / 2].ns - 1;
        if (excess > LEAST_EXCESS)
            describe(report, slowest.process, excess, report->frame_source ? "frame" : "zones",
                     zone_of_widest_lead(report, slowest.process, false));
        else
            find_by_zone(report, times.count);
    }
    array_free(&times);
}

uint32_t straggler_zone(const struct report *report, const struct replay_totals *late, double *margin_ns)
{
    uint32_t zone = zone_of_widest_lead(report, late->process, false);
    *margin_ns = (double)margin_of(report, zone);
    return *margin_ns > (double)late->sums.caused_ns / 4 ? zone : WHOLE_RUN;
}

void straggler_find(const struct finding_context *context)
{
    const struct replay_totals *late = context->group ? subject_late_rank(context->group) : NULL;
    struct slow_kernels slow = rank_kernels_find_slow(context->report);
    double margin_ns;
    if (rank_kernels_explain(slow, late))
        describe_kernels(context->report, slow);
    else if (late)
        describe(context->report, late->process,
                 fmin((double)late->sums.caused_ns / fmax(totals_length(late, PHASE_STEADY), 1), 1), "collective",
                 straggler_zone(context->report, late, &margin_ns));
    else
        find_by_totals(context->report);
}
