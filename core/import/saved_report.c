#include "core/import/saved_report.h"

#include "core/home.h"
#include "core/read/describe.h"

// NOLINTNEXTLINE(misc-no-recursion): the parser bounds the depth
static void hide_in(json_t *value, const char *key, const struct homes *homes)
{
    const char *text = json_string_value(value), *inner_key;
    char *hidden = text ? homes_hide(homes, text, strcmp(key, "module") == 0) : NULL;
    if (hidden)
        json_string_set(value, hidden);
    free(hidden);
    size_t index;
    json_t *inner;
    json_array_foreach (value, index, inner)
        hide_in(inner, key, homes);
    json_object_foreach (value, inner_key, inner)
        hide_in(inner, inner_key, homes);
}

static void hide_command(json_t *owner, const struct homes *homes)
{
    const char *command = json_string_value(json_object_get(owner, "command"));
    if (command)
        json_object_set_new(owner, "command", describe_unchecked_command(command, homes));
}

// NOLINTNEXTLINE(misc-no-recursion)
void saved_report_hide_private(json_t *report)
{
    json_t *run = json_object_get(report, "run"), *item;
    if (!json_is_object(run) || json_object_get(run, "arguments"))
        return;
    struct homes homes = homes_find(NULL);
    size_t index;
    if (homes.are_hidden) {
        hide_command(run, &homes);
        json_array_foreach (json_object_get(report, "processes"), index, item)
            hide_command(item, &homes);
        json_array_foreach (json_object_get(report, "observed"), index, item)
            hide_command(item, &homes);
        json_array_foreach (json_object_get(report, "runs"), index, item)
            saved_report_hide_private(item);
        hide_in(report, "", &homes);
    }
    homes_free(&homes);
}
