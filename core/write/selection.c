#include "core/write/selection.h"

#include "core/files.h"
#include "core/log.h"
#include "core/settings.h"
#include "core/text.h"
#include "core/write/names.h"
#include "core/write/window.h"
#include "core/zone_names.h"

#include <libiberty/demangle.h>
#include <string.h>
#include <strings.h>

#define SPACES " \t\r\n"
#define DEMANGLED_BYTES 512 /* a function's own name comes early */

uint8_t *selection_traits;

static uint64_t first_frame, last_frame; /* 0 unless frames choose the window */
static const char *root_pattern, *marker_pattern;
static bool counts_optimizer_steps;
static name_id first_optimizer;
static unsigned counted_by; /* the trait that makes the frames; 0 while either may */
static uint64_t frames_begun;
static bool has_own_frames;

void selection_start(void)
{
    if (setting_number(SETTING_CAPTURE) == CAPTURE_FRAMES) {
        frame_range_parse(setting_text(SETTING_CAPTURE), &first_frame, &last_frame);
        root_pattern = setting_is_set(SETTING_ROOT) ? setting_text(SETTING_ROOT) : NULL;
        marker_pattern = setting_is_set(SETTING_FRAME) ? setting_text(SETTING_FRAME) : NULL;
        counted_by = marker_pattern ? TRAIT_MARKER : 0;
        counts_optimizer_steps = !root_pattern && !marker_pattern && setting_number(SETTING_AUTO) & AUTO_TORCH;
    }
    if (!first_frame && !setting_is_set(SETTING_EXCLUDE))
        return;
    selection_traits = pages_allocate(NAME_TABLE_FULL + 1);
    if (!selection_traits)
        log_warn("out of memory; ZPROF_EXCLUDE and ZPROF_CAPTURE=frames will match no name");
}

static const char *text_of(name_id name)
{
    const struct entry *entry = names_entry(name);
    return entry && entry->kind == ENTRY_TEXT ? entry->bytes : NULL;
}

/* Names have colons too, so any of the pattern's may be the one that follows the domain. */
static bool excludes(const char *pattern, const char *end, const char *domain, const char *text)
{
    for (const char *colon = pattern; domain && colon < end; colon++) {
        if (*colon == ':' && pattern_matches(pattern, colon - pattern, domain) &&
            pattern_matches(colon + 1, end - colon - 1, text))
            return true;
    }
    return pattern_matches(pattern, end - pattern, text);
}

static bool is_excluded(const char *domain, const char *text)
{
    for (const char *next = setting_text(SETTING_EXCLUDE); *(next += strspn(next, SPACES ","));) {
        const char *pattern = next, *end = next += strcspn(next, ",");
        while (strchr(SPACES, end[-1]))
            end--;
        if (excludes(pattern, end, domain, text))
            return true;
    }
    return false;
}

static void add_demangled(const char *piece, size_t size, void *text)
{
    strncat(text, piece, MIN(size, DEMANGLED_BYTES - 1 - strlen(text)));
}

static bool is_marker_kernel(const char *symbol)
{
    char text[DEMANGLED_BYTES] = "";
    cplus_demangle_v3_callback(symbol, DMGL_PARAMS | DMGL_ANSI, add_demangled, text);
    return zone_name_is_chosen(marker_pattern, symbol) || text_names_function(marker_pattern, text) ||
           (*text && zone_name_is_chosen(marker_pattern, text));
}

static bool is_marker(name_id name, const char *text)
{
    if (marker_pattern)
        return zone_name_is_chosen(marker_pattern, text);
    if (!counts_optimizer_steps || !pattern_matches(OPTIMIZER_STEP_PATTERN, strlen(OPTIMIZER_STEP_PATTERN), text))
        return false;
    /* Of several optimizers, the first makes the frames, as in the report. */
    __atomic_compare_exchange_n(&first_optimizer, &(name_id){0}, name, false, __ATOMIC_RELAXED, __ATOMIC_RELAXED);
    return __atomic_load_n(&first_optimizer, __ATOMIC_RELAXED) == name;
}

static unsigned traits_of_entry(const struct entry *entry)
{
    if (entry->kind == ENTRY_SYMBOL)
        return marker_pattern && is_marker_kernel(entry->bytes) ? TRAIT_MARKER : 0;
    struct label label = {.text = entry->id};
    if (entry->kind == ENTRY_LABEL)
        memcpy(&label, entry->bytes, sizeof label);
    const char *text = text_of(label.text);
    if (!text)
        return 0;
    return (is_excluded(text_of(label.domain), text) ? TRAIT_EXCLUDED : 0) |
           (root_pattern && zone_name_is_chosen(root_pattern, text) ? TRAIT_ROOT : 0) |
           (is_marker(label.text, text) ? TRAIT_MARKER : 0);
}

unsigned selection_find_traits(name_id name)
{
    const struct entry *entry = names_entry(name);
    if (!entry)
        return TRAIT_KNOWN;
    unsigned traits = TRAIT_KNOWN | traits_of_entry(entry);
    __atomic_store_n(&selection_traits[name], traits, __ATOMIC_RELAXED);
    return traits;
}

unsigned traits_of_any_root(void)
{
    return first_frame && !root_pattern ? TRAIT_ROOT : 0;
}

bool frame_begins(enum name_trait by)
{
    /* Where both roots and the optimizer's steps could make the frames, whichever comes first does. */
    unsigned chosen = 0;
    if (!first_frame ||
        (!__atomic_compare_exchange_n(&counted_by, &chosen, by, false, __ATOMIC_RELAXED, __ATOMIC_RELAXED) &&
         chosen != by))
        return false;
    uint64_t number = __atomic_add_fetch(&frames_begun, 1, __ATOMIC_RELAXED);
    /* A frame between markers is whole only if the next marker is recorded too. */
    uint64_t last = last_frame + (by == TRAIT_MARKER);
    bool is_first_here = !__atomic_exchange_n(&has_own_frames, true, __ATOMIC_RELAXED);
    if (number == first_frame || (is_first_here && number > first_frame && number <= last))
        window_request_for_frames(true);
    else if (is_first_here)
        window_stop_following();
    return number == last;
}

void last_frame_ends(void)
{
    window_request_for_frames(false);
}

void selection_after_fork(void)
{
    has_own_frames = false;
}
