#include "sinks/tables/sums.h"

#include <string.h>

#define STORED_WORDS_MAX 4096

union word {
    uint64_t count;
    double amount;
};

void sums_add(struct sum_type type, void *into, const void *from)
{
    union word *sum = into;
    const union word *part = from;
    for (const struct sum_column *column = type.columns; column < type.columns + type.count; column++) {
        for (const union word *end = sum + column->length; sum < end; sum++, part++) {
            if (column->kind == SUM_AMOUNT)
                sum->amount += part->amount;
            else
                sum->count = column->kind == SUM_COUNT ? sum->count + part->count : MAX(sum->count, part->count);
        }
    }
}

static char *layout_of(struct sum_type type)
{
    char *layout = text_copy("");
    for (const struct sum_column *column = type.columns; column < type.columns + type.count; column++) {
        char *longer = text_format("%s%s:%d ", layout, column->name, column->length);
        free(layout);
        layout = longer;
    }
    return layout;
}

/* Where a stored word belongs in a row; negative if nowhere. */
static int word_of(struct sum_type type, const char *name, size_t name_length, size_t index)
{
    int first = 0;
    for (const struct sum_column *column = type.columns; column < type.columns + type.count; column++) {
        if (strlen(column->name) == name_length && memcmp(column->name, name, name_length) == 0)
            return index < column->length ? first + (int)index : -1;
        first += column->length;
    }
    return -1;
}

static void load(struct archive *archive, struct map *rows, struct sum_type type, const char *layout)
{
    ARRAY(int) words = {0};
    for (const char *name = layout; *name; name += strcspn(name, " "), name += *name != '\0') {
        size_t name_length = strcspn(name, " :");
        size_t length = name[name_length] == ':' ? strtoul(name + name_length + 1, NULL, 10) : 1;
        archive->failed |= length > STORED_WORDS_MAX - words.count;
        for (size_t index = 0; index < length && !archive->failed; index++)
            *array_push(&words) = word_of(type, name, name_length, index);
    }
    struct map stored = {0};
    archive_map(archive, &stored, words.count * sizeof(union word));
    const union word *saved;
    map_each (saved, &stored) {
        union word *row = map_add(rows, map_key_of(saved), type.size);
        for (size_t index = 0; index < words.count; index++) {
            if (words.items[index] >= 0)
                row[words.items[index]] = saved[index];
        }
    }
    map_free(&stored);
    array_free(&words);
}

void sums_archive(struct archive *archive, struct map *rows, struct sum_type type, const char *unnamed)
{
    if (archive->version == 1 && unnamed) {
        load(archive, rows, type, unnamed);
        return;
    }
    char *layout = archive->loading ? NULL : layout_of(type);
    archive_text(archive, &layout);
    if (archive->loading)
        load(archive, rows, type, layout);
    else
        archive_map(archive, rows, type.size);
    free(layout);
}
