/* Checkpoint sections, ranks on one time axis, companions, and names. */
#include "test/unit/unit.h"

#include "core/read/timeline.h"
#include "core/zone_names.h"

#include <stdio.h>
#include <sys/stat.h>

/* --- Sections --- */

struct older {
    uint64_t calls;
};

struct newer {
    uint64_t calls, bytes;
};

static void archive_older(void *state, struct archive *archive)
{
    archive_items(archive, state, 2, sizeof(struct older));
}

static void archive_newer(void *state, struct archive *archive)
{
    archive_items(archive, state, 2, sizeof(struct newer));
}

UNIT_TEST(sections_outlive_new_fields_tags_and_versions)
{
    struct archive archive = {0};
    struct older older[2] = {{1}, {2}};
    struct newer newer[2] = {{3, 4}, {5, 6}};
    archive_section(&archive, "next", 2, archive_newer, newer);
    archive_section(&archive, "long", 1, archive_newer, newer);
    archive_section(&archive, "shrt", 1, archive_older, older);
    archive.loading = true;

    assert_int_equal(archive_section(&archive, "shrt", 1, archive_newer, newer), SECTION_DONE);
    assert_memory_equal(newer, ((struct newer[]){{1, 0}, {2, 0}}), sizeof newer);
    assert_int_equal(archive_section(&archive, "long", 7, archive_older, older), SECTION_DONE);
    assert_memory_equal(older, ((struct older[]){{3}, {5}}), sizeof older);
    assert_int_equal(archive_section(&archive, "next", 1, archive_newer, newer), SECTION_ABSENT);
    assert_int_equal(archive_section(&archive, "none", 1, archive_newer, newer), SECTION_ABSENT);
    archive.bytes.count--;
    assert_int_equal(archive_section(&archive, "shrt", 1, archive_older, older), SECTION_DAMAGED);
    array_free(&archive.bytes);
}

/* --- Ranks --- */

enum { RANKS = 3, ZONES = 2000, ZONE_NS = 100000 };

struct listener {
    struct sink sink;
    int64_t latest_ns, most_behind_ns;
    uint64_t zones, observations, observations_in_zones;
};

static void hear_zone(struct sink *sink, const struct thread_view *thread, struct span *span, struct span *parent)
{
    (void)thread;
    (void)parent;
    struct listener *listener = (struct listener *)sink;
    listener->zones++;
    listener->latest_ns = MAX(listener->latest_ns, span->begin_ns);
    listener->most_behind_ns = MAX(listener->most_behind_ns, listener->latest_ns - span->begin_ns);
}

static struct sink *open_itself(struct sink *sink, const struct process *process, struct recording *recording)
{
    (void)process;
    (void)recording;
    return sink;
}

static struct recording *make_rank(uint32_t rank)
{
    struct store *store = store_in_memory(100 + rank, 0, 0);
    name_table_fact(store_names(store), FACT_RUN, RUN_RANK, (char[]){(char)('0' + rank), 0});
    name_id name = name_table_text(store_names(store), "work");
    for (int64_t ns = 10 + rank; ns < (int64_t)ZONES * ZONE_NS; ns += ZONE_NS) {
        store_begin_zone(store_stream(store, 7), store_tick(store, ns), name);
        store_end_zone(store_stream(store, 7), store_tick(store, ns + 50));
    }
    return recording_adopt("rank", store_take_image(store, (int64_t)ZONES * ZONE_NS));
}

UNIT_TEST(ranks_come_together_to_sinks_that_open_and_in_turn_to_others)
{
    struct recording *ranks[RANKS];
    for (uint32_t rank = 0; rank < RANKS; rank++)
        ranks[rank] = make_rank(rank);
    struct listener together = {.sink = {.open = open_itself, .span_begin = hear_zone}};
    struct listener in_turn = {.sink = {.span_begin = hear_zone}};
    timeline_play_all(ranks, RANKS, (struct sink *const[]){&together.sink, &in_turn.sink, NULL}, NULL);
    assert_int_equal(together.zones, RANKS * ZONES);
    assert_int_equal(in_turn.zones, RANKS * ZONES);
    assert_in_range(together.most_behind_ns, 0, ZONE_NS / 2);
    assert_true(in_turn.most_behind_ns > (int64_t)(ZONES - 2) * ZONE_NS);
    for (uint32_t rank = 0; rank < RANKS; rank++)
        recording_close(ranks[rank]);
}

/* --- Companions --- */

enum { PID = 4242, TID = 7, MOMENTS = 200000, MOMENT_NS = 1000 };

static void hear_observation(struct sink *sink, const struct observation *observation)
{
    ((struct listener *)sink)->observations++;
    ((struct listener *)sink)->observations_in_zones += observation->span != NULL;
}

static void archive_counts(void *state, struct archive *archive)
{
    struct listener *listener = state;
    archive_value(archive, listener->zones);
    archive_value(archive, listener->observations);
    archive_value(archive, listener->observations_in_zones);
}

static void archive_listener(struct sink *sink, struct archive *archive)
{
    assert_int_equal(archive_section(archive, "test", 1, archive_counts, sink), SECTION_DONE);
}

/* The host is in a zone at every second moment, and the companion looks at each. */
static void write_process(const char *path, int64_t begin_ns, bool is_companion)
{
    int error;
    struct store *store = store_create(path, &(struct store_options){PID, 1, begin_ns, MIB}, &error);
    assert_non_null(store);
    name_id name = name_table_text(store_names(store), "work");
    if (is_companion)
        name_table_fact(store_names(store), FACT_RUN, RUN_OBSERVER, "test");
    struct store_stream *stream = store_stream(store, TID);
    for (int64_t moment = 1; moment <= MOMENTS; moment++) {
        uint64_t tick = store_tick(store, begin_ns + moment * 10 * MOMENT_NS + (is_companion ? 5 * MOMENT_NS : 0));
        if (is_companion)
            store_record(stream, RECORD_SAMPLE, 0, tick, &(uint32_t){TID}, sizeof(uint32_t));
        else if (moment % 2)
            store_begin_zone(stream, tick, name);
        else
            store_end_zone(stream, tick);
    }
    assert_int_equal(store_close(store, begin_ns + (int64_t)(MOMENTS + 1) * 10 * MOMENT_NS), 0);
}

static struct listener new_listener(void)
{
    return (struct listener){
        .sink = {.span_begin = hear_zone, .observation = hear_observation, .archive = archive_listener}};
}

static void assert_whole_when_played(const char *host, const char *companion)
{
    struct recording *both[] = {recording_open(companion), recording_open(host)};
    assert_int_equal(companions_drop_paired(both, COUNT_OF(both)), 1);
    struct listener listener = new_listener();
    timeline_play(both[0], (struct sink *const[]){&listener.sink, NULL}, NULL);
    assert_int_equal(listener.zones, MOMENTS / 2);
    assert_int_equal(listener.observations, MOMENTS);
    assert_int_equal(listener.observations_in_zones, MOMENTS / 2);
    assert_null(both[0]->damage);
    assert_null(both[0]->companion->damage);
    recording_close(both[0]);
}

static void retire(const char *path, uint32_t first_wanted)
{
    struct recording *recording = recording_open(path);
    struct listener listener = new_listener();
    assert_int_equal(timeline_retire(recording, &listener.sink, first_wanted), first_wanted);
    char name[32];
    snprintf(name, sizeof name, SEGMENT_FILE, first_wanted - 1);
    assert_true(recording_open_file(recording, name) < 0);
    recording_close(recording);
}

UNIT_TEST(a_companion_plays_and_retires_with_its_host)
{
    const char *host = "./host.zprof", *companion = "./observed-4242-0.zprof";
    clock_init();
    clock_sleep(20 * NS_PER_MS); /* for the clock's rate */
    int64_t begin_ns = clock_ns(CLOCK_MONOTONIC) - 3 * NS_PER_SECOND;
    write_process(host, begin_ns, false);
    write_process(companion, begin_ns, true);
    assert_whole_when_played(host, companion);
    retire(companion, 2);
    assert_whole_when_played(host, companion);
    retire(host, 3);
    assert_whole_when_played(host, companion);
}

/* --- Names --- */

UNIT_TEST(patterns_and_rows)
{
    assert_true(zone_name_is_chosen("a*c?", "AbbC\xc3\xa9"));
    assert_true(zone_name_is_chosen("ProfilerStep", "ProfilerStep#12"));
    assert_true(zone_name_is_chosen("Optimizer.step#SGD.step", "Optimizer.step#SGD.step, op_id = 4"));
    assert_false(zone_name_is_chosen("conv", "conv1"));
    assert_false(zone_name_is_chosen("step 1", "step 12"));
    assert_false(zone_name_is_chosen("step #", "step two"));
    assert_true(zone_name_is_in_row("step #/100", "step 37/100"));
    assert_true(zone_name_is_in_row("<f at 0x#>", "<f at 0x7f3a10c45ec0>"));
    assert_false(zone_name_is_in_row("step #", "step 3 again"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(sections_outlive_new_fields_tags_and_versions),
        cmocka_unit_test(ranks_come_together_to_sinks_that_open_and_in_turn_to_others),
        cmocka_unit_test(a_companion_plays_and_retires_with_its_host),
        cmocka_unit_test(patterns_and_rows),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
