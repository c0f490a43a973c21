#include "test/unit/unit.h"

#include "core/read/timebase.h"

#define EPOCH 1000000

UNIT_TEST(times_follow_the_samples_and_ignore_a_step_of_the_wall_clock)
{
    struct timebase timebase = {0};
    timebase_add(&timebase, (struct clock_sample){1000, 500, EPOCH + 500});
    timebase_add(&timebase, (struct clock_sample){3000, 1500, EPOCH + 1500});
    timebase_add(&timebase, (struct clock_sample){2000, 9999, 9999}); /* out of order */
    timebase_add(&timebase, (struct clock_sample){5000, 3500, 77});
    static const int64_t cases[][2] = {{2000, 1000}, {4000, 2500}, {2002, 1001},
                                       {9000, 6500}, {600, 200},   {3000, 1500}};
    for (size_t index = 0; index < COUNT_OF(cases); index++)
        assert_int_equal(timebase_ns(&timebase, cases[index][0]), EPOCH + cases[index][1]);
    array_free(&timebase.samples);
}

UNIT_TEST(any_tick_gives_a_time_within_the_limits)
{
    struct timebase timebase = {0};
    timebase_add(&timebase, (struct clock_sample){INT64_MAX - 1, 0, 0});
    timebase_add(&timebase, (struct clock_sample){INT64_MAX, TIME_LIMIT_NS - 1, 0});
    assert_int_equal(timebase_ns(&timebase, 0), 0);
    assert_int_equal(timebase_ns(&timebase, UINT64_MAX), TIME_LIMIT_NS);
    array_free(&timebase.samples);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(times_follow_the_samples_and_ignore_a_step_of_the_wall_clock),
        cmocka_unit_test(any_tick_gives_a_time_within_the_limits),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
