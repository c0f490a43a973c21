/* What a name means to ZPROF_EXCLUDE and to ZPROF_CAPTURE=frames, and the counting of frames. */
#pragma once

#include "core/records.h"

enum name_trait {
    TRAIT_KNOWN = 1,
    TRAIT_EXCLUDED = 2,
    TRAIT_ROOT = 4,   /* a zone of this name is a frame */
    TRAIT_MARKER = 8, /* each event of this name starts a frame */
};

/* By name_id. NULL unless the settings choose anything by name. */
extern HIDDEN uint8_t *selection_traits;

/* Takes the settings. */
void selection_start(void);
unsigned selection_find_traits(name_id name);

/* Without TRAIT_KNOWN, so 0 for an ordinary name. */
HOT_INLINE unsigned traits_of(name_id name)
{
    unsigned traits = selection_traits ? __atomic_load_n(&selection_traits[name], __ATOMIC_RELAXED) : TRAIT_KNOWN;
    return (likely(traits) ? traits : selection_find_traits(name)) & ~TRAIT_KNOWN;
}

/* What zprof_root_begin() adds to those of the name. */
unsigned traits_of_any_root(void);

/* Call this before an event with TRAIT_ROOT or TRAIT_MARKER is recorded, but not for a root inside another. It opens
 * the window at the first frame that is wanted. Returns whether the last one ends with this event: with a root's end,
 * or just after a marker. The caller then says so. */
bool frame_begins(enum name_trait by);
void last_frame_ends(void);
void selection_after_fork(void);
