/* Writers, the drain thread, the capture window and a reader, all at once. Built with ThreadSanitizer. */
#include "test/unit/unit.h"

#include "core/write/drain.h"
#include "test/unit/recording_fixture.h"

#include <pthread.h>
#include <stdio.h>

enum { WRITERS = 3, GENERATIONS = 2, ZONES = 60000, NAMES = 3000 };

struct tally {
    struct sink sink;
    struct dictionary *dictionary;
    uint64_t in_order, out_of_order, dropped;
    bool damaged;
};

static void spell(char name[16], uint64_t index)
{
    snprintf(name, 16, "%u", (unsigned)(index % NAMES));
}

static void *write_zones(void *unused)
{
    for (uint64_t index = 0; index < ZONES; index++) {
        char name[16];
        spell(name, index);
        recorder_begin((struct open_zone){.name = name_of_text(name)});
        recorder_end(0, 0);
    }
    return unused;
}

static void note_process(struct sink *sink, const struct process *process)
{
    struct tally *tally = (struct tally *)sink;
    tally->dictionary = process->dictionary;
    tally->dropped = process->losses[LOSS_DROPPED];
    tally->damaged = process->damage;
}

static void check_zone(struct sink *sink, const struct thread_view *thread, struct span *span, struct span *parent)
{
    struct tally *tally = (struct tally *)sink;
    char name[16];
    spell(name, thread->events - 1);
    bool is_expected = !parent && strcmp(name, dictionary_text(tally->dictionary, span->label.text)) == 0;
    ++*(is_expected ? &tally->in_order : &tally->out_of_order);
}

static struct tally read_back(void)
{
    struct tally tally = {
        .sink = {.process_begin = note_process, .span_begin = check_zone, .process_end = note_process}};
    fixture_play(FIXTURE_PATH, &tally.sink);
    return tally;
}

static void run_writers(void (*meanwhile)(void))
{
    pthread_t writers[WRITERS];
    for (int index = 0; index < WRITERS; index++)
        assert_int_equal(pthread_create(&writers[index], NULL, write_zones, NULL), 0);
    meanwhile();
    for (int index = 0; index < WRITERS; index++)
        pthread_join(writers[index], NULL);
}

static void take_snapshots(void)
{
    for (int snapshot = 0; snapshot < 3; snapshot++) {
        clock_sleep(20 * NS_PER_MS);
        struct tally tally = read_back();
        assert_int_equal(tally.out_of_order, 0);
        assert_false(tally.damaged);
        drain_stop();
    }
}

UNIT_TEST(every_zone_comes_back_once_and_in_order)
{
    window_request(true);
    for (int generation = 0; generation < GENERATIONS; generation++)
        run_writers(take_snapshots);
    struct tally tally = read_back();
    assert_int_equal(tally.in_order, (uint64_t)WRITERS * GENERATIONS * ZONES);
    assert_int_equal(tally.out_of_order + tally.dropped + tally.damaged, 0);
}

static void flap_window(void)
{
    for (int flap = 0; flap < 400; flap++) {
        window_request(flap % 2);
        clock_sleep(NS_PER_MS / 10);
    }
}

UNIT_TEST(a_window_that_flaps_breaks_nothing)
{
    run_writers(flap_window);
    struct tally tally = read_back();
    assert_int_equal(tally.dropped + tally.damaged + storage_losses()[LOSS_UNMATCHED_ENDS], 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_zone_comes_back_once_and_in_order),
        cmocka_unit_test(a_window_that_flaps_breaks_nothing),
    };
    return fixture_start(true) ? cmocka_run_group_tests(tests, NULL, NULL) : 1;
}
