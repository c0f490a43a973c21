/* Reads the samples and counter readings that zprof's traces carry. Faults are NULL, or words for the user. */
#pragma once

#include "core/import/model.h"
#include "core/import/wire.h"

const char *import_observations(struct import *import, struct wire message);
/* The message as JSON holds it: deflated, and then in base64. */
const char *import_packed_observations(struct import *import, const char *text);
