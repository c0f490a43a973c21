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

void follower_add_table(struct follower *follower, struct sum_table *table, struct sum_table declaration)
{
    *table = declaration;
    *array_push(&follower->tables) = table;
}

static uint32_t half_of(const void *row, int half)
{
    return half ? (uint32_t)map_key_of(row) : map_key_of(row) >> 32;
}

void follower_archive_tables(struct follower *follower, struct archive *archive)
{
    size_t zones = follower->stats->tables.zones.rows.count;
    array_each (each, &follower->tables) {
        struct sum_table *table = *each;
        sums_archive(archive, &table->rows, table->type, table->unnamed);
        const void *row;
        sum_table_each (row, table) {
            for (int half = 0; half < 2; half++)
                archive->failed |= table->keys[half] == KEY_ZONE && half_of(row, half) >= zones;
        }
    }
}

void follower_merge_table(const struct follower *follower, struct sum_table *into, const struct sum_table *table)
{
    const struct process_stats *stats = follower->stats;
    into->type = table->type;
    into->limit = table->limit;
    const void *row;
    map_each (row, &table->rows) {
        uint32_t key[2] = {half_of(row, 0), half_of(row, 1)};
        for (int half = 0; half < 2 && map_key_of(row) != FOLDED_KEY; half++) {
            if (table->keys[half] == KEY_ZONE)
                key[half] = stats->report_zones[key[half]];
            else if (table->keys[half] == KEY_NAME)
                key[half] = merge_name(stats, key[half]);
        }
        sums_add(table->type, sum_table_at(into, key_of_pair(key[0], key[1])), row);
    }
}

static void clear_tables(struct follower *follower)
{
    array_each (table, &follower->tables)
        map_free(&(*table)->rows);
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
    clear_tables(follower);
    array_free(&follower->tables);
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

void analyses_reset(struct process_stats *stats, int64_t ns)
{
    tell_followers(&stats->followers, reset, ns);
    array_each (follower, &stats->followers)
        clear_tables(*follower);
}

/* A checkpoint that was made without the section's history must not pass for a whole one later. */
static void archive_follower(void *state, struct archive *archive)
{
    struct follower *follower = state;
    archive_flag(archive, &follower->lacks_history);
    if (follower->sink.archive)
        follower->sink.archive(&follower->sink, archive);
    else
        follower_archive_tables(follower, archive);
}

void analyses_archive(struct process_stats *stats, struct archive *archive)
{
    array_each (each, &stats->followers) {
        struct follower *follower = *each;
        const struct analysis *analysis = follower->analysis;
        if (!analysis->tag ||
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

void analyses_describe(struct report *report)
{
    const struct analysis *analysis;
    for (size_t index = 0; (analysis = analysis_at(index)); index++) {
        if (analysis->describe)
            analysis->describe(report->analyses[index], report);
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
