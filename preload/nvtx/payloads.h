/* Turns NVTX's binary payloads into an event's arguments. */
#pragma once

#include "preload/nvtx/schemas.h"

struct payload_event {
    struct label label; /* its domain is that of the schemas; fields may set the rest */
    const char *name;   /* of the whole, with which every key then begins; may be NULL */
    size_t count;
    struct {
        struct annotation annotation;
        struct argument arguments[ARGUMENTS_MAX];
    } PACKED body;
};

/* Adds the payloads' fields to the event. What cannot be understood is left out. */
void payloads_read(const nvtxPayloadData_t *payloads, size_t count, struct payload_event *event);
