/* An analysis adds figures to the report. It is one file, which ends with REPORT_ANALYSIS(...). */
#pragma once

#include "sinks/report/process_stats.h"

/* Begins an analysis's state for one process. The report calls the sink's callbacks, all but `open`, each after its
 * own work: a span's notes then give its row and its frame, and at process_end the statistics have `report_zones` and
 * the process is the last of the report's "processes" (or "observed"). When segments are retired, `archive` takes the
 * place of process_end. The report frees the follower after `close`. */
struct follower {
    struct sink sink;
    void (*frame_begin)(struct follower *, uint64_t number, int64_t ns);
    /* A frame is not measured if it is warm-up, cut, or outside the part that is reported on. */
    void (*frame_end)(struct follower *, uint64_t number, int64_t begin_ns, int64_t end_ns, bool is_measured);
    /* Without the cost of a span callback. */
    void (*call_failed)(struct follower *, struct span *call);
    ARRAY(struct sum_table *) tables;
    /* Set before process_begin: */
    const struct analysis *analysis;
    struct process_stats *stats;
    void *state;        /* the analysis's, shared by all processes */
    bool lacks_history; /* events were retired without its section, so totals over the run are not known */
};

/* Hands a table to the report, which then clears it at a reset, keeps it in checkpoints and frees it. A follower with
 * an `archive` callback of its own calls follower_archive_tables() there. */
void follower_add_table(struct follower *follower, struct sum_table *table, struct sum_table declaration);
void follower_archive_tables(struct follower *follower, struct archive *archive);
/* At process_end: adds the rows to a table of the whole run, under the report's zones and names. That one starts as
 * zeroes, and is the caller's to free. */
void follower_merge_table(const struct follower *follower, struct sum_table *into, const struct sum_table *table);

struct analysis {
    /* Analyses run by rising stage. Figures are below 100, and what builds on them above. */
    int stage;
    const char *tag; /* of its checkpoint section: four letters. NULL if it keeps nothing of what is retired */
    uint32_t version;
    size_t state_size; /* it starts as zeroes */
    /* A follower from memory_new(), or NULL if the process has nothing for this analysis. Those with span callbacks
     * slow every zone. Each of these functions may be NULL. */
    struct follower *(*follow)(const struct process_stats *stats);
    /* Fills its part of the report's `data` once all processes have ended. */
    void (*describe)(void *state, struct report *report);
    void (*free_state)(void *state);
};

#define REPORT_ANALYSIS(...)                                                                                    \
    static const struct analysis this_analysis = {__VA_ARGS__};                                                 \
    static const struct analysis *const this_analysis_entry __attribute__((section("report_analyses"), used)) = \
        &this_analysis

/* By rising stage; NULL after the last. */
const struct analysis *analysis_at(size_t index);

/* At process_end: the process's own row, unless it was only observed. */
static inline struct report_process *report_latest_process(const struct report *report)
{
    return report->data->processes.items[report->data->processes.count - 1];
}

/* In `describe`: the finished row for one of the report's zones; NULL if it is not listed. */
static inline struct report_zone *report_zone_row(const struct report *report, uint32_t zone)
{
    return zone < report->zone_rows.count ? report->zone_rows.items[zone] : NULL;
}

#define tell_followers(list, callback, ...)                              \
    array_each (follower, list) {                                        \
        if ((*follower)->sink.callback)                                  \
            (*follower)->sink.callback(&(*follower)->sink, __VA_ARGS__); \
    }

/* For the report's own files: */
void analyses_begin(struct report *report);
void analyses_follow(struct process_stats *stats);
void analyses_reset(struct process_stats *stats, int64_t ns);
void analyses_archive(struct process_stats *stats, struct archive *archive);
void analyses_unfollow(struct process_stats *stats);
void analyses_describe(struct report *report);
void analyses_free(struct report *report);
