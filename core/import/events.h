/* Reads one event of a Chrome trace into the model. */
#pragma once

#include "core/import/model.h"

/* Whether import_event() has any use for the event, judged before its times are read. */
bool import_wants_event(const struct event *event);
/* Returns NULL, or what is wrong with the event. */
const char *import_event(struct import *import, struct event *event);
