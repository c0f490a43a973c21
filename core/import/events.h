/* Takes one event into the model: as a Chrome trace has it, or from a format that needs no such conventions. */
#pragma once

#include "core/import/model.h"

/* Whether import_event() has any use for the event, judged before its times are read. */
bool import_wants_event(const struct event *event);
/* Returns NULL, or what is wrong with the event. */
const char *import_event(struct import *import, struct event *event);

/* When an event of a process took place, and on which thread unless it is the GPU's. */
struct occasion {
    struct imported_process *process;
    uint32_t tid;
    int64_t begin_ns, end_ns;
    bool is_clipped; /* it was longer than that */
};

/* Whether sums of the times cannot overflow. Readers must ask, before any of the next three. */
bool occasion_is_sound(const struct occasion *at);
/* `phase` is 'X' for a zone, 'i' for a mark, or 'b' for a range. The arguments, which may be NULL, are a Chrome
 * event's. */
void import_named_event(struct import *import, const struct occasion *at, char phase, const char *name,
                        const struct value *arguments);
void import_call(struct import *import, const struct occasion *at, const struct call_detail *detail);
/* Sets the work's times. */
void import_work(struct import *import, const struct occasion *at, struct gpu_work *work);
