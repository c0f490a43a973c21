/* The report's own sections of a checkpoint. */
#include "sinks/report/process_stats.h"

static void archive_rows(void *state, struct archive *archive)
{
    row_tables_archive(&((struct process_stats *)state)->tables, archive);
}

static void archive_frames(void *state, struct archive *archive)
{
    struct process_stats *stats = state;
    archive_time(archive, &stats->reset_ns);
    archive_struct(archive, stats->frames);
    archive_value(archive, stats->cut.up_to);
    archive_map(archive, &stats->cut.numbers, 0);
    archive->failed |= stats->frames.open_root_count > OPEN_ROOTS_MAX;
}

static void archive_idleness(void *state, struct archive *archive)
{
    struct process_stats *stats = state;
    archive_struct(archive, stats->idleness);
    archive_array(archive, &stats->idle_zones);
    archive->failed |= stats->idleness.zone >= stats->tables.zones.rows.count;
    array_each (zone, &stats->idle_zones)
        archive->failed |= *zone >= stats->tables.zones.rows.count;
}

static void archive_threads(void *state, struct archive *archive)
{
    struct process_stats *stats = state;
    size_t count = archive_count(archive, stats->threads.count);
    for (size_t index = 0; index < count && !archive->failed; index++) {
        struct thread_row *thread = array_at(&stats->threads, index);
        archive_text(archive, &thread->name);
        archive_value(archive, thread->tid);
        archive_value(archive, thread->events);
        archive_struct(archive, thread->health);
    }
    archive_value(archive, stats->unlisted_threads);
    archive_value(archive, stats->wait_ticks);
}

static void archive_row_names(void *state, struct archive *archive)
{
    archive_map(archive, &((struct process_stats *)state)->row_names.verdicts, sizeof(uint32_t));
}

static void archive_warmup(void *state, struct archive *archive)
{
    archive_map(archive, &((struct process_stats *)state)->warmup_inside, sizeof(int64_t));
}

/* For a section that older checkpoints lack. */
static void allow(struct process_stats *stats, struct archive *archive, const char *tag,
                  void (*describe)(void *, struct archive *))
{
    archive->failed = archive->failed || archive_section(archive, tag, 1, describe, stats) == SECTION_DAMAGED;
}

static void require(struct process_stats *stats, struct archive *archive, const char *tag, uint32_t version,
                    void (*describe)(void *, struct archive *))
{
    archive->failed = archive->failed || archive_section(archive, tag, version, describe, stats) != SECTION_DONE;
}

void sections_archive(struct process_stats *stats, struct archive *archive)
{
    require(stats, archive, "rows", 2, archive_rows);
    require(stats, archive, "fram", 1, archive_frames);
    require(stats, archive, "idle", 1, archive_idleness);
    require(stats, archive, "copy", 1, cuda_archive);
    require(stats, archive, "devs", 1, devices_archive);
    require(stats, archive, "thrd", 1, archive_threads);
    allow(stats, archive, "name", archive_row_names);
    allow(stats, archive, "cred", extra_zones_archive);
    allow(stats, archive, "warm", archive_warmup);
    allow(stats, archive, "node", graph_nodes_archive);
}
