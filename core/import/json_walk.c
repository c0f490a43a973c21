/* Walks the objects and lists of a JSON file that are too large to take whole. */
#include "core/import/json_file.h"

bool json_file_items(struct json_file *file, bool (*read)(void *context), void *context)
{
    if (!json_file_accept(file, '['))
        return json_file_fail_expecting(file, "a list");
    if (json_file_accept(file, ']'))
        return true;
    do {
        if (!read(context))
            return false;
    } while (json_file_accept(file, ','));
    return json_file_accept(file, ']') || json_file_fail_expecting(file, "',' or ']'");
}

bool json_file_members(struct json_file *file, bool (*read)(void *context, const char *key), void *context)
{
    if (!json_file_accept(file, '{'))
        return json_file_fail_expecting(file, "an object");
    if (json_file_accept(file, '}'))
        return true;
    do {
        if (json_file_peek(file) != '"')
            return json_file_fail_expecting(file, "a key in double quotes");
        json_t *key = json_file_take(file) ? json_file_tree(file) : NULL;
        bool is_read = key && (json_file_accept(file, ':') || json_file_fail_expecting(file, "':'")) &&
                       read(context, json_string_value(key));
        json_decref(key);
        if (!is_read)
            return false;
    } while (json_file_accept(file, ','));
    return json_file_accept(file, '}') || json_file_fail_expecting(file, "',' or '}'");
}

static bool skip_item(void *file)
{
    return json_file_take(file);
}

static bool skip_member(void *file, const char *key)
{
    (void)key;
    return json_file_peek(file) == '[' ? json_file_items(file, skip_item, file) : json_file_take(file);
}

bool json_file_skip(struct json_file *file)
{
    return json_file_peek(file) == '{' ? json_file_members(file, skip_member, file) : skip_member(file, "");
}
