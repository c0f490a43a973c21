#include "test/unit/unit.h"

#include "core/clock.h"
#include "core/run.h"
#include "core/settings.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

static void load(const char *const *assignments)
{
    clearenv();
    for (; *assignments; assignments += 2)
        setenv(assignments[0], assignments[1], true);
    settings_load_environment(false);
}

#define LOAD(...) load((const char *const[]){__VA_ARGS__, NULL})

UNIT_TEST(values_ignore_case_and_spaces_but_paths_do_not)
{
    LOAD("OVPHYSX_PROFILER", " Report , TRACE\r\n", "ZPROF_OUTPUT", " A b.json", "ZPROF_ROOT", " Step ", "ZPROF_KEEP",
         "Yes");
    assert_string_equal(setting_text(SETTING_BACKEND), "trace,report");
    assert_string_equal(setting_text(SETTING_OUTPUT), " A b.json");
    assert_string_equal(setting_text(SETTING_ROOT), "Step");
    assert_int_equal(setting_number(SETTING_KEEP), 1);
}

UNIT_TEST(zprof_overrides_ovphysx_which_overrides_code)
{
    LOAD("OVPHYSX_PROFILER", "nvtx", "ZPROF_BACKEND", "trace", "OVPHYSX_PROFILER_OUTPUT", "theirs", "ZPROF_OUTPUT", "");
    assert_int_equal(setting_set(SETTING_OUTPUT, "from code"), 0);
    assert_int_equal(setting_set(SETTING_OVERFLOW, "drop"), 0);
    assert_string_equal(setting_text(SETTING_BACKEND), "trace");
    assert_string_equal(setting_text(SETTING_OUTPUT), "theirs");
    assert_int_equal(setting_number(SETTING_OVERFLOW), OVERFLOW_DROP);
}

UNIT_TEST(a_bad_value_is_ignored)
{
    LOAD("OVPHYSX_PROFILER", "nvtx", "ZPROF_BACKEND", "trace,chrome", "ZPROF_LOG", "off");
    assert_string_equal(setting_text(SETTING_BACKEND), "nvtx");
    assert_int_equal(setting_set(SETTING_SYNC, "always"), -EINVAL);
    assert_string_equal(setting_text(SETTING_SYNC), "off");
}

UNIT_TEST(outputs_imply_a_recording_unless_the_backend_is_none_by_name)
{
    LOAD("ZPROF_OUTPUT", "a.json");
    assert_string_equal(setting_text(SETTING_BACKEND), "trace");
    LOAD("ZPROF_REPORT", "r.json");
    assert_true(settings_want_report_file() && settings_want_recording());
    LOAD("ZPROF_REPORT", "r.json", "ZPROF_OUTPUT", "a.json", "OVPHYSX_PROFILER", "off");
    assert_false(settings_want_recording());
}

UNIT_TEST(quantities)
{
    static const struct {
        enum setting setting;
        const char *text;
        int64_t value; /* negative if it is refused */
    } cases[] = {
        {SETTING_DELAY, "2s", 2 * NS_PER_SECOND},
        {SETTING_DELAY, " 1.5 MS ", 1500000},
        {SETTING_DELAY, "3", 3 * NS_PER_SECOND},
        {SETTING_DELAY, "-1s", -1},
        {SETTING_DELAY, "1,5s", -1},
        {SETTING_DELAY, "nan", -1},
        {SETTING_DELAY, "1e30h", -1},
        {SETTING_MAX_SIZE, "4G", INT64_C(4) << 30},
        {SETTING_MAX_SIZE, "1.5 MiB", 3 << 19},
        {SETTING_MAX_SIZE, "4", -1},
        {SETTING_WARMUP, " 12 ", 12},
        {SETTING_WARMUP, "1.5", -1},
        {SETTING_WARMUP, "99999999999999999999", -1},
        {SETTING_CUPTI, "/opt/libcupti.so.13", CUPTI_CHOICE_PATH},
        {SETTING_CUPTI, "of", -1},
    };
    for (size_t index = 0; index < COUNT_OF(cases); index++) {
        int64_t value;
        assert_int_equal(setting_parse(cases[index].setting, cases[index].text, &value) ? value : -1,
                         cases[index].value);
    }
}

UNIT_TEST(the_pid_goes_before_the_whole_ending)
{
    static const char *const cases[][2] = {
        {"/a/t.json", "/a/t.7.json"}, {"/a/t.JSON.gz", "/a/t.7.JSON.gz"}, {"/a.b/t", "/a.b/t.7"}, {"/a/.t", "/a/.t.7"}};
    for (size_t index = 0; index < COUNT_OF(cases); index++) {
        char path[PATH_MAX];
        assert_true(path_add_infix(strcpy(path, cases[index][0]), ".7"));
        assert_string_equal(path, cases[index][1]);
    }
}

UNIT_TEST(a_starting_directory_is_no_pattern)
{
    static struct run run = {.directory = "/50%r [a]"};
    char path[PATH_MAX];
    assert_true(run_expand_path(&run, "t%r%x.json", 4, false, path));
    assert_string_equal(path, "/50%r [a]/t4%x.json");
    assert_true(run_expand_path(&run, "t%r.json", 4, true, path));
    assert_string_equal(path, "/50%r \\[a]/t*.json");
}

UNIT_TEST(the_innermost_launcher_gives_the_rank)
{
    LOAD("SLURM_PROCID", "1", "RANK", "9");
    assert_int_equal(run_find_rank(), 9);
    LOAD("PMI_RANK", "2", "RANK", "captain");
    assert_int_equal(run_find_rank(), 2);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(values_ignore_case_and_spaces_but_paths_do_not),
        cmocka_unit_test(zprof_overrides_ovphysx_which_overrides_code),
        cmocka_unit_test(a_bad_value_is_ignored),
        cmocka_unit_test(outputs_imply_a_recording_unless_the_backend_is_none_by_name),
        cmocka_unit_test(quantities),
        cmocka_unit_test(the_pid_goes_before_the_whole_ending),
        cmocka_unit_test(a_starting_directory_is_no_pattern),
        cmocka_unit_test(the_innermost_launcher_gives_the_rank),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
