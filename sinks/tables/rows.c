#include "sinks/tables/rows.h"

#include "core/format.h"

#include <string.h>

// NOLINTBEGIN(misc-no-recursion): as deep as types of row nest

static void make_unknown(struct arena *arena, struct row_type type, char *row)
{
    for (const struct table_column *column = type.columns; column < type.columns + type.count; column++) {
        void *value = row + column->offset;
        if (column->kind <= COLUMN_REAL)
            *(double *)value = NAN;
        else if (column->kind == COLUMN_EXACT)
            *(int64_t *)value = -1;
        else if (column->kind == COLUMN_TEXT || column->kind == COLUMN_FREE)
            *(const char **)value = column->kind == COLUMN_TEXT ? no_text : "{}";
        else if (column->kind == COLUMN_ARENA)
            *(struct arena **)value = arena;
        else if (column->kind == COLUMN_OBJECT || column->kind == COLUMN_FLAT)
            make_unknown(arena, type.inner(column->offset), value);
    }
}

void *row_allocate(struct arena *arena, struct row_type type)
{
    bool *row = arena_allocate(arena, type.size);
    make_unknown(arena, type, (char *)row);
    *row = true;
    return row;
}

double *row_number(struct row_type type, const void *row, const char *name)
{
    double *found = NULL;
    for (const struct table_column *column = type.columns; !found && column < type.columns + type.count; column++) {
        void *value = (char *)row + column->offset;
        if (column->kind == COLUMN_FLAT)
            found = row_number(type.inner(column->offset), value, name);
        else if (column->kind <= COLUMN_REAL && strcmp(column->name, name) == 0)
            found = value;
    }
    return found;
}

void row_add_up(struct row_type type, void *into, const void *from)
{
    for (const struct table_column *column = type.columns; column < type.columns + type.count; column++) {
        double *sum = (double *)((char *)into + column->offset);
        const double *part = (const double *)((const char *)from + column->offset);
        if (column->kind == COLUMN_FLAT)
            row_add_up(type.inner(column->offset), sum, part);
        else if (column->traits & ADDS_UP && !isnan(*part))
            *sum = amount(*sum) + *part;
    }
}

// NOLINTEND(misc-no-recursion)

void row_zero_sums(struct row_type type, void *row)
{
    for (const struct table_column *column = type.columns; column < type.columns + type.count; column++) {
        if (column->traits & ADDS_UP)
            *(double *)((char *)row + column->offset) = 0;
    }
}

void *list_add_row(struct arena *arena, any_list *list, const void *row)
{
    if (list->count >= list->capacity) {
        list->capacity = MAX(2 * list->count, 4);
        void **items = arena_allocate(arena, list->capacity * sizeof *items);
        list->items = list->count ? memcpy(items, list->items, list->count * sizeof *items) : items;
    }
    return list->items[list->count++] = (void *)row;
}

void list_move_row(any_list *list, size_t from, size_t to)
{
    void *row = list->items[from];
    if (from < to)
        memmove(&list->items[from], &list->items[from + 1], (to - from) * sizeof row);
    else
        memmove(&list->items[to + 1], &list->items[to], (from - to) * sizeof row);
    list->items[to] = row;
}

static double amount_at(const void *row, size_t offset)
{
    return amount(*(const double *)((const char *)row + offset));
}

struct ranked {
    double value;
    size_t place;
    void *row;
};

static int compare_ranked(const void *left, const void *right)
{
    const struct ranked *a = left, *b = right;
    return a->value != b->value ? COMPARE(b->value, a->value) : COMPARE(a->place, b->place);
}

void list_sort_at(any_list *list, size_t offset)
{
    ARRAY(struct ranked) order = {0};
    for (size_t place = 0; place < list->count; place++)
        *array_push(&order) = (struct ranked){amount_at(list->items[place], offset), place, list->items[place]};
    array_sort(&order, compare_ranked);
    array_each (ranked, &order)
        list->items[ranked - order.items] = ranked->row;
    array_free(&order);
}

double list_total_at(const any_list *list, size_t offset)
{
    double total = 0;
    list_each (row, list)
        total += amount_at(row, offset);
    return total;
}

void list_group_rows(struct arena *arena, struct row_type type, any_list *list, uint64_t (*key_of)(const void *row))
{
    struct map by_key = {0};
    any_list groups = {0};
    list_each (row, list) {
        void **group = map_add(&by_key, key_of(row), sizeof(void *));
        if (*group)
            row_add_up(type, *group, row);
        else
            *group = list_add_row(arena, &groups, memcpy(arena_allocate(arena, type.size), row, type.size));
    }
    map_free(&by_key);
    *list = groups;
}

uint64_t hash_text(const char *text, uint64_t seed)
{
    return hash_bytes(text, strlen(text), seed);
}

uint64_t hash_texts(const text_list *texts, uint64_t seed)
{
    list_each (text, texts)
        seed = hash_text(text, seed);
    return seed;
}
