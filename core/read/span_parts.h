/* What spans hold, made safe from files that may be damaged. */
#pragma once

#include "core/read/sink.h"

struct payload payload_valid(struct payload payload);
void call_make_valid(struct cuda_call *call);
/* Those that follow the first `skipped` bytes of a record's body, on the heap; NULL if there are none. */
struct arguments *arguments_new(const uint8_t *body, size_t size, size_t skipped);
