#include "test/unit/unit.h"

#include "core/containers.h"
#include "core/text.h"

#include <errno.h>

UNIT_TEST(a_map_agrees_with_a_plain_array)
{
    enum { KEYS = 500 };
    uint64_t seed = 1, expected[KEYS] = {0};
    struct map map = {0};
    for (uint64_t step = 1; step < 100000; step++) {
        uint32_t index = random_below(&seed, KEYS);
        uint64_t key = (uint64_t)index << 40, *found = map_find(&map, key);
        assert_int_equal(found ? *found : 0, expected[index]);
        expected[index] = random_below(&seed, 2) ? step : 0;
        if (expected[index])
            *(uint64_t *)map_add(&map, key, sizeof step) = step;
        else
            map_remove(&map, key);
    }
    uint64_t *value;
    map_each (value, &map) {
        assert_int_equal(*value, expected[map_key_of(value) >> 40]);
        expected[map_key_of(value) >> 40] = 0;
    }
    assert_memory_equal(expected, (uint64_t[KEYS]){0}, sizeof expected);
    map_free(&map);
}

UNIT_TEST(a_heap_gives_back_all_its_keys_in_order)
{
    uint64_t seed = 2, sum = 0, previous = 0;
    heap items = {0};
    for (int count = 0; count < 5000; count++) {
        uint32_t key = random_below(&seed, 1000);
        heap_push(&items, key, NULL);
        sum += key;
    }
    for (; items.count; heap_pop(&items)) {
        assert_true(items.items[0].key >= previous);
        previous = items.items[0].key;
        sum -= previous;
    }
    assert_int_equal(sum, 0);
    array_free(&items);
}

static int run_out(void *reached_end)
{
    (void)memory_checked(NULL);
    *(bool *)reached_end = true;
    return 0;
}

UNIT_TEST(running_out_of_memory_returns_to_the_guard)
{
    bool reached_end = false;
    assert_int_equal(memory_guarded(run_out, &reached_end), -ENOMEM);
    assert_false(reached_end);
}

UNIT_TEST(repaired_text_needs_no_further_repair)
{
    uint64_t seed = 3;
    for (int round = 0; round < 2000; round++) {
        char bytes[12] = "";
        for (size_t index = 0; index + 1 < sizeof bytes; index++)
            bytes[index] = (char)(0x70 + random_below(&seed, 0x90));
        char *valid = text_copy_valid(bytes);
        assert_null(text_repair(valid));
        free(valid);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_map_agrees_with_a_plain_array),
        cmocka_unit_test(a_heap_gives_back_all_its_keys_in_order),
        cmocka_unit_test(running_out_of_memory_returns_to_the_guard),
        cmocka_unit_test(repaired_text_needs_no_further_repair),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
