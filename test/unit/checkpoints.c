/* What a checkpoint stores by name loads under that name, whatever has been added or moved since. */
#include "test/unit/unit.h"

#include "sinks/replay/checkpoint.h"

#include <string.h>

#define EARLIER_SUMS(C) C(COUNT, calls) C(COUNT, gone) C(COUNT, sizes, [2]) C(AMOUNT, joules)
SUMS(earlier, EARLIER_SUMS)
#define LATER_SUMS(C) C(AMOUNT, joules) C(LARGEST, added) C(COUNT, sizes, [3]) C(COUNT, calls)
SUMS(later, LATER_SUMS)

static void start_loading(struct archive *archive)
{
    archive->loading = true;
    archive->offset = 0;
}

UNIT_TEST(columns_may_come_go_move_and_grow)
{
    struct archive archive = {.version = 2};
    struct map saved = {0}, loaded = {0};
    *(struct earlier *)map_add(&saved, 7, sizeof(struct earlier)) = (struct earlier){1, 2, {3, 4}, 0.5};
    sums_archive(&archive, &saved, earlier_type(), NULL);
    start_loading(&archive);
    sums_archive(&archive, &loaded, later_type(), NULL);
    assert_false(archive.failed);
    assert_memory_equal(map_find(&loaded, 7), (&(struct later){0.5, 0, {3, 4, 0}, 1}), sizeof(struct later));
    map_free(&saved);
    map_free(&loaded);
    array_free(&archive.bytes);
}

UNIT_TEST(rows_past_the_limit_fold_into_one)
{
    struct sum_table table = {later_type(), .limit = 2};
    for (uint64_t key = 0; key < 10; key++)
        sums_add(table.type, sum_table_at(&table, key % 5), &(struct later){0.25, key, {0, 0, 2}, 1});
    size_t listed = 0;
    const struct later *row;
    sum_table_each (row, &table)
        listed += row->calls;
    assert_int_equal(listed, 4);
    assert_memory_equal(map_find(&table.rows, FOLDED_KEY), (&(struct later){1.5, 9, {0, 0, 12}, 6}), sizeof *row);
    map_free(&table.rows);
}

static fix_set no_further_fixes(const struct place *place)
{
    (void)place;
    return 0;
}

static void rename_fix(struct archive *archive, const char *from, const char *to)
{
    memcpy(memmem(archive->bytes.items, archive->bytes.count, from, strlen(from)), to, strlen(from));
}

/* As if the writer had had SYNCS in the place of INPUT, no INPUT, and a fix that is now gone. */
UNIT_TEST(fixes_may_come_go_and_move)
{
    struct archive archive = {.version = 2};
    struct replay_totals *saved = memory_new(sizeof *saved), *loaded = memory_new(sizeof *loaded);
    struct places before = {.further_fixes_of = no_further_fixes}, after = before;
    for (int fix = 0; fix < FIXES; fix++)
        saved->sums.phases[PHASE_STEADY].length.ns[fix] = 1000 - fix;
    place_id place = places_add(&before, (struct place_key){.fixes = FIX(INPUT)}, "load", 1);
    totals_at(saved, place, PHASE_STEADY, FIX(INPUT) | FIX(SYNCS))->path_ns = 5;
    totals_archive(saved, &before, 1, &archive);
    rename_fix(&archive, "SYNCS", "OTHER");
    rename_fix(&archive, "INPUT", "SYNCS");
    start_loading(&archive);
    totals_archive(loaded, &after, 1, &archive);

    const struct replayed_times *length = &loaded->sums.phases[PHASE_STEADY].length;
    assert_false(archive.failed);
    assert_int_equal(times_saving(length, FIX_SYNCS), FIX_INPUT);
    assert_int_equal(times_saving(length, FIX_INPUT), 0);
    assert_int_equal(times_saving(length, FIX_LATE_RANK), FIX_LATE_RANK);
    assert_int_equal(after.all.items[place].key.fixes, FIX(SYNCS));
    assert_int_equal(totals_at(loaded, place, PHASE_STEADY, FIX(SYNCS))->path_ns, 5);
    totals_free(saved);
    totals_free(loaded);
    places_free(&before);
    places_free(&after);
    array_free(&archive.bytes);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(columns_may_come_go_move_and_grow),
        cmocka_unit_test(rows_past_the_limit_fold_into_one),
        cmocka_unit_test(fixes_may_come_go_and_move),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
