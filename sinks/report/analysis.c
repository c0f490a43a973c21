#include "sinks/report/analysis.h"

/* The linker gathers what REPORT_ANALYSIS registered. */
extern HIDDEN const struct analysis *const __start_report_analyses[] __attribute__((weak));
extern HIDDEN const struct analysis *const __stop_report_analyses[] __attribute__((weak));

const struct analysis *analysis_at(size_t index)
{
    const struct analysis *const *all = __start_report_analyses;
    size_t count = ((uintptr_t)__stop_report_analyses - (uintptr_t)all) / sizeof *all;
    for (size_t each = 0; each < count; each++) {
        size_t earlier = 0;
        for (size_t other = 0; other < count; other++)
            earlier += all[other]->stage < all[each]->stage || (all[other]->stage == all[each]->stage && other < each);
        if (earlier == index)
            return all[each];
    }
    return NULL;
}

void analyses_begin(struct report *report)
{
    size_t count = 0;
    while (analysis_at(count))
        count++;
    report->analyses = memory_new(count * sizeof *report->analyses);
    for (size_t index = 0; index < count; index++)
        report->analyses[index] = memory_new(analysis_at(index)->state_size);
}

static struct follower *start_follower(struct process_stats *stats, const struct analysis *analysis, void *state,
                                       bool lacks_history)
{
    struct follower *follower = analysis->follow ? analysis->follow(stats) : NULL;
    if (!follower)
        return NULL;
    follower->analysis = analysis;
    follower->stats = stats;
    follower->state = state;
    follower->lacks_history = lacks_history;
    if (follower->sink.process_begin)
        follower->sink.process_begin(&follower->sink, stats->process);
    return follower;
}

static void free_follower(struct follower *follower)
{
    if (follower->sink.close)
        follower->sink.close(&follower->sink);
    free(follower);
}

static void list_span_followers(struct process_stats *stats)
{
    stats->span_followers.count = 0;
    array_each (follower, &stats->followers) {
        if ((*follower)->sink.span_begin || (*follower)->sink.span_end)
            *array_push(&stats->span_followers) = *follower;
    }
}

void analyses_follow(struct process_stats *stats)
{
    const struct analysis *analysis;
    for (size_t index = 0; (analysis = analysis_at(index)); index++) {
        struct follower *follower =
            start_follower(stats, analysis, stats->report->analyses[index], stats->process->retired_until_ns != 0);
        if (follower)
            *array_push(&stats->followers) = follower;
    }
    list_span_followers(stats);
}

/* A checkpoint that was made without the section's history must not pass for a whole one later. */
static void archive_follower(void *state, struct archive *archive)
{
    struct follower *follower = state;
    archive_flag(archive, &follower->lacks_history);
    follower->sink.archive(&follower->sink, archive);
}

void analyses_archive(struct process_stats *stats, struct archive *archive)
{
    array_each (each, &stats->followers) {
        struct follower *follower = *each;
        const struct analysis *analysis = follower->analysis;
        if (!follower->sink.archive ||
            archive_section(archive, analysis->tag, analysis->version, archive_follower, follower) != SECTION_DAMAGED)
            continue;
        archive->failed = true;
        *each = memory_checked(start_follower(stats, analysis, follower->state, true));
        free_follower(follower);
    }
    list_span_followers(stats);
}

void analyses_unfollow(struct process_stats *stats)
{
    array_each (follower, &stats->followers)
        free_follower(*follower);
    array_free(&stats->followers);
    array_free(&stats->span_followers);
}

void analyses_describe(struct report *report, json_t *document)
{
    const struct analysis *analysis;
    for (size_t index = 0; (analysis = analysis_at(index)); index++) {
        if (analysis->describe)
            analysis->describe(report->analyses[index], report, document);
    }
}

void analyses_free(struct report *report)
{
    const struct analysis *analysis;
    for (size_t index = 0; (analysis = analysis_at(index)); index++) {
        if (analysis->free_state)
            analysis->free_state(report->analyses[index]);
        free(report->analyses[index]);
    }
    free(report->analyses);
}
