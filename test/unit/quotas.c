#include "test/unit/unit.h"

#include "core/sample/memory_limit.h"
#include "core/sample/quotas.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* Runs the commands in `root`, which is made the first time. */
static void in_folder(char *root, const char *commands)
{
    char line[1024];
    if (strstr(root, "XXXXXX"))
        assert_non_null(mkdtemp(root));
    snprintf(line, sizeof line, "cd %s && %s", root, commands);
    assert_int_equal(system(line), 0); // NOLINT(cert-env33-c)
}

UNIT_TEST(a_quota_of_version_2_may_be_further_up)
{
    char root[] = "/tmp/zprof-cgroup-XXXXXX";
    struct quotas quotas = {0};
    int64_t ns;
    in_folder(root, "mkdir -p pod/job && echo max 100000 >pod/job/cpu.max && echo 150000 100000 >pod/cpu.max && "
                    "printf 'nr_throttled 3\\nthrottled_usec 700\\n' >pod/cpu.stat");
    for (int process = 0; process < 2; process++)
        quotas_find(&quotas, root, "0::/pod/job\n");
    assert_int_equal(quotas.count, 1);
    assert_null(quotas_tightest(&quotas, &ns));
    in_folder(root, "printf 'nr_throttled 9\\nthrottled_usec 2700\\n' >pod/cpu.stat");
    assert_true(quotas_tightest(&quotas, &ns)->cores == 1.5);
    assert_int_equal(ns, 2000000);
    in_folder(root, "rm -r $PWD");
    assert_null(quotas_tightest(&quotas, &ns));
}

UNIT_TEST(a_container_sees_its_quota_of_version_1_at_the_root)
{
    char root[] = "/tmp/zprof-cgroup-XXXXXX";
    struct quotas quotas = {0};
    int64_t ns;
    in_folder(root, "mkdir -p cpu/free && cd cpu && echo 25000 >cpu.cfs_quota_us && echo 50000 >cpu.cfs_period_us && "
                    "echo throttled_time 5 >cpu.stat && echo -1 >free/cpu.cfs_quota_us");
    quotas_find(&quotas, root, "5:cpuset:/x\n4:cpuacct:/x\n");
    assert_int_equal(quotas.count, 0);
    quotas_find(&quotas, root, "5:cpuset:/x\n4:cpu,cpuacct:/free/docker/1f\n0::/\n");
    assert_int_equal(quotas.count, 1);
    in_folder(root, "echo throttled_time 905 >cpu/cpu.stat");
    assert_true(quotas_tightest(&quotas, &ns)->cores == 0.5);
    assert_int_equal(ns, 900);
    in_folder(root, "rm -r $PWD");
}

UNIT_TEST(a_memory_limit_is_the_tightest_and_each_kill_counts_once)
{
    static const char *const versions[][4] = {
        {"0::/pod/job\n", "mkdir -p pod/job && cd pod && echo max >job/memory.max && echo 8192 >memory.max",
         "pod/job/memory.events"},
        {"4:memory:/pod/job\n0::/\n",
         "mkdir -p memory/pod/job && cd memory/pod && echo 9223372036854771712 >job/memory.limit_in_bytes && echo 8192 "
         ">memory.limit_in_bytes",
         "memory/pod/job/memory.oom_control"}};
    for (size_t version = 0; version < COUNT_OF(versions); version++) {
        char root[] = "/tmp/zprof-cgroup-XXXXXX", command[200];
        struct memory_limit limit = {0};
        in_folder(root, versions[version][1]);
        for (int kills = 3; kills <= 4; kills++) {
            snprintf(command, sizeof command, "printf 'oom_kill_disable 0\\noom 9\\noom_kill %d\\n' >%s", kills,
                     versions[version][2]);
            in_folder(root, command);
            memory_limit_read(&limit, root, versions[version][0]);
            assert_true(limit.bytes == 8192 && limit.is_of_cgroup);
            assert_int_equal(memory_limit_take_kill(&limit), kills == 4);
        }
        assert_false(memory_limit_take_kill(&limit));
        in_folder(root, "rm -r $PWD");
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_quota_of_version_2_may_be_further_up),
        cmocka_unit_test(a_container_sees_its_quota_of_version_1_at_the_root),
        cmocka_unit_test(a_memory_limit_is_the_tightest_and_each_kill_counts_once),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
