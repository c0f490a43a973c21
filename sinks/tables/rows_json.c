#include "sinks/tables/rows_json.h"

#define LARGEST_WHOLE 0x1p64

// NOLINTBEGIN(misc-no-recursion): as deep as the rows nest, which jansson's parser bounds

static json_t *whole_to_json(double number)
{
    return isnan(number) ? NULL : json_integer(number >= 0x1p63 ? INT64_MAX : llround(fmax(number, 0)));
}

static void append(json_t *array, json_t *value)
{
    json_array_append_new(array, value ? value : json_null());
}

static json_t *list_to_json(struct row_type type, const struct table_column *column, const any_list *list)
{
    if (!list->items && column->traits & (OPTIONAL | NULLABLE))
        return NULL;
    json_t *array = json_array();
    struct row_type inner = type.inner(column->offset);
    for (size_t index = 0; list->items && index < list->count; index++) {
        if (column->kind == COLUMN_WHOLES)
            append(array, whole_to_json(((const double *)list->items)[index]));
        else
            append(array, inner.size ? row_to_json(inner, list->items[index]) : json_string(list->items[index]));
    }
    return array;
}

/* NULL if it is not known. */
static json_t *value_to_json(struct row_type type, const struct table_column *column, const void *value)
{
    switch (column->kind) {
    case COLUMN_WHOLE:
        return whole_to_json(*(const double *)value);
    case COLUMN_TRUTH:
        return isnan(*(const double *)value) ? NULL : json_boolean(*(const double *)value != 0);
    case COLUMN_REAL:
        return json_real(*(const double *)value);
    case COLUMN_EXACT:
        return *(const int64_t *)value < 0 ? NULL : json_integer(*(const int64_t *)value);
    case COLUMN_FLAG:
        return json_boolean(*(const bool *)value);
    case COLUMN_TEXT:
        return *(const char *const *)value == no_text ? NULL : json_string(*(const char *const *)value);
    case COLUMN_FREE:
        return json_loads(*(const char *const *)value, 0, NULL);
    case COLUMN_OBJECT:
        return *(const bool *)value ? row_to_json(type.inner(column->offset), value) : NULL;
    default:
        return list_to_json(type, column, value);
    }
}

static void add_columns(json_t *object, struct row_type type, const char *row)
{
    for (const struct table_column *column = type.columns; column < type.columns + type.count; column++) {
        if (column->kind == COLUMN_FLAT) {
            add_columns(object, type.inner(column->offset), row + column->offset);
        } else if (!(column->traits & UNLISTED)) {
            json_t *value = value_to_json(type, column, row + column->offset);
            if (value || !(column->traits & OPTIONAL))
                json_object_set_new_nocheck(object, column->name, value ? value : json_null());
        }
    }
}

json_t *row_to_json(struct row_type type, const void *row)
{
    json_t *object = json_object();
    add_columns(object, type, row);
    return object;
}

/* --- Reading. A fault is the rest of its way and its cause, as ".p50 is missing". --- */

static double whole_from_json(const json_t *json)
{
    double number = json_number_value(json);
    return json_is_number(json) && number >= 0 && number <= LARGEST_WHOLE ? number : NAN;
}

static const char *read_list(struct arena *arena, struct row_type inner, enum column_kind kind, any_list *list,
                             const json_t *array)
{
    const char *first_fault = NULL;
    size_t count = json_array_size(array);
    *list = (any_list){arena_allocate(arena, MAX(count, 1) * sizeof(double)), 0, count};
    for (size_t index = 0; index < count; index++) {
        const json_t *item = json_array_get(array, index);
        const char *fault = NULL;
        if (kind == COLUMN_WHOLES) {
            ((double *)list->items)[list->count++] = whole_from_json(item);
        } else if (kind == COLUMN_TEXTS) {
            list_add_row(arena, list, arena_text(arena, json_is_string(item) ? json_string_value(item) : ""));
            fault = json_is_string(item) ? NULL : " must be a string";
        } else if ((fault = row_read_json(arena, inner, list_add_row(arena, list, row_allocate(arena, inner)), item))) {
            fault = first_fault ? fault : arena_format(arena, ".%s", fault);
        }
        first_fault = first_fault || !fault ? first_fault : arena_format(arena, "[%zu]%s", index, fault);
    }
    return first_fault;
}

static const char *read_value(struct arena *arena, struct row_type type, const struct table_column *column, void *value,
                              const json_t *json)
{
    const char *fault;
    switch (column->kind) {
    case COLUMN_TRUTH:
        *(double *)value = measured(json_is_boolean(json), json_is_true(json));
        return NULL;
    case COLUMN_REAL:
        *(double *)value = measured(json_is_number(json), json_number_value(json));
        return json_is_number(json) ? NULL : " must be a number";
    case COLUMN_WHOLE:
    case COLUMN_EXACT:
        if (isnan(whole_from_json(json)))
            return " must be a number from 0 to 2^64";
        if (column->kind == COLUMN_WHOLE)
            *(double *)value = whole_from_json(json);
        else
            *(int64_t *)value =
                json_is_integer(json) ? json_integer_value(json) : (int64_t)fmin(json_real_value(json), 0x1p62);
        return NULL;
    case COLUMN_FLAG:
        *(bool *)value = json_is_true(json);
        return NULL;
    case COLUMN_TEXT:
        *(const char **)value = arena_text(arena, json_string_value(json));
        return json_is_string(json) ? NULL : " must be a string";
    case COLUMN_FREE:
        if (column->traits & IS_ARRAY ? json_is_array(json) : json_is_object(json))
            *(const char **)value = arena_take(arena, memory_checked(json_dumps(json, JSON_COMPACT)));
        return NULL;
    case COLUMN_OBJECT:
        if (!(*(bool *)value = json_is_object(json)))
            return " must be an object";
        fault = row_read_json(arena, type.inner(column->offset), value, json);
        return fault ? arena_format(arena, ".%s", fault) : NULL;
    default:
        if ((column->traits & NOT_EMPTY) == NOT_EMPTY && !json_array_size(json))
            return " must be a list of one or more";
        return json_is_array(json) ? read_list(arena, type.inner(column->offset), column->kind, value, json)
                                   : " must be a list";
    }
}

const char *row_read_json(struct arena *arena, struct row_type type, void *row, const json_t *object)
{
    const char *first_fault = NULL;
    for (const struct table_column *column = type.columns; column < type.columns + type.count; column++) {
        void *value = (char *)row + column->offset;
        if (column->kind == COLUMN_FLAT) {
            const char *fault = row_read_json(arena, type.inner(column->offset), value, object);
            first_fault = first_fault ? first_fault : fault;
            continue;
        }
        const json_t *json = column->traits & UNLISTED ? NULL : json_object_get(object, column->name);
        const char *fault = json ? read_value(arena, type, column, value, json) : " is missing";
        bool is_excused = !(column->traits & GATED) || (json_is_null(json) && (column->traits & REQUIRED) != REQUIRED);
        if (fault && !is_excused && !first_fault)
            first_fault = arena_format(arena, "%s%s", column->name, fault);
    }
    return first_fault;
}

// NOLINTEND(misc-no-recursion)

bool row_read_text(struct arena *arena, struct row_type type, void *row, const char *text)
{
    json_t *object = json_loads(text, 0, NULL);
    bool is_object = json_is_object(object);
    row_read_json(arena, type, row, object);
    json_decref(object);
    return is_object;
}
