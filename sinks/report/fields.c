#include "sinks/report/fields.h"

#include "core/containers.h"

#include <string.h>

struct ranked {
    double value;
    size_t index;
};

static int compare_ranked(const void *left, const void *right)
{
    const struct ranked *a = left, *b = right;
    return a->value != b->value ? COMPARE(b->value, a->value) : COMPARE(a->index, b->index);
}

void json_sort_by(json_t *list, const char *key)
{
    ARRAY(struct ranked) order = {0};
    json_t *items = json_copy(list), *item;
    size_t index;
    json_array_foreach (items, index, item)
        *array_push(&order) = (struct ranked){json_number_value(json_object_get(item, key)), index};
    array_sort(&order, compare_ranked);
    for (index = 0; index < order.count; index++)
        json_array_set(list, index, json_array_get(items, order.items[index].index));
    array_free(&order);
    json_decref(items);
}

char *path_text(const json_t *path)
{
    static const char separator[] = " > ";
    size_t size = 1, index;
    const json_t *name;
    json_array_foreach (path, index, name)
        size += json_string_length(name) + strlen(separator);
    if (size == 1)
        return text_copy("(no zone)");
    char *text = memory_new(size), *out = text;
    json_array_foreach (path, index, name)
        out = stpcpy(stpcpy(out, index ? separator : ""), json_is_string(name) ? json_string_value(name) : "");
    return text;
}
