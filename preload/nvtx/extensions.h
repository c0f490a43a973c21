/* NVTX's payload and counter extensions. */
#pragma once

#include "preload/nvtx/schemas.h"

/* The core's events, for those whose attributes point to binary payloads. `label` holds the other attributes. */
void extension_mark(struct label label, const nvtxPayloadData_t *payloads, size_t count);
int extension_push(struct label label, const nvtxPayloadData_t *payloads, size_t count);
nvtxRangeId_t extension_start(struct label label, const nvtxPayloadData_t *payloads, size_t count);
