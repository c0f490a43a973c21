/* The report's own sections of a checkpoint. */
#include "sinks/report/tally.h"

static void archive_rows(void *state, struct archive *archive)
{
    totals_archive(&((struct tally *)state)->totals, archive);
}

static void archive_frames(void *state, struct archive *archive)
{
    struct tally *tally = state;
    archive_time(archive, &tally->reset_ns);
    archive_struct(archive, tally->frames);
    archive_value(archive, tally->cut.up_to);
    archive_map(archive, &tally->cut.numbers, 0);
    archive->failed |= tally->frames.open_root_count > OPEN_ROOTS_MAX;
}

static void archive_idleness(void *state, struct archive *archive)
{
    struct tally *tally = state;
    archive_struct(archive, tally->idleness);
    archive_array(archive, &tally->idle_zones);
    archive->failed |= tally->idleness.zone >= tally->totals.zones.rows.count;
    array_each (zone, &tally->idle_zones)
        archive->failed |= *zone >= tally->totals.zones.rows.count;
}

static void archive_threads(void *state, struct archive *archive)
{
    struct tally *tally = state;
    size_t count = archive_count(archive, tally->threads.count);
    for (size_t index = 0; index < count && !archive->failed; index++) {
        struct thread_row *thread = array_at(&tally->threads, index);
        archive_text(archive, &thread->name);
        archive_value(archive, thread->tid);
        archive_value(archive, thread->events);
        archive_struct(archive, thread->health);
    }
    archive_value(archive, tally->unlisted_threads);
    archive_value(archive, tally->wait_ticks);
}

static void archive_row_names(void *state, struct archive *archive)
{
    archive_map(archive, &((struct tally *)state)->row_names.verdicts, sizeof(uint32_t));
}

static void archive_warmup(void *state, struct archive *archive)
{
    archive_map(archive, &((struct tally *)state)->warmup_inside, sizeof(int64_t));
}

/* For a section that older checkpoints lack. */
static void allow(struct tally *tally, struct archive *archive, const char *tag,
                  void (*describe)(void *, struct archive *))
{
    archive->failed = archive->failed || archive_section(archive, tag, 1, describe, tally) == SECTION_DAMAGED;
}

static void require(struct tally *tally, struct archive *archive, const char *tag,
                    void (*describe)(void *, struct archive *))
{
    archive->failed = archive->failed || archive_section(archive, tag, 1, describe, tally) != SECTION_DONE;
}

void sections_archive(struct tally *tally, struct archive *archive)
{
    require(tally, archive, "rows", archive_rows);
    require(tally, archive, "fram", archive_frames);
    require(tally, archive, "idle", archive_idleness);
    require(tally, archive, "copy", cuda_archive);
    require(tally, archive, "devs", devices_archive);
    require(tally, archive, "thrd", archive_threads);
    allow(tally, archive, "name", archive_row_names);
    allow(tally, archive, "cred", credits_archive);
    allow(tally, archive, "warm", archive_warmup);
}
