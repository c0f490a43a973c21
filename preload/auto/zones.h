/* How the sources record. */
#pragma once

#include "core/auto.h"
#include "core/write/names.h"
#include "core/write/recorder.h"
#include "preload/process/mode.h"

/* Their zones lie in domains of their own, so that no stray end of the program's closes one. */
#define DOMAIN_AUTO (2 * NAME_TABLE_FULL)
/* For zones that may end in any order, one each. */
#define DOMAIN_AUTO_OWN_FIRST (DOMAIN_AUTO + 1)
#define DOMAIN_AUTO_OWN_COUNT NAME_TABLE_FULL

#define AUTO_MAX_ARGUMENTS 4

struct auto_arguments {
    struct argument items[AUTO_MAX_ARGUMENTS];
    size_t count;
};

HOT_INLINE bool auto_is_recording(void)
{
    return session_mode() & MODE_RECORDS;
}

static inline name_id auto_name(const char *text, uint32_t category)
{
    return name_of_label((struct label){.text = name_of_text(text), .category = category});
}

HOT_INLINE void auto_add(struct auto_arguments *arguments, name_id key, uint64_t value)
{
    arguments->items[arguments->count++] = (struct argument){key, {PAYLOAD_UNSIGNED, .as_unsigned = value}};
}

HOT_INLINE void auto_begin_with(name_id name, const struct auto_arguments *arguments)
{
    struct open_zone zone = {.name = name, .domain = DOMAIN_AUTO};
    if (arguments->count)
        recorder_zone_begin_with(zone, (struct payload){0}, arguments->items, arguments->count);
    else
        recorder_begin(zone);
}
