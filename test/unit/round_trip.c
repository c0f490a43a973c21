/* What the recorder is told, the timeline gives back: whole, and in part from a recording that is cut or damaged. */
#include "test/unit/unit.h"

#include "core/files.h"
#include "core/log.h"
#include "core/write/segments.h"
#include "test/unit/recording_fixture.h"

#include <fcntl.h>
#include <pthread.h>
#include <stdio.h>
#include <unistd.h>

enum { STEPS = 50000, DOMAINS = 3, NAMES = 40, BEGIN = 1 << 30 };

typedef ARRAY(uint32_t) steps;

static steps told; /* the name of each begin and end */

struct heard {
    struct sink sink;
    steps steps;
    int64_t last_ns;
    struct dictionary *dictionary;
    bool damaged;
};

/* The domains' zones cross at random. */
static void *tell_random_story(void *unused)
{
    uint64_t seed = 7;
    steps open[DOMAINS] = {0};
    for (int step = 0; step < STEPS; step++) {
        uint32_t domain = random_below(&seed, DOMAINS);
        if (open[domain].count && random_below(&seed, 100) < 55) {
            *array_push(&told) = open[domain].items[--open[domain].count];
            assert_int_equal(recorder_end(domain, 0), open[domain].count);
            continue;
        }
        char text[16];
        snprintf(text, sizeof text, "zone %u", random_below(&seed, NAMES));
        struct open_zone zone = {.name = name_of_text(text), .domain = domain, .level = recorder_next_level(domain)};
        assert_int_equal(recorder_begin(zone), open[domain].count);
        *array_push(&open[domain]) = zone.name;
        *array_push(&told) = (uint32_t)zone.name | BEGIN;
    }
    for (int domain = 0; domain < DOMAINS; domain++)
        array_free(&open[domain]);
    return unused;
}

static void hear(struct heard *heard, uint32_t step, int64_t ns)
{
    assert_true(ns > heard->last_ns);
    heard->last_ns = ns;
    *array_push(&heard->steps) = step;
}

static void hear_begin(struct sink *sink, const struct thread_view *thread, struct span *span, struct span *parent)
{
    (void)parent;
    (void)dictionary_text(((struct heard *)sink)->dictionary, span->label.text);
    if (thread)
        hear((struct heard *)sink, span->label.text | BEGIN, span->begin_ns);
}

static void hear_end(struct sink *sink, const struct thread_view *thread, struct span *span, struct span *parent)
{
    (void)parent;
    if (thread && !(span->flags & SPAN_UNFINISHED))
        hear((struct heard *)sink, span->label.text, span->end_ns);
}

static void hear_process(struct sink *sink, const struct process *process)
{
    struct heard *heard = (struct heard *)sink;
    heard->dictionary = process->dictionary;
    heard->damaged = process->damage;
}

static struct heard listen_to_recording(void)
{
    struct heard heard = {.sink = {.process_begin = hear_process,
                                   .span_begin = hear_begin,
                                   .span_end = hear_end,
                                   .process_end = hear_process}};
    fixture_play(FIXTURE_PATH, &heard.sink);
    return heard;
}

static bool is_whole(const struct heard *heard)
{
    return heard->steps.items && heard->steps.count == told.count &&
           memcmp(heard->steps.items, told.items, told.count * sizeof(uint32_t)) == 0;
}

UNIT_TEST(a_random_story_comes_back_as_told)
{
    struct heard heard = listen_to_recording();
    assert_true(is_whole(&heard));
    assert_false(heard.damaged);
    array_free(&heard.steps);
}

/* Nothing is invented, any loss is announced, and at least `least_kept` steps survive. */
static void check_good_part(size_t least_kept)
{
    struct heard heard = listen_to_recording();
    size_t matched = 0;
    array_each (step, &told)
        matched += matched < heard.steps.count && *step == heard.steps.items[matched];
    assert_int_equal(matched, heard.steps.count);
    assert_true(is_whole(&heard) || heard.damaged);
    assert_true(heard.steps.count >= least_kept);
    array_free(&heard.steps);
}

static void harm(const char *name, size_t useful_size, size_t least_after_flip, size_t least_after_cut)
{
    int fd = storage_open(name, O_RDWR);
    struct stat status;
    assert_int_equal(fstat(fd, &status), 0);
    size_t size = status.st_size;
    char *original = memory_new(size);
    assert_int_equal(file_read_at(fd, original, size, 0), size);

    uint64_t seed = 11;
    for (int trial = 0; trial < 40; trial++) {
        size_t offset = random_below(&seed, trial % 4 ? MIN(size, useful_size) : sizeof(struct block));
        assert_int_equal(pwrite(fd, &(char){(char)(original[offset] ^ 1 << trial % 8)}, 1, offset), 1);
        check_good_part(least_after_flip);
        assert_int_equal(ftruncate(fd, offset), 0);
        check_good_part(least_after_cut);
        assert_int_equal(pwrite(fd, original, size, 0), size);
    }
    free(original);
    close(fd);
}

UNIT_TEST(a_damaged_segment_loses_one_block)
{
    size_t steps_in_block = BLOCK_BYTES / SHORT_END_BYTES;
    harm(SEGMENT_PREFIX "00000000", SIZE_MAX, told.count - steps_in_block, 0);
}

UNIT_TEST(a_damaged_state_loses_no_event)
{
    harm(STATE_FILE, 1000, told.count, told.count);
}

UNIT_TEST(a_damaged_dictionary_loses_only_names)
{
    harm(NAMES_FILE, NAMES * entry_stride(strlen("zone 10")), told.count, told.count);
}

UNIT_TEST(a_newer_format_is_refused)
{
    struct state_identity *identity = pages_map(storage_open(STATE_FILE, O_RDWR), 0, sizeof *identity);
    identity->version++;
    identity->version_inverted = ~identity->version;
    assert_null(recording_open(FIXTURE_PATH));
    state_identity_seal(identity);
}

int main(void)
{
    pthread_t writer;
    if (!fixture_start(false) || pthread_create(&writer, NULL, tell_random_story, NULL) != 0)
        return 1;
    pthread_join(writer, NULL);
    for (struct ring *ring = rings_first(); ring; ring = ring->next) {
        while (ring_backlog(ring))
            segments_drain(ring);
    }
    log_set_level(LOG_OFF);
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_random_story_comes_back_as_told), cmocka_unit_test(a_damaged_segment_loses_one_block),
        cmocka_unit_test(a_damaged_state_loses_no_event),    cmocka_unit_test(a_damaged_dictionary_loses_only_names),
        cmocka_unit_test(a_newer_format_is_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
